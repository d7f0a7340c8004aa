#ifndef WHARF_PROTO_VERSION_H_
#define WHARF_PROTO_VERSION_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace wharf {

inline constexpr std::string_view kRelease = "0.1.0";

// The protocol versions that one side speaks.
struct VersionRange {
  uint32_t min = 0;
  uint32_t max = 0;

  std::optional<uint32_t> HighestInCommon(VersionRange other) const {
    const uint32_t highest = std::min(max, other.max);
    return highest >= std::max(min, other.min) ? std::optional(highest) : std::nullopt;
  }
  std::string ToString() const { return std::to_string(min) + " to " + std::to_string(max); }
};

// Between a client and its daemon: attach messages, segments and records.
inline constexpr VersionRange kAttachVersions{.min = 1, .max = 1};
// Between daemons: the handshake, frames and records.
inline constexpr VersionRange kPeerVersions{.min = 1, .max = 1};

// Optional abilities. Each handshake agrees on the bits that both sides set; none is defined yet.
inline constexpr uint64_t kAttachFeatures = 0;
inline constexpr uint64_t kPeerFeatures = 0;

}  // namespace wharf

#endif  // WHARF_PROTO_VERSION_H_
