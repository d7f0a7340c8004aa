// A TCP lane's byte stream. The dialling end begins with a Proof; then each end sends items:
//
//   frame:  Prefix, the frame's bytes
//   chunk:  Prefix, a 64-bit ordinal, the chunk's bytes
#ifndef WHARF_TRANSPORT_TCP_WIRE_H_
#define WHARF_TRANSPORT_TCP_WIRE_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace wharf::tcp {

static_assert(std::endian::native == std::endian::little, "integers are sent as they are stored");

// "WHARFTCP"
inline constexpr uint64_t kProofMagic = 0x5043'5446'5241'4857;

struct Proof {
  uint64_t magic = kProofMagic;
  uint64_t secret = 0;
};
static_assert(sizeof(Proof) == 16);

enum class ItemKind : uint32_t { kFrame = 1, kChunk = 2 };

struct Prefix {
  ItemKind kind{};
  uint32_t length_bytes = 0;
};
static_assert(sizeof(Prefix) == 8);

struct ChunkHeader {
  Prefix prefix;
  uint64_t ordinal = 0;
};
static_assert(sizeof(ChunkHeader) == 16);

template <typename T>
std::span<const std::byte> BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace wharf::tcp

#endif  // WHARF_TRANSPORT_TCP_WIRE_H_
