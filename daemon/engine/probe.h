// A probe tries the path to a peer on a link of its own, with the transport and marks of a class.
// So a packet that cannot pass stops nobody else's stream.
#ifndef WHARF_DAEMON_ENGINE_PROBE_H_
#define WHARF_DAEMON_ENGINE_PROBE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "transport/lane.h"
#include "transport/os/clock.h"
#include "wharf/status.h"

namespace wharf::daemon {

// A probe's link goes by the name CLASS/NUMBER. No class has this character in its own.
inline constexpr char kProbeSeparator = '/';

inline std::string ClassOfLink(const std::string& name) {
  return name.substr(0, name.find(kProbeSeparator));
}

struct ProbeReport {
  wharf_status_t status = WHARF_OK;
  std::string error{};
  // The rest is known once the handshake has made a lane.
  std::optional<LaneDescription> lane{};
  std::string peer_name{};
  uint8_t peer_dscp = 0;
  Duration round_trip{};      // The shortest.
  uint32_t passed_bytes = 0;  // The longest echo that came back.
  uint32_t lost_bytes = 0;    // The one that did not.
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_PROBE_H_
