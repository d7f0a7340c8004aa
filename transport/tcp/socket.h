// Non-blocking TCP sockets, IPv4 or IPv6. A host is always an IP literal.
#ifndef WHARF_TRANSPORT_TCP_SOCKET_H_
#define WHARF_TRANSPORT_TCP_SOCKET_H_

#include <cstdint>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "transport/os/clock.h"
#include "transport/os/fd.h"

namespace wharf::tcp {

absl::StatusOr<Fd> Listen(const std::string& host, uint16_t port);

// Blocks. Every packet carries `dscp`, the first too.
absl::StatusOr<Fd> Connect(const std::string& host, uint16_t port, uint8_t dscp, TimePoint deadline,
                           const std::stop_token& stop);

absl::Status SetDscp(const Fd& socket, uint8_t dscp);

// HOST:PORT, or "?" if the socket has none.
std::string LocalAddress(const Fd& socket);
std::string RemoteAddress(const Fd& socket);

// The time left, for poll().
int MillisecondsUntil(TimePoint deadline);

}  // namespace wharf::tcp

#endif  // WHARF_TRANSPORT_TCP_SOCKET_H_
