// One-sided requests that travel whole in a record, and their answers. For a region the target's
// daemon serves them. For heap memory its worker does, and the types are kHeapPut to kReply.
#ifndef WHARF_PROTO_ACCESS_RECORDS_H_
#define WHARF_PROTO_ACCESS_RECORDS_H_

#include <array>
#include <cstdint>

#include "proto/record.h"

namespace wharf::wire {

// Chosen by the worker that asks. One answer carries it back, unless the channel closes first.
using RequestId = uint64_t;

// Names a window: an exported byte range. Random, so it means nothing after a restart.
using WindowKey = std::array<uint64_t, 2>;

// The most that a worker may leave unanswered on one channel: by daemons, and again by the peer.
// These bound requests and answers, which therefore need no credit from the daemon.
inline constexpr uint32_t kMaxRequests = 256;
// The most data in a request that a daemon serves, or in its answer.
inline constexpr size_t kMaxServedBytes = 4096;

inline constexpr uint32_t kMayRead = 1;
inline constexpr uint32_t kMayWrite = 2;
inline constexpr uint32_t kMayAtomic = 4;
inline constexpr uint32_t kAllRights = kMayRead | kMayWrite | kMayAtomic;

struct Target {
  WindowKey key;
  uint64_t offset;
};

// Payload: the data.
struct Put {
  static constexpr RecordType kType = RecordType::kPut;
  RequestId request;
  Target target;
};

struct Get {
  static constexpr RecordType kType = RecordType::kGet;
  RequestId request;
  Target target;
  uint64_t length;
};

enum class AtomicKind : uint32_t { kFetchAdd = 1, kSwap, kCompareSwap, kAnd, kOr, kXor };

struct AtomicOperation {
  AtomicKind kind;
  uint32_t word_bytes;  // 4 or 8.
  uint64_t operand;
  uint64_t expected;
};

struct Atomic {
  static constexpr RecordType kType = RecordType::kAtomic;
  RequestId request;
  Target target;
  AtomicOperation operation;
};

// Payload: what a Get read, or the word that an Atomic found.
struct Result {
  static constexpr RecordType kType = RecordType::kResult;
  RequestId request;
  int32_t status;
  uint32_t partly_done;  // Whether a failed transfer moved some bytes first.
};

}  // namespace wharf::wire

#endif  // WHARF_PROTO_ACCESS_RECORDS_H_
