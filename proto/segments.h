// The two kinds of shared memory that hold rings.
//
//   WorkerSegment, made by a worker and shared with its daemon
//     | words | ring: worker to daemon | ring: daemon to worker |
//   DirectSegment, made by the daemon and shared by two workers on its node
//     | side 0: words | ring written by side 0 | side 1: words | ring written by side 1 |
//
// Zeroed memory is a valid, empty segment. Whatever the other process can write is input.
#ifndef WHARF_PROTO_SEGMENTS_H_
#define WHARF_PROTO_SEGMENTS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "proto/record.h"

namespace wharf {

// Two cache lines, since prefetchers fetch them in pairs.
inline constexpr size_t kWriterSpacing = 128;

enum class ConsumerState : uint32_t {
  kAwake = 0,      // It may go to sleep at any time: fence after publishing, then look again.
  kAsleep = 1,     // Ring its doorbell.
  kStreaming = 2,  // It is busy, so skip the fence. See RingConsumer::Arm().
};

struct RingControl {
  alignas(kWriterSpacing) std::atomic<ConsumerState> consumer_state;
  // The offset up to which the consumer has given room back.
  alignas(kWriterSpacing) std::atomic<uint32_t> returned;
  alignas(kWriterSpacing) std::atomic<uint32_t> producer_asleep;
};

// A record is ready when its header is not zero. The producer zeroes the next header first.
template <size_t kBytes>
struct RingMemory {
  static_assert(kBytes >= 4 * kMaxRecordBytes && (kBytes & (kBytes - 1)) == 0);

  RingControl control;
  alignas(kWriterSpacing) std::array<std::byte, kBytes> data;
};

struct WorkerSegment {
  // Written by the worker.
  alignas(kWriterSpacing) std::atomic<uint64_t> endpoints;
  // Odd while it touches a peer's window through a mapping. It makes this odd and then reads
  // `revocations`; the daemon raises that and then reads this. So one of them sees the other.
  std::atomic<uint64_t> mapped_accesses;
  // Not zero while it keeps so many unmatched messages that no new peer may open a channel to it.
  std::atomic<uint64_t> overrun;

  // Written by the daemon.
  alignas(kWriterSpacing) std::atomic<uint64_t> revocations;
  std::atomic<int64_t> spin_ns;
  // Set before the doorbell hangs up, unless the daemon is killed: it has let go of every buffer.
  std::atomic<uint64_t> released;
  // Why the worker was dropped, if it broke the protocol. Ended by a zero byte.
  std::array<char, 104> eviction;
  // Revocation N stores its window's key at N modulo the size, before it raises the count.
  std::array<std::array<std::atomic<uint64_t>, 2>, 64> revoked_keys;

  RingMemory<size_t{128} << 10> to_daemon;
  RingMemory<size_t{128} << 10> to_worker;
};

struct DirectSegment {
  struct Side {
    // The same handshake: a side sets `copying` and reads the other's `gone` before it touches a
    // buffer that the other has lent it. One that leaves sets `gone`, then awaits `copying`.
    alignas(kWriterSpacing) std::atomic<uint32_t> copying;
    alignas(kWriterSpacing) std::atomic<uint32_t> gone;
    RingMemory<size_t{256} << 10> ring;
  };

  std::array<Side, 2> sides;
};

static_assert(std::atomic<uint64_t>::is_always_lock_free);
static_assert(sizeof(RingControl) == 384);
static_assert(offsetof(WorkerSegment, to_daemon) == 1280);
static_assert(sizeof(WorkerSegment) == 264192);
static_assert(sizeof(DirectSegment) == 525568);

}  // namespace wharf

#endif  // WHARF_PROTO_SEGMENTS_H_
