#ifndef WHARF_TRANSPORT_VERBS_GID_H_
#define WHARF_TRANSPORT_VERBS_GID_H_

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace wharf::verbs {

// On RoCE v2, an IPv6 address or an IPv4 one mapped to it.
struct Gid {
  std::array<uint8_t, 16> bytes{};

  // From an IP literal.
  static std::optional<Gid> Parse(const std::string& address);
  std::string ToString() const;

  bool is_ipv4() const;
  // Whether it means something on one network interface only.
  bool is_link_local() const;

  auto operator<=>(const Gid&) const = default;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_GID_H_
