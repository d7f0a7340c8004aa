#ifndef WHARF_CLIENT_LIB_CLIENT_H_
#define WHARF_CLIENT_LIB_CLIENT_H_

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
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

// What a worker brings to each daemon.
struct WorkerPapers {
  // Throws Failure.
  static WorkerPapers Make();

  std::array<uint64_t, 2> secret;
  Fd memfd;
  Mapping segment;
};

// What the daemon gives it.
struct WorkerAttachment {
  uint64_t id = 0;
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
  GpuDriver* gpu_driver() const { return gpu_driver_; }  // Null if the machine has none.
  RangeTable& ranges() { return ranges_; }
  Registrations& registrations() { return registrations_; }

  // These three first attach to a new daemon, if the last is gone.
  WorkerAttachment AttachWorker(const WorkerPapers& papers, ChannelId highest_channel = 0);
  OwnedRegion AddRegion(int memfd);
  OwnedRegion AddDeviceRegion(int device, size_t length);
  // False if it is in use.
  bool RemoveRegion(OwnedRegion& owned);

 private:
  // Returns the node's address.
  std::string Attach();
  void StayAttached();

  std::string runtime_dir_;
  std::mutex attach_mutex_;  // Taken before any other.
  std::mutex mutex_;
  std::set<HostRegion*> host_regions_;
  std::optional<Connection> connection_;
  std::shared_ptr<const Fd> daemon_;  // A pidfd.
  std::string node_address_;
  GpuDriver* const gpu_driver_ = FindCudaDriver();
  RangeTable ranges_;
  Registrations registrations_{connection_, mutex_};
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_CLIENT_H_
