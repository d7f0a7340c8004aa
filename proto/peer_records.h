// What two workers say to each other on a channel. It is the same on a direct ring and through
// daemons, which know nothing of endpoints, tags or messages.
#ifndef WHARF_PROTO_PEER_RECORDS_H_
#define WHARF_PROTO_PEER_RECORDS_H_

#include <cstdint>

#include "proto/access_records.h"
#include "proto/record.h"

namespace wharf::wire {

// An `endpoint` field is the reader's index. It is reused only after the answer to a Close.

// Stands for the reader's index of the one endpoint that a channel has without a Connect or Close.
inline constexpr uint32_t kPairedEndpoint = UINT32_MAX;

struct Connect {
  static constexpr RecordType kType = RecordType::kConnect;
  uint64_t listener;  // Zero: the worker itself.
  uint32_t from;
  uint32_t reserved = 0;
};

struct Accept {
  static constexpr RecordType kType = RecordType::kAccept;
  uint32_t endpoint;
  uint32_t from;
};

struct Reject {
  static constexpr RecordType kType = RecordType::kReject;
  uint32_t endpoint;
  int32_t status;
};

// The sender will send no more on this endpoint. Each Close gets one as its answer, even if the
// two cross: only that shows that the peer has read all that went before.
struct Close {
  static constexpr RecordType kType = RecordType::kClose;
  uint32_t endpoint;
  uint16_t is_answer;
  uint16_t forced;  // The sender drops what reaches it.
};

// Takes an endpoint to the channel of another class. Nothing that names it on the new channel can
// overtake what named it on the old, since each side's messages pause between these steps:
//
//   kPropose  ->       on the old channel. Payload: the class.
//        <-  kLast     the responder's last on the old one.
//   kLast  ->          the proposer's. It has switched.
//        <-  kFirst    on the new channel. The responder has switched.
//
// Either kLast may be a kRefuse instead. A side that has paused holds its Close back.
struct Move {
  static constexpr RecordType kType = RecordType::kMove;
  enum class Step : uint16_t { kPropose = 1, kLast = 2, kFirst = 3, kRefuse = 4 };
  uint32_t endpoint;
  Step step;
  int16_t status;  // Of a refusal.
};

// Answered by a Reply.
struct Flush {
  static constexpr RecordType kType = RecordType::kFlush;
  RequestId request;
};

struct Notify {
  static constexpr RecordType kType = RecordType::kNotify;
  uint64_t immediate;
  uint64_t length;  // Of the put.
  uint32_t endpoint;
  uint32_t reserved = 0;
};

// Message and Announce spend message credit, which bounds what the receiver holds unmatched.
struct MessageCredit {
  static constexpr RecordType kType = RecordType::kMessageCredit;
  uint32_t bytes;
};

// Payload: the immediate value, if it follows, then the data.
struct Message {
  static constexpr RecordType kType = RecordType::kMessage;
  static constexpr uint32_t kImmediateFollows = UINT32_MAX;
  uint32_t endpoint;
  // Zero: none. A small one is here, plus one, so that 8 bytes of data still fit one slot.
  uint32_t immediate;
  uint64_t tag;
};
static_assert(sizeof(RecordHeader) + sizeof(Message) + 8 == kSlotBytes);

// A rendezvous. The sender announces; once a receive matches, the receiver asks for the message in
// Grants, or reads it from the sender's region, or both, and then sends Release or a last Grant.

struct RegionOffset {
  uint64_t region;  // Zero: none.
  uint64_t offset;
};

// When the receiver releases the sender.
enum class Confirm : uint8_t {
  kNothing = 0,  // As soon as it needs to ask for no more.
  kReceipt = 1,  // Once the data is in its buffer.
  kArrival = 2,  // At once: the data is the Announce's payload, and is taken as a Message's is.
};

struct Announce {
  static constexpr RecordType kType = RecordType::kAnnounce;
  uint32_t endpoint;
  uint8_t has_immediate;
  uint8_t can_push;       // Whether Method::kPush may be granted.
  uint8_t can_write_gpu;  // And Method::kWriteGpu.
  Confirm confirm;
  uint64_t tag;
  uint64_t immediate;
  uint64_t length;
  uint64_t send;        // The sender's operation.
  RegionOffset source;  // If set, the receiver may read it until it sends Release.
};

enum class Method : uint32_t {
  kStream = 1,    // Send Chunks.
  kPush = 2,      // Have the daemon push it to `sink`.
  kWrite = 3,     // Copy it to `destination`, then send Written; or stream it.
  kWriteGpu = 4,  // The same, where that is a GPU's region.
};

struct Grant {
  static constexpr RecordType kType = RecordType::kGrant;
  uint64_t send;
  uint64_t receive;  // The receiver's operation.
  uint64_t offset;   // In the message.
  uint64_t length;
  Method method;
  uint32_t last;  // Whether this also stands for a Release.
  RequestId sink;
  RegionOffset destination;
};

// Payload: the data.
struct Chunk {
  static constexpr RecordType kType = RecordType::kChunk;
  uint64_t receive;
  uint64_t offset;
  uint64_t reserved = 0;  // Puts the data on a slot boundary.
};

// With WHARF_OK, `length` bytes are in place. Otherwise the sender has given up for good.
struct Written {
  static constexpr RecordType kType = RecordType::kWritten;
  uint64_t receive;
  uint64_t length;
  int64_t status;
};

// The receiver will neither read nor ask for more. Any status but WHARF_OK fails the send.
struct Release {
  static constexpr RecordType kType = RecordType::kRelease;
  uint64_t send;
  int64_t status;
};

}  // namespace wharf::wire

#endif  // WHARF_PROTO_PEER_RECORDS_H_
