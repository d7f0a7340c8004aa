// What an operator can do to the node's clients.
#ifndef WHARF_DAEMON_ENGINE_ADMINISTRATION_H_
#define WHARF_DAEMON_ENGINE_ADMINISTRATION_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/engine/journal.h"
#include "daemon/engine/probe.h"
#include "daemon/engine/traffic.h"

namespace wharf::daemon {

struct ChannelReport {
  uint32_t id = 0;
  uint64_t client = 0;
  uint32_t pid = 0;
  std::string tenant;
  std::string traffic_class;
  std::string transport;
  std::string peer;  // The other worker's address.
  std::string peer_tenant;
  // Only the worker knows the rest, and tells it during a progress call.
  bool answered = false;
  uint64_t endpoint_count = 0;
  std::vector<uint64_t> endpoints{};  // Perhaps only some.
};

struct ChannelReports {
  std::vector<ChannelReport> channels;
  uint64_t omitted = 0;
};

// One endpoint of a channel, by the id that its worker gave it, or with zero all of them.
struct EndpointChoice {
  uint32_t channel = 0;
  uint64_t endpoint = 0;
};

// Safe from any thread but the engine's. A call waits a few seconds at most for a worker.
class Administration {
 public:
  virtual Journal& journal() const = 0;
  // Of one client or, with zero, of all.
  virtual absl::StatusOr<ChannelReports> ListEndpoints(uint64_t client) = 0;
  virtual absl::Status CloseEndpoints(EndpointChoice choice) = 0;
  // Returns how many have moved.
  virtual absl::StatusOr<uint64_t> MoveEndpoints(EndpointChoice choice,
                                                 const std::string& traffic_class) = 0;
  virtual absl::Status EvictClient(uint64_t client) = 0;
  // Does not involve the engine.
  virtual TrafficReport GetTraffic() = 0;
  virtual ProbeReport Probe(const std::string& address, const std::string& traffic_class,
                            const std::function<bool()>& cancelled) = 0;

 protected:
  ~Administration() = default;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_ADMINISTRATION_H_
