// A record is the one unit of every ring, link stream and attach packet: a header, a fixed body
// that depends on the type, then any payload. All fields are little-endian, at any alignment.
#ifndef WHARF_PROTO_RECORD_H_
#define WHARF_PROTO_RECORD_H_

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace wharf {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

// Chosen by a daemon, and never zero. The two ends of a channel have different ids.
using ChannelId = uint32_t;

enum class RecordType : uint8_t {
  // Worker to worker (peer_records.h). Daemons carry these without looking inside.
  kMessage = 1,
  kAnnounce = 2,
  kGrant = 3,
  kChunk = 4,
  kWritten = 5,
  kRelease = 6,
  kMessageCredit = 7,
  kConnect = 8,
  kAccept = 9,
  kReject = 10,
  kClose = 11,
  kFlush = 12,
  kNotify = 13,
  kHeapPut = 14,
  kHeapGet = 15,
  kHeapAtomic = 16,
  kReply = 17,
  kMove = 18,
  kLastPeerRecord = 63,

  // Worker to daemon, and back (daemon_records.h).
  kPut = 64,
  kGet = 65,
  kAtomic = 66,
  kPush = 67,
  kPull = 68,
  kOpenSink = 69,
  kCancelSink = 70,
  kResolve = 71,
  kCloseChannel = 72,
  kOrderDone = 73,
  kResult = 96,
  kCredit = 97,
  kResolved = 98,
  kChannelOpened = 99,
  kChannelClosed = 100,
  kRevoked = 101,
  kRegionGone = 102,
  kOrder = 103,
  kLaneChanged = 104,

  // Daemon to daemon (link_records.h). Links also carry kPut to kAtomic, kResult and kCredit.
  kLookUp = 128,
  kLookedUp = 129,
  kBind = 130,
  kUnbind = 131,
  kOffer = 132,
  kLanded = 133,
  kPullRequest = 134,
  kSinkFailed = 135,
  kKeepalive = 136,
  kGoodbye = 137,
  kAcknowledge = 138,
  kYield = 139,
  kClassDefinition = 140,
  kOfferAgain = 141,
  kRestarting = 142,

  // On attach sockets (attach_records.h).
  kHello = 192,
  kCreateWorker = 193,
  kAddRegion = 194,
  kRemoveRegion = 195,
  kListen = 196,
  kUnlisten = 197,
  kExport = 198,
  kRevoke = 199,
  kTakeRings = 200,
  kMapRegion = 201,
  kMapWindow = 202,
  kLeaseEndpoints = 203,
  kAddGpuRegion = 204,
  kMapGpuRegion = 205,
  kAnswer = 224,
  kRefusal = 225,

  // In a ring: the next record is at its start.
  kWrap = 255,
};

constexpr bool IsPeerRecord(RecordType type) { return type <= RecordType::kLastPeerRecord; }

struct RecordHeader {
  uint16_t length;  // Of the whole record.
  RecordType type;
  uint8_t flags;
  ChannelId channel;  // As the reader knows it. Unused in a direct ring.
};
static_assert(sizeof(RecordHeader) == 8);

inline constexpr size_t kMaxPayloadBytes = size_t{16} << 10;
inline constexpr size_t kMaxRecordBytes = kMaxPayloadBytes + 128;

// In a ring, records start on this boundary, so an 8-byte message never spans two cache lines.
inline constexpr uint32_t kSlotBytes = 32;

// What a record takes of a ring, and what it costs in credit.
constexpr uint32_t Footprint(size_t length) {
  return (static_cast<uint32_t>(length) + kSlotBytes - 1) & ~(kSlotBytes - 1);
}

// The other side broke the protocol. Whoever reads from that side catches this, and drops it.
class ProtocolViolation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn, gnu::cold, gnu::noinline]] inline void Violation(const char* what) {
  throw ProtocolViolation(what);
}

inline void Require(bool condition, const char* otherwise) {
  if (!condition) [[unlikely]] {
    Violation(otherwise);
  }
}

// Padding would carry this process's memory to another.
template <typename T>
concept WireStruct = std::is_empty_v<T> || std::has_unique_object_representations_v<T>;

template <WireStruct T>
inline constexpr size_t kWireSize = std::is_empty_v<T> ? 0 : sizeof(T);

template <WireStruct T>
Bytes BytesOf(const T& value) {
  return {reinterpret_cast<const std::byte*>(&value), kWireSize<T>};
}

inline Bytes BytesOf(std::string_view text) { return std::as_bytes(std::span(text)); }

// Takes a private copy, which is safe to check even if another process can write `bytes`.
template <WireStruct T>
T CopyOut(Bytes bytes) {
  Require(bytes.size() >= kWireSize<T>, "a record is too short for its type");
  T value;
  std::memcpy(&value, bytes.data(), kWireSize<T>);
  // Stops the compiler from reading the source again in place of the copy.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return value;
}

// Unlike memcpy, takes the null pointer of an empty buffer, and makes no call for a word or two.
inline void CopyBytes(std::byte* to, Bytes from) {
  if (const size_t size = from.size(); size >= 8 && size <= 16) {
    std::memcpy(to, from.data(), 8);
    std::memcpy(to + size - 8, from.data() + size - 8, 8);
  } else if (size != 0) {
    std::memcpy(to, from.data(), size);
  }
}

// A record to be written. It refers to its parts, so it lives no longer than the expression.
struct OutgoingRecord {
  RecordHeader header;
  Bytes body;
  Bytes payload;

  // Writes all but the header of the record that starts at `record`.
  void WriteContents(std::byte* record) const {
    CopyBytes(record + sizeof header, body);
    CopyBytes(record + sizeof header + body.size(), payload);
  }
  void WriteTo(std::byte* record) const {
    std::memcpy(record, &header, sizeof header);
    WriteContents(record);
  }
};

template <WireStruct Body>
OutgoingRecord MakeRecord(ChannelId channel, const Body& body, Bytes payload = {},
                          RecordType type = Body::kType) {
  const size_t length = sizeof(RecordHeader) + kWireSize<Body> + payload.size();
  return {{static_cast<uint16_t>(length), type, 0, channel}, BytesOf(body), payload};
}

// A record that was read. The header is a checked copy; the contents may still be shared.
class Record {
 public:
  Record(RecordHeader header, const std::byte* start) : header_(header), start_(start) {
    Require(header.length >= sizeof header && header.length <= kMaxRecordBytes,
            "a record has an impossible length");
  }

  // The record with which `bytes` starts.
  static Record First(Bytes bytes) {
    const Record record(CopyOut<RecordHeader>(bytes), bytes.data());
    Require(record.length() <= bytes.size(), "a record is cut short");
    return record;
  }

  RecordType type() const { return header_.type; }
  uint8_t flags() const { return header_.flags; }
  ChannelId channel() const { return header_.channel; }
  size_t length() const { return header_.length; }
  Bytes contents() const { return {start_ + sizeof header_, length() - sizeof header_}; }

  template <WireStruct Body>
  Body As() const {
    return CopyOut<Body>(contents());
  }
  // What follows a body that As() has accepted.
  template <WireStruct Body>
  Bytes PayloadAfter(const Body& /*body*/) const {
    return contents().subspan(kWireSize<Body>);
  }
  template <WireStruct Body>
  std::string TextAfter(const Body& body) const {
    const Bytes text = PayloadAfter(body);
    return {reinterpret_cast<const char*>(text.data()), text.size()};
  }

  OutgoingRecord Readdressed(ChannelId channel) const {
    return {{header_.length, header_.type, header_.flags, channel}, contents(), {}};
  }

 private:
  RecordHeader header_;
  const std::byte* start_;
};

// Text that explains an error is cut to this.
inline Bytes ErrorText(std::string_view text) { return BytesOf(text.substr(0, 1024)); }

// Several strings in one payload, each ended by a zero byte.
template <typename... Strings>
std::string JoinFields(const Strings&... fields) {
  std::string joined;
  (joined.append(fields).append(1, '\0'), ...);
  return joined;
}

template <size_t kCount>
std::array<std::string, kCount> SplitFields(std::string_view joined) {
  std::array<std::string, kCount> fields;
  for (std::string& field : fields) {
    const size_t end = joined.find('\0');
    Require(end != std::string_view::npos, "a record lacks a text field");
    field = joined.substr(0, end);
    joined.remove_prefix(end + 1);
  }
  return fields;
}

}  // namespace wharf

#endif  // WHARF_PROTO_RECORD_H_
