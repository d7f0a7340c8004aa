#ifndef WHARF_DAEMON_ENGINE_POLICY_H_
#define WHARF_DAEMON_ENGINE_POLICY_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "transport/os/clock.h"

namespace wharf::daemon {

struct TrafficClass {
  uint8_t dscp = 0;
  uint8_t service_level = 0;

  bool operator==(const TrafficClass&) const = default;
};

// The validated policy with every default filled in. Immutable once shared.
struct Policy {
  std::map<std::string, TrafficClass, std::less<>> classes;
  // A peer is dead when a frame stays unacknowledged for this long.
  Duration peer_timeout{};
  // How long the engine, and by default a waiting worker, polls before it sleeps.
  Duration engine_spin{};
  Duration client_spin{};
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_POLICY_H_
