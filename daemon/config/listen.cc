#include "daemon/config/listen.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "daemon/config/words.h"
#include "transport/os/fd.h"

namespace wharf::daemon {
namespace {

struct Ip {
  int family = AF_INET;
  std::array<uint8_t, 16> bytes{};

  static std::optional<Ip> Parse(const std::string& text) {
    Ip ip{.family = text.find(':') == std::string::npos ? AF_INET : AF_INET6};
    return inet_pton(ip.family, text.c_str(), ip.bytes.data()) == 1 ? std::optional(ip)
                                                                    : std::nullopt;
  }

  // Nothing for a link-local IPv6 address, which means another thing on each node.
  static std::optional<Ip> From(const sockaddr* address) {
    Ip ip{.family = address == nullptr ? AF_UNSPEC : address->sa_family};
    if (ip.family == AF_INET) {
      std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
      return ip;
    }
    if (ip.family == AF_INET6) {
      const in6_addr* v6 = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
      std::memcpy(ip.bytes.data(), v6, 16);
      return IN6_IS_ADDR_LINKLOCAL(v6) ? std::nullopt : std::optional(ip);
    }
    return std::nullopt;
  }

  uint32_t bits() const { return family == AF_INET ? 32 : 128; }
  bool IsWildcard() const { return bytes == Ip().bytes; }
  bool IsLoopback() const { return family == AF_INET ? bytes[0] == 127 : ToString() == "::1"; }

  bool IsIn(const Ip& subnet, uint32_t prefix_bits) const {
    for (uint32_t bit = 0; bit < prefix_bits; ++bit) {
      if (((bytes[bit / 8] ^ subnet.bytes[bit / 8]) & (0x80 >> (bit % 8))) != 0) {
        return false;
      }
    }
    return family == subnet.family;
  }

  std::string ToString() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(family, bytes.data(), text.data(), text.size());
  }
};

template <typename Predicate>
absl::StatusOr<std::vector<Ip>> InterfaceAddresses(Predicate wanted) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    return absl::ErrnoToStatus(errno, "cannot list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Ip> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (const std::optional<Ip> ip = Ip::From(entry->ifa_addr); ip && wanted(*entry, *ip)) {
      found.push_back(*ip);
    }
  }
  return found;
}

// Those of the host's addresses that this machine can bind.
absl::StatusOr<std::vector<Ip>> HostAddresses(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    return Invalid(Quote(host), " is no interface and no known host: ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  std::vector<Ip> found;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const std::optional<Ip> ip = Ip::From(entry->ai_addr);
    const Fd probe(socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (ip && !ip->IsWildcard() && bind(probe.get(), entry->ai_addr, entry->ai_addrlen) == 0) {
      found.push_back(*ip);
    }
  }
  return found;
}

}  // namespace

absl::StatusOr<ListenSpec> ListenSpec::Parse(const std::string& text) {
  ListenSpec spec;
  std::string rest = text;
  if (const size_t slash = rest.find('/'); slash != std::string::npos) {
    const size_t end = std::min(rest.find_first_of(":]", slash), rest.size());
    if (!absl::SimpleAtoi(rest.substr(slash + 1, end - slash - 1), &spec.prefix_bits.emplace())) {
      return Invalid(Quote(text), " needs a prefix length after the slash");
    }
    // The prefix length parts an IPv6 subnet from its port, so brackets are optional.
    rest = rest.starts_with('[') ? rest.erase(slash, end - slash)
                                 : absl::StrCat("[", rest.substr(0, slash), "]", rest.substr(end));
  }
  const std::optional<NodeAddress> address =
      Ip::Parse(rest) ? NodeAddress{.host = rest} : NodeAddress::Parse(rest);
  if (!address) {
    return Invalid(Quote(text), " is not an IP address, host name, interface or subnet with an ",
                   "optional port from 1 to 65535, such as \"192.0.2.1:7420\" or \"eth0\"");
  }
  spec.host = address->host;
  spec.port = address->port;

  const std::optional<Ip> ip = Ip::Parse(spec.host);
  if (spec.prefix_bits && (!ip || *spec.prefix_bits > ip->bits())) {
    return Invalid(Quote(text), " is not a subnet, such as \"192.0.2.0/24\"");
  }
  if (!spec.prefix_bits && ip && ip->IsWildcard()) {
    return Invalid(Quote(text), " is a wildcard, which peers cannot dial; name this node's ",
                   "address, interface or subnet");
  }
  return spec;
}

absl::StatusOr<NodeAddress> ListenSpec::Resolve() const {
  absl::StatusOr<std::vector<Ip>> found;
  std::string complaint;
  if (prefix_bits) {
    const Ip subnet = Ip::Parse(host).value();
    found = InterfaceAddresses(
        [&](const ifaddrs&, const Ip& ip) { return ip.IsIn(subnet, *prefix_bits); });
    complaint = absl::StrCat("this machine has no address in ", host, "/", *prefix_bits);
  } else if (if_nametoindex(host.c_str()) != 0) {
    found =
        InterfaceAddresses([&](const ifaddrs& entry, const Ip&) { return entry.ifa_name == host; });
    complaint = absl::StrCat("the interface ", host, " has no IP address that peers could dial");
  } else {
    found = HostAddresses(host);
    complaint = absl::StrCat(host, " is not an address of this machine that peers could dial");
  }
  if (!found.ok()) {
    return found.status();
  }
  if (found->empty()) {
    return Invalid(complaint);
  }
  const auto rank = [](const Ip& ip) { return std::pair(ip.IsLoopback(), ip.family != AF_INET); };
  return NodeAddress{.host = std::ranges::min(*found, {}, rank).ToString(), .port = port};
}

}  // namespace wharf::daemon
