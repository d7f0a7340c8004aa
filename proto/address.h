// The grammar of addresses and names, shared by the library, the daemon and the tools.
#ifndef WHARF_PROTO_ADDRESS_H_
#define WHARF_PROTO_ADDRESS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace wharf {

inline constexpr uint16_t kDefaultPort = 7420;
inline constexpr size_t kMaxNameBytes = 128;
inline constexpr size_t kMaxHostBytes = 253;
inline constexpr std::string_view kDefaultClass = "default";

// A listener's or a class's: letters, digits and "._-:".
bool IsValidName(std::string_view name);

// HOST[:PORT], with an IPv6 address in brackets.
struct NodeAddress {
  std::string host;  // Without brackets.
  uint16_t port = kDefaultPort;

  static std::optional<NodeAddress> Parse(std::string_view text);
  std::string ToString() const;
};

// [HOST[:PORT]/]NAME[@TENANT], or [HOST[:PORT]/]@ID for a worker.
struct Address {
  std::string node;  // HOST:PORT; empty for this node.
  std::string name;  // Empty for a worker.
  uint64_t worker_id = 0;
  std::string tenant{};  // Empty for the caller's own.

  static std::optional<Address> Parse(std::string_view text);
  std::string ToString() const;
};

}  // namespace wharf

#endif  // WHARF_PROTO_ADDRESS_H_
