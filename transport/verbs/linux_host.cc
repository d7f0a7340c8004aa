#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "transport/os/fd.h"
#include "transport/verbs/gid.h"

namespace wharf::verbs {
namespace {

constexpr uint16_t kRoceV2Port = 4791;

// Connecting a datagram socket looks up the route and sends nothing.
template <typename SocketAddress>
bool ReplaceWithSource(SocketAddress& address) {
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const Fd probe(socket(generic->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return probe && connect(probe.get(), generic, size) == 0 &&
         getsockname(probe.get(), generic, &size) == 0;
}

}  // namespace

std::optional<Gid> RouteSource(const Gid& destination) {
  Gid source = destination;
  if (destination.is_ipv4()) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(kRoceV2Port);
    std::memcpy(&address.sin_addr, &destination.bytes[12], sizeof address.sin_addr);
    if (!ReplaceWithSource(address)) {
      return std::nullopt;
    }
    std::memcpy(&source.bytes[12], &address.sin_addr, sizeof address.sin_addr);
  } else {
    sockaddr_in6 address{};
    address.sin6_family = AF_INET6;
    address.sin6_port = htons(kRoceV2Port);
    std::memcpy(&address.sin6_addr, destination.bytes.data(), sizeof address.sin6_addr);
    if (!ReplaceWithSource(address)) {
      return std::nullopt;
    }
    std::memcpy(source.bytes.data(), &address.sin6_addr, sizeof address.sin6_addr);
  }
  return source;
}

}  // namespace wharf::verbs
