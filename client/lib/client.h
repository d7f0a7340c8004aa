#ifndef WHARF_CLIENT_LIB_CLIENT_H_
#define WHARF_CLIENT_LIB_CLIENT_H_

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "client/lib/connection.h"
#include "client/lib/gpu.h"
#include "client/lib/range_cache.h"
#include "client/lib/region.h"
#include "client/lib/registrations.h"
#include "transport/os/clock.h"
#include "transport/os/fd.h"
#include "transport/os/mapping.h"
#include "transport/shm/doorbell.h"

namespace wharf::client {

// What the daemon gives a new worker.
struct WorkerAttachment {
  uint64_t id = 0;
  Mapping segment;
  Doorbell doorbell;
  Fd connection;
};

// A region that the application holds: of host memory, or else of a GPU's.
struct OwnedRegion {
  std::span<std::byte> bytes;
  std::unique_ptr<HostRegion> host{};
  GpuHold device_memory{};
  UseOf<Registration> registration{};

  Region& region() const { return host ? static_cast<Region&>(*host) : *registration; }
};

// A process's attachment to its daemon. Safe from any thread. Set-up throws Failure.
class Client {
 public:
  // Keeps trying for `patience` while there is no daemon.
  Client(const std::string& runtime_dir, Duration patience, bool announces_all);

  const std::string& node_address() const { return node_address_; }
  int daemon_pidfd() const { return daemon_.get(); }
  GpuDriver* gpu_driver() const { return gpu_driver_; }  // Null if the machine has none.
  RangeTable& ranges() { return ranges_; }
  Registrations& registrations() { return registrations_; }

  WorkerAttachment AttachWorker();
  OwnedRegion AddRegion(int memfd);
  OwnedRegion AddDeviceRegion(int device, size_t length);
  // False if it is in use.
  bool RemoveRegion(OwnedRegion& owned);

 private:
  void Attach(const std::string& runtime_dir);

  std::mutex mutex_;
  std::optional<Connection> connection_;
  Fd daemon_;
  std::string node_address_;
  GpuDriver* const gpu_driver_ = FindCudaDriver();
  RangeTable ranges_;
  Registrations registrations_{connection_, mutex_};
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_CLIENT_H_
