// A ring of records with one producer and one consumer, in different processes. Neither trusts the
// other: whatever one writes, the other stays inside the ring.
#ifndef WHARF_TRANSPORT_SHM_RING_H_
#define WHARF_TRANSPORT_SHM_RING_H_

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "proto/record.h"
#include "proto/segments.h"
#include "transport/os/cpu.h"

namespace wharf {

class RingEnd {
 public:
  template <size_t kBytes>
  explicit RingEnd(RingMemory<kBytes>& memory)
      : control_(&memory.control), data_(memory.data.data()), capacity_(kBytes) {}

  uint32_t offset() const { return offset_; }
  // Makes a new end go on where one in another process left off. Throws ProtocolViolation.
  void Seek(uint32_t offset) {
    Require(offset < capacity_ && offset % kSlotBytes == 0, "an offset is not a slot of its ring");
    offset_ = offset;
  }

 protected:
  std::atomic_ref<uint64_t> HeaderAt(uint32_t offset) const {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(data_ + offset));
  }

  RingControl* control_;
  std::byte* data_;
  uint32_t capacity_;
  uint32_t offset_ = 0;
};

class RingProducer : public RingEnd {
 public:
  using RingEnd::RingEnd;

  // Where a record of this length goes, or null if the ring is full. Commits to nothing.
  std::byte* Reserve(size_t length) {
    // There must be a slot left for the zero that follows the record.
    if (offset_ + Footprint(length) >= limit_ && !FindRoom(Footprint(length))) [[unlikely]] {
      return nullptr;
    }
    return data_ + offset_;
  }

  // Shows the consumer the record that was reserved and filled.
  void Publish(RecordHeader header) {
    const uint32_t next = offset_ + Footprint(header.length);
    if (next >= zeroed_until_) {
      ZeroHeaders(next, kSlotBytes);
    }
    Mark(header, next);
    // The consumer still holds the lines ahead from the last lap. Taking them back early, and
    // zeroing them, cuts a small message's latency by a quarter and triples their rate.
    if (zeroed_until_ - next <= kLeadBytes && zeroed_until_ + kZeroStepBytes <= limit_) {
      ZeroHeaders(zeroed_until_, kZeroStepBytes);
      const std::byte* ahead =
          data_ + std::min(zeroed_until_ + kLeadBytes, limit_ - kZeroStepBytes);
      PrefetchForWrite(ahead);
      PrefetchForWrite(ahead + kZeroStepBytes / 2);
    }
  }

  // Starts to fetch the line that the next record will be written to.
  void ExpectToPublish() const { PrefetchForWrite(data_ + offset_); }

  // Call after publishing. True, once per sleep, if the consumer's doorbell must be rung.
  bool ConsumerNeedsWaking() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return control_->consumer_state.load(std::memory_order_relaxed) != ConsumerState::kStreaming &&
           ClaimWakeup();
  }

  // If the ring was last found full, asks to be woken for room. False if there is some already.
  bool Arm();
  void Disarm();

 private:
  static constexpr uint32_t kLeadBytes = 1024;
  static constexpr uint32_t kZeroStepBytes = 128;

  void ZeroHeaders(uint32_t from, uint32_t bytes) {
    for (uint32_t done = 0; done < bytes; done += kSlotBytes) {
      HeaderAt(from + done).store(0, std::memory_order_relaxed);
    }
    zeroed_until_ = from + bytes;
  }
  void Mark(RecordHeader header, uint32_t next) {
    // Acquired by RingConsumer::Peek().
    HeaderAt(offset_).store(std::bit_cast<uint64_t>(header), std::memory_order_release);
    offset_ = next;
  }
  bool FindRoom(uint32_t footprint);
  bool ClaimWakeup();

  uint32_t limit_ = 0;               // All from offset_ to here is known to be free.
  uint32_t zeroed_until_ = 0;        // All from offset_ to here has zero headers.
  std::optional<uint32_t> full_at_;  // What the consumer had returned when room last ran out.
  bool armed_ = false;
};

class RingConsumer : public RingEnd {
 public:
  using RingEnd::RingEnd;

  bool empty() const { return HeaderAt(offset_).load(std::memory_order_relaxed) == 0; }

  uint32_t unreturned() const { return unreturned_; }
  void Seek(uint32_t offset, uint32_t unreturned) {
    RingEnd::Seek(offset);
    unreturned_ = unreturned;
    // The last consumer may have waived the fence.
    state_ = ConsumerState::kStreaming;
  }

  // The next record, which stays until Pop(). Throws ProtocolViolation if it is corrupt.
  std::optional<Record> Peek() {
    uint64_t word = HeaderAt(offset_).load(std::memory_order_acquire);
    if (std::bit_cast<RecordHeader>(word).type == RecordType::kWrap) [[unlikely]] {
      unreturned_ += capacity_ - offset_;
      offset_ = 0;
      word = HeaderAt(0).load(std::memory_order_acquire);
    }
    if (word == 0) {
      return std::nullopt;
    }
    const Record record(std::bit_cast<RecordHeader>(word), data_ + offset_);
    Require(offset_ + Footprint(record.length()) < capacity_, "a record runs past its ring's end");
    return record;
  }

  void Pop(const Record& record) {
    offset_ += Footprint(record.length());
    unreturned_ += Footprint(record.length());
  }

  // Call after popping. Gives room back, an eighth of the ring at a time. True if the producer's
  // doorbell must be rung.
  bool ReturnRoom() { return unreturned_ >= capacity_ / 8 && ReturnRoomNow(); }

  enum class Armed {
    kNo,  // There is a record.
    kYes,
    // A fence after each record would cost the producer most of its rate, so it skips the fence
    // while this side is streaming. One record can therefore still be on its way out of the
    // producer's core, unannounced. The caller must look once more, a moment later.
    kButLookAgain,
  };
  // Asks to be woken by the next record.
  Armed Arm();
  void Disarm();

 private:
  bool ReturnRoomNow();
  void SetState(ConsumerState state);

  uint32_t unreturned_ = 0;
  ConsumerState state_ = ConsumerState::kAwake;  // As this side last set it.
  bool armed_since_return_ = false;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_SHM_RING_H_
