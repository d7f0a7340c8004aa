#include "transport/shm/ring.h"

#include <utility>

// Sleeping is the same on both sides. The sleeper stores its flag, fences, and looks for news; the
// other stores its news, fences, and looks at the flag. At least one of them sees the other.

namespace wharf {

bool RingProducer::FindRoom(uint32_t footprint) {
  // Released by RingConsumer::ReturnRoomNow().
  const uint32_t returned = control_->returned.load(std::memory_order_acquire);
  const uint32_t consumer = returned & (capacity_ - kSlotBytes);
  limit_ = consumer > offset_ ? consumer : capacity_;
  if (offset_ + footprint >= limit_) {
    if (consumer > offset_ || footprint >= consumer) {
      full_at_ = returned;
      return false;
    }
    ZeroHeaders(0, kSlotBytes);
    Mark({sizeof(RecordHeader), RecordType::kWrap, 0, 0}, 0);
    limit_ = consumer;
  }
  full_at_.reset();
  return true;
}

bool RingProducer::ClaimWakeup() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  ConsumerState state = control_->consumer_state.load(std::memory_order_relaxed);
  return state == ConsumerState::kAsleep &&
         control_->consumer_state.compare_exchange_strong(state, ConsumerState::kAwake);
}

bool RingProducer::Arm() {
  if (!full_at_) {
    return true;
  }
  armed_ = true;
  control_->producer_asleep.store(1, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (control_->returned.load(std::memory_order_relaxed) == *full_at_) {
    return true;
  }
  full_at_.reset();
  return false;
}

void RingProducer::Disarm() {
  if (std::exchange(armed_, false)) {
    control_->producer_asleep.store(0, std::memory_order_relaxed);
  }
}

bool RingConsumer::ReturnRoomNow() {
  unreturned_ = 0;
  if (!std::exchange(armed_since_return_, false) && state_ == ConsumerState::kAwake) {
    SetState(ConsumerState::kStreaming);
  }
  control_->returned.store(offset_, std::memory_order_release);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return control_->producer_asleep.load(std::memory_order_relaxed) != 0 &&
         control_->producer_asleep.exchange(0) != 0;
}

RingConsumer::Armed RingConsumer::Arm() {
  if (!empty()) {
    return Armed::kNo;
  }
  const bool was_streaming = state_ == ConsumerState::kStreaming;
  armed_since_return_ = true;
  SetState(ConsumerState::kAsleep);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (was_streaming) {
    return Armed::kButLookAgain;
  }
  return empty() ? Armed::kYes : Armed::kNo;
}

void RingConsumer::Disarm() {
  if (state_ == ConsumerState::kAsleep) {
    SetState(ConsumerState::kAwake);
  }
}

void RingConsumer::SetState(ConsumerState state) {
  state_ = state;
  control_->consumer_state.store(state, std::memory_order_relaxed);
}

}  // namespace wharf
