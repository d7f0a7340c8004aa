// What a worker and its own daemon say in their ring pair, beside peer and access records.
// A record for a channel that has just closed is dropped.
#ifndef WHARF_PROTO_DAEMON_RECORDS_H_
#define WHARF_PROTO_DAEMON_RECORDS_H_

#include <cstdint>

#include "proto/access_records.h"
#include "proto/record.h"

namespace wharf::wire {

// Bytes of one of the worker's own regions.
struct LocalRange {
  uint64_t region;
  uint64_t offset;
  uint64_t length;
};

// ---- To the daemon. Push, Pull and OpenSink are requests: each holds its range until its Result.

// Moves bytes into one of the peer's windows or, if `to_sink`, the sink named by target.key[0].
struct Push {
  static constexpr RecordType kType = RecordType::kPush;
  RequestId request;
  LocalRange source;
  Target target;
  uint64_t to_sink;
};

struct Pull {
  static constexpr RecordType kType = RecordType::kPull;
  RequestId request;
  LocalRange destination;
  Target target;
};

// Lets this channel's peer fill the range once. The request id names the sink.
struct OpenSink {
  static constexpr RecordType kType = RecordType::kOpenSink;
  RequestId request;
  LocalRange destination;
};

// Hurries the Result of an OpenSink or a Pull.
struct CancelSink {
  static constexpr RecordType kType = RecordType::kCancelSink;
  RequestId request;
};

inline constexpr uint32_t kMaxResolves = 4096;  // Unanswered, per worker.

// Asks for the channel that leads to a listener or worker. Fields: address, class.
struct Resolve {
  static constexpr RecordType kType = RecordType::kResolve;
  uint64_t request;
};

// Answered by ChannelClosed.
struct CloseChannel {
  static constexpr RecordType kType = RecordType::kCloseChannel;
  int32_t status;
};

// Answers an Order. Payload: for a list, the ids of the first endpoints.
struct OrderDone {
  static constexpr RecordType kType = RecordType::kOrderDone;
  uint64_t request;
  int64_t status;
  uint64_t count;  // How many endpoints there are, or have moved.
};

// ---- To the worker.

// Room for peer records, which the far daemon returns as its worker's ring takes them.
struct Credit {
  static constexpr RecordType kType = RecordType::kCredit;
  uint32_t bytes;
};

// Follows the ChannelOpened of its channel. Payload: why it failed.
struct Resolved {
  static constexpr RecordType kType = RecordType::kResolved;
  uint64_t request;
  uint64_t listener;
  int64_t status;
};

// Fields: transport, class, the peer worker's address.
struct ChannelOpened {
  static constexpr RecordType kType = RecordType::kChannelOpened;
  uint32_t direct;  // Whether peer records go through rings of their own: see TakeRings.
  uint16_t shares_memory;
  uint16_t nic_reads;   // Whether a NIC moves its bulk data, and so can move a GPU's.
  uint32_t class_slot;  // In WorkerSegment::class_endpoints.
};

// Replaces ChannelOpened::nic_reads.
struct LaneChanged {
  static constexpr RecordType kType = RecordType::kLaneChanged;
  uint32_t nic_reads;
};

// Comes last, when the daemon holds no range for this channel. Payload: the cause.
struct ChannelClosed {
  static constexpr RecordType kType = RecordType::kChannelClosed;
  int32_t status;
};

// Ends a Revoke that could not finish at once.
struct Revoked {
  static constexpr RecordType kType = RecordType::kRevoked;
  uint64_t operation;
};

// From the operator, about this channel's endpoints. Payload: for a move, the class.
struct Order {
  static constexpr RecordType kType = RecordType::kOrder;
  enum class Action : uint64_t { kList = 1, kClose = 2, kMove = 3 };
  uint64_t request;
  Action action;
  uint64_t endpoint;  // As the application knows it. Zero: all.
};

// A peer's region that this worker mapped has been freed.
struct RegionGone {
  static constexpr RecordType kType = RecordType::kRegionGone;
  uint64_t region;
};

}  // namespace wharf::wire

#endif  // WHARF_PROTO_DAEMON_RECORDS_H_
