#include "transport/verbs/gid.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "transport/os/fd.h"

namespace wharf::verbs {
namespace {

constexpr std::array<uint8_t, 12> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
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

std::optional<Gid> Gid::Parse(const std::string& address) {
  Gid gid;
  if (inet_pton(AF_INET6, address.c_str(), gid.bytes.data()) == 1 ||
      inet_pton(AF_INET6, ("::ffff:" + address).c_str(), gid.bytes.data()) == 1) {
    return gid;
  }
  return std::nullopt;
}

std::string Gid::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

bool Gid::is_ipv4() const {
  return std::equal(kIpv4Prefix.begin(), kIpv4Prefix.end(), bytes.begin());
}

bool Gid::is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }

std::optional<Gid> RouteSource(const Gid& destination) {
  Gid source = destination;
  if (destination.is_ipv4()) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(kRoceV2Port);
    std::memcpy(&address.sin_addr, &destination.bytes[kIpv4Prefix.size()], sizeof address.sin_addr);
    if (!ReplaceWithSource(address)) {
      return std::nullopt;
    }
    std::memcpy(&source.bytes[kIpv4Prefix.size()], &address.sin_addr, sizeof address.sin_addr);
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
