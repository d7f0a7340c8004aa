#ifndef WHARF_DAEMON_ENGINE_CLIENT_H_
#define WHARF_DAEMON_ENGINE_CLIENT_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "daemon/engine/ledger.h"
#include "daemon/engine/region.h"

namespace wharf::daemon {

// Bounds on what one client can make the daemon keep.
inline constexpr size_t kMaxWorkersPerClient = 1024;
inline constexpr size_t kMaxRegionsPerClient = 4096;
inline constexpr size_t kMaxWindowsPerClient = size_t{1} << 20;
inline constexpr size_t kMaxListenersPerWorker = 4096;
inline constexpr size_t kMaxChannelsPerWorker = 65536;

// Who a client is, as the kernel tells it.
struct ClientIdentity {
  pid_t pid = 0;  // Zero if it lives outside the daemon's PID namespace.
  uid_t uid = 0;
  std::optional<std::pair<dev_t, ino_t>> pid_namespace;
  std::string tenant;
  std::string command;
};

struct Client {
  // A mapping cannot be taken back, so only those who could already debug each other get one.
  bool MayShareMemoryWith(const Client& other) const {
    return this == &other ||
           (identity.tenant == other.identity.tenant && identity.uid == other.identity.uid &&
            identity.pid_namespace && identity.pid_namespace == other.identity.pid_namespace);
  }

  uint64_t id = 0;
  ClientIdentity identity;
  std::shared_ptr<Account> account;
  std::set<uint64_t> workers;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Region>> regions;
  size_t windows = 0;
  Charge handles;  // Its windows and listeners.
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_CLIENT_H_
