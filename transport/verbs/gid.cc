#include "transport/verbs/gid.h"

#include <arpa/inet.h>

#include <algorithm>

namespace wharf::verbs {
namespace {

constexpr std::array<uint8_t, 12> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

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

}  // namespace wharf::verbs
