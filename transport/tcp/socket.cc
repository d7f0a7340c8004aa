#include "transport/tcp/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"

namespace wharf::tcp {
namespace {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  std::string ToString() {
    std::array<char, NI_MAXHOST> host{};
    std::array<char, NI_MAXSERV> port{};
    if (getnameinfo(get(), size, host.data(), host.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
      return "?";
    }
    return storage.ss_family == AF_INET6 ? absl::StrCat("[", host.data(), "]:", port.data())
                                         : absl::StrCat(host.data(), ":", port.data());
  }
};

absl::StatusOr<SocketAddress> ParseAddress(const std::string& host, uint16_t port) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    return absl::InvalidArgumentError(absl::StrCat("'", host, "' is not an IP address"));
  }
  SocketAddress address{.size = found->ai_addrlen};
  std::memcpy(&address.storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

Fd OpenSocket(const SocketAddress& address) {
  return Fd(socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int GetOption(const Fd& socket, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(socket.get(), SOL_SOCKET, option, &value, &size);
  return value;
}

// Returns 0 or an errno.
int AwaitConnection(const Fd& socket, TimePoint deadline, const std::stop_token& stop) {
  const std::stop_callback abort(stop, [&] { shutdown(socket.get(), SHUT_RDWR); });
  pollfd writable{.fd = socket.get(), .events = POLLOUT, .revents = 0};
  while (poll(&writable, 1, MillisecondsUntil(deadline)) <= 0) {
    if (Clock::now() >= deadline) {
      return ETIMEDOUT;
    }
  }
  return stop.stop_requested() ? ECANCELED : GetOption(socket, SO_ERROR);
}

}  // namespace

absl::StatusOr<Fd> Listen(const std::string& host, uint16_t port) {
  absl::StatusOr<SocketAddress> address = ParseAddress(host, port);
  if (!address.ok()) {
    return address.status();
  }
  Fd socket = OpenSocket(*address);
  const int on = 1;
  if (!socket || setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(socket.get(), address->get(), address->size) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0) {
    const int cause = errno;
    return absl::ErrnoToStatus(cause, "cannot listen on " + address->ToString());
  }
  return socket;
}

absl::StatusOr<Fd> Connect(const std::string& host, uint16_t port, uint8_t dscp, TimePoint deadline,
                           const std::stop_token& stop) {
  absl::StatusOr<SocketAddress> address = ParseAddress(host, port);
  if (!address.ok()) {
    return address.status();
  }
  Fd socket = OpenSocket(*address);
  if (!socket) {
    return absl::ErrnoToStatus(errno, "cannot open a socket");
  }
  if (absl::Status marked = SetDscp(socket, dscp); !marked.ok()) {
    return marked;
  }
  int cause = connect(socket.get(), address->get(), address->size) == 0 ? 0 : errno;
  if (cause == EINPROGRESS) {
    cause = AwaitConnection(socket, deadline, stop);
  }
  if (cause != 0) {
    return absl::ErrnoToStatus(cause, "cannot connect to " + address->ToString());
  }
  return socket;
}

absl::Status SetDscp(const Fd& socket, uint8_t dscp) {
  const int tos = dscp << 2;  // The kernel keeps the two ECN bits to itself.
  const bool ipv6 = GetOption(socket, SO_DOMAIN) == AF_INET6;
  if (setsockopt(socket.get(), ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_TCLASS : IP_TOS, &tos,
                 sizeof tos) != 0) {
    return absl::ErrnoToStatus(errno, "cannot set the socket's DSCP");
  }
  return absl::OkStatus();
}

std::string LocalAddress(const Fd& socket) {
  SocketAddress address;
  return getsockname(socket.get(), address.get(), &address.size) == 0 ? address.ToString() : "?";
}

std::string RemoteAddress(const Fd& socket) {
  SocketAddress address;
  return getpeername(socket.get(), address.get(), &address.size) == 0 ? address.ToString() : "?";
}

int MillisecondsUntil(TimePoint deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, std::numeric_limits<int>::max()));
}

}  // namespace wharf::tcp
