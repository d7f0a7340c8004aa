#ifndef WHARF_CLIENT_LIB_CLIENT_H_
#define WHARF_CLIENT_LIB_CLIENT_H_

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "client/lib/connection.h"
#include "client/lib/region.h"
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

// A process's attachment to its daemon. Safe from any thread. Set-up throws Failure.
class Client {
 public:
  // Keeps trying for `patience` while there is no daemon.
  Client(const std::string& runtime_dir, Duration patience);

  const std::string& node_address() const { return node_address_; }
  int daemon_pidfd() const { return daemon_.get(); }
  RegionTable& regions() { return regions_; }

  WorkerAttachment AttachWorker();
  std::unique_ptr<Region> AddRegion(int memfd);
  // False if it is in use.
  bool RemoveRegion(Region& region);

 private:
  void Attach(const std::string& runtime_dir);

  std::mutex mutex_;
  std::optional<Connection> connection_;
  Fd daemon_;
  std::string node_address_;
  RegionTable regions_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_CLIENT_H_
