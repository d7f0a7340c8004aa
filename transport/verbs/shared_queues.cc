#include "transport/verbs/shared_queues.h"

#include <algorithm>
#include <array>

namespace wharf::verbs {

void SharedQueues::Claim(uint32_t qp_number) {
  const std::lock_guard lock(mutex_);
  StopHoldingBack(qp_number);
}

std::span<ibv_wc> SharedQueues::Take(std::span<ibv_wc> completions) {
  const std::lock_guard lock(mutex_);
  if (set_aside_.empty()) {
    return HoldBackUnclaimed(PollCq(completions));
  }
  completions = completions.first(std::min(completions.size(), set_aside_.size()));
  for (ibv_wc& completion : completions) {
    completion = set_aside_.front();
    set_aside_.pop_front();
  }
  return completions;
}

void SharedQueues::Release(std::span<const ibv_wc> completions) {
  const std::lock_guard lock(mutex_);
  for (const ibv_wc& completion : completions) {
    pool_.Free(completion);
  }
  pool_.Replenish();
}

bool SharedQueues::Arm() {
  if (!armed_) {
    armed_ = ibv_req_notify_cq(cq_.get(), 0) == 0;
  }
  // Whatever completes from now on wakes the channel, whichever thread takes it from the CQ.
  const std::lock_guard lock(mutex_);
  SetAsideAll();
  return set_aside_.empty();
}

void SharedQueues::AcknowledgeWakeUp() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) {
    ibv_ack_cq_events(cq, 1);
    armed_ = false;
  }
}

std::span<ibv_wc> SharedQueues::PollCq(std::span<ibv_wc> completions) {
  // A CQ that fails says so in an asynchronous event.
  const int count =
      ibv_poll_cq(cq_.get(), static_cast<int>(completions.size()), completions.data());
  completions = completions.first(static_cast<size_t>(std::max(count, 0)));
  for (const ibv_wc& completion : completions) {
    pool_.MarkCompleted(completion);
  }
  return completions;
}

std::span<ibv_wc> SharedQueues::HoldBackUnclaimed(std::span<ibv_wc> completions) {
  if (unclaimed_.empty()) {
    return completions;
  }
  size_t passed = 0;
  for (const ibv_wc& completion : completions) {
    if (const auto held = unclaimed_.find(completion.qp_num); held != unclaimed_.end()) {
      held->second.push_back(completion);
    } else {
      completions[passed++] = completion;
    }
  }
  return completions.first(passed);
}

void SharedQueues::StopHoldingBack(uint32_t qp_number) {
  if (const auto held = unclaimed_.extract(qp_number)) {
    set_aside_.insert(set_aside_.end(), held.mapped().begin(), held.mapped().end());
  }
}

// Ends, since neither receives nor sends are posted anew until their completions are taken.
void SharedQueues::SetAsideAll() {
  std::array<ibv_wc, 32> batch;
  for (std::span<ibv_wc> polled; !(polled = PollCq(batch)).empty();) {
    const std::span<ibv_wc> claimed = HoldBackUnclaimed(polled);
    set_aside_.insert(set_aside_.end(), claimed.begin(), claimed.end());
  }
}

}  // namespace wharf::verbs
