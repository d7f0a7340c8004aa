// What two daemons say on a link. A link is a stream of records, cut into frames at any byte, so
// that what was sent on one lane can be replayed on another with a different frame size.
#ifndef WHARF_PROTO_LINK_RECORDS_H_
#define WHARF_PROTO_LINK_RECORDS_H_

#include <cstdint>

#include "proto/access_records.h"
#include "proto/record.h"

namespace wharf::wire {

enum class FrameKind : uint32_t {
  kGreeting = 0x48465257,  // "WRFH"
  kStream = 0x53465257,    // "WRFS"
};

struct FrameHeader {
  FrameKind kind;
  uint32_t epoch;         // The lane's.
  uint64_t sequence;      // The stream offset of the payload.
  uint64_t acknowledged;  // The stream offset up to which the sender has received.
};
static_assert(sizeof(FrameHeader) == 24);

// The payload of each side's first frame on a lane. If the ids show that one side has forgotten
// the link, the other must end it too.
struct Greeting {
  uint64_t secret;  // From the handshake.
  uint64_t link_id;
  uint64_t known_link_id;  // The reader's, or zero on first meeting.
  uint64_t chunks_finished;
};

// Opening a channel takes LookUp, LookedUp and Bind. Each daemon keeps one half per pair of
// workers and link, so opening from both sides at once still makes one channel.

// Fields: the asker's tenant, the other tenants that it consents to (joined by commas), and the
// listener's tenant and name. With no name, `to_worker` is sought.
struct LookUp {
  static constexpr RecordType kType = RecordType::kLookUp;
  uint64_t lookup;
  uint64_t from_worker;
  uint64_t to_worker;
};

// Payload: the worker's tenant, or why it failed.
struct LookedUp {
  static constexpr RecordType kType = RecordType::kLookedUp;
  uint64_t lookup;
  uint64_t worker;
  uint64_t listener;
  ChannelId half;  // The sender's.
  int32_t status;
};

struct Bind {
  static constexpr RecordType kType = RecordType::kBind;
  ChannelId half;  // The sender's.
};

struct Unbind {
  static constexpr RecordType kType = RecordType::kUnbind;
  int32_t status;
};

// Where a chunk can be read. That holds on one lane only: the next may use another device, or
// belong to a restarted daemon.
struct ChunkPlace {
  uint64_t lane;  // Its secret.
  uint64_t address;
  uint64_t remote_key;
};

// One chunk of a transfer. The destination reads it by RDMA, or the lane carries it next. Chunks
// are numbered by their order in the stream, and each is answered by one Landed, in that order.
struct Offer {
  static constexpr RecordType kType = RecordType::kOffer;
  Target target;
  ChunkPlace place;
  uint32_t length;
  uint32_t to_sink;
};

// On a new lane that pulls, for each chunk that is not finished.
struct OfferAgain {
  static constexpr RecordType kType = RecordType::kOfferAgain;
  uint64_t ordinal;
  ChunkPlace place;
};

struct Landed {
  static constexpr RecordType kType = RecordType::kLanded;
  int32_t status;
};

// Asks for a window's bytes to be offered to a sink.
struct PullRequest {
  static constexpr RecordType kType = RecordType::kPullRequest;
  RequestId sink;
  Target target;
  uint64_t length;
};

struct SinkFailed {
  static constexpr RecordType kType = RecordType::kSinkFailed;
  RequestId sink;
  int64_t status;
};

struct Keepalive {
  static constexpr RecordType kType = RecordType::kKeepalive;
};

// Asks for an acknowledgement now, by which the sender measures the queue on the way.
struct Acknowledge {
  static constexpr RecordType kType = RecordType::kAcknowledge;
};

// A higher class is active at the sender, so this link's data should build no queue for a while.
struct Yield {
  static constexpr RecordType kType = RecordType::kYield;
};

// How the sender treats this link's class. It is only shown to operators.
struct ClassDefinition {
  static constexpr RecordType kType = RecordType::kClassDefinition;
  uint64_t bytes_per_second;
  uint32_t weight;
  uint8_t dscp;
  uint8_t service_level;
  uint8_t priority;
  uint8_t reserved = 0;
};

// The sender is about to drop its lane, and its successor will dial.
struct Restarting {
  static constexpr RecordType kType = RecordType::kRestarting;
};

// The sender is stopping.
struct Goodbye {
  static constexpr RecordType kType = RecordType::kGoodbye;
};

}  // namespace wharf::wire

#endif  // WHARF_PROTO_LINK_RECORDS_H_
