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

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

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

  // Makes it an empty ring again, once neither side uses it.
  void Reset() {
    control.consumer_state = ConsumerState::kAwake;
    control.returned = control.producer_asleep = 0;
    std::fill_n(data.begin(), kSlotBytes, std::byte{0});
  }

  RingControl control;
  alignas(kWriterSpacing) std::array<std::byte, kBytes> data;
};

inline constexpr size_t kMaxClasses = 64;

// A name that one process replaces while another reads it. A writer that dies leaves the old one.
class PublishedName {
 public:
  void Store(std::string_view name) {
    const uint32_t next = version_.load() + 1;
    for (size_t i = 0; i < kBytes; ++i) {
      copies_[next % 2][i] = i < name.size() ? name[i] : '\0';
    }
    version_ = next;
  }
  std::string Load() const {
    for (;;) {
      const uint32_t version = version_.load();
      const auto& copy = copies_[version % 2];
      std::string name(copy.begin(), std::find(copy.begin(), copy.end(), '\0'));
      if (version_.load() == version) {
        return name;
      }
    }
  }

 private:
  static constexpr size_t kBytes = 128;

  std::atomic<uint32_t> version_;
  std::array<std::array<std::atomic<char>, kBytes>, 2> copies_;
};

struct WorkerSegment {
  // Written by the worker.
  alignas(kWriterSpacing) std::atomic<uint64_t> endpoints;
  // Odd while it touches a peer's window through a mapping. It makes this odd and then reads
  // `revocations`; the daemon raises that and then reads this. So one of them sees the other.
  std::atomic<uint64_t> mapped_accesses;
  // Not zero while it keeps so many unmatched messages that no new peer may open a channel to it.
  std::atomic<uint64_t> overrun;
  // How many of its endpoints are on channels of each class.
  std::array<std::atomic<uint32_t>, kMaxClasses> class_endpoints;

  // Written by the daemon.
  alignas(kWriterSpacing) std::atomic<uint64_t> revocations;
  std::atomic<int64_t> spin_ns;
  std::atomic<uint32_t> memory_cache_is_off;
  std::atomic<uint32_t> registration_idle_ms;
  // Set before the doorbell hangs up, unless the daemon is killed: it has let go of every buffer.
  std::atomic<uint64_t> released;
  // How many endpoints of its tenant's quota it may have before it must ask for more.
  std::atomic<uint64_t> endpoint_lease;
  PublishedName default_class;
  // Why the worker was dropped, if it was. The text is ended by a zero byte.
  int32_t eviction_status;
  std::array<char, 208> eviction;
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
static_assert(offsetof(WorkerSegment, to_daemon) == 1920);
static_assert(sizeof(WorkerSegment) == 264832);
static_assert(sizeof(DirectSegment) == 525568);

}  // namespace wharf

#endif  // WHARF_PROTO_SEGMENTS_H_
