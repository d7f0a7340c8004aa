#ifndef WHARF_DAEMON_CONFIG_LISTEN_H_
#define WHARF_DAEMON_CONFIG_LISTEN_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "proto/address.h"

namespace wharf::daemon {

// The value of node.listen. It can name an interface or a subnet, so that one file fits a fleet.
struct ListenSpec {
  std::string host;                     // An IP address, an interface or a host name.
  std::optional<uint32_t> prefix_bits;  // Set for a subnet.
  uint16_t port = kDefaultPort;

  // Does not look at this machine. Refuses a wildcard, which peers could not dial.
  static absl::StatusOr<ListenSpec> Parse(const std::string& text);

  // One IP address of this machine. Among several, it prefers others to loopback, then IPv4 to
  // IPv6. May wait for DNS.
  absl::StatusOr<NodeAddress> Resolve() const;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONFIG_LISTEN_H_
