#include "transport/verbs/rc_budget.h"

#include <algorithm>

namespace wharf::verbs {
namespace {

constexpr Duration kMinPause = std::chrono::seconds(2);
constexpr Duration kMaxPause = std::chrono::seconds(128);

}  // namespace

size_t RcBudget::Occupied() {
  std::erase_if(seats_, [](const auto& entry) { return entry.second.expired(); });
  return seats_.size();
}

std::shared_ptr<RcSeat> RcBudget::Take(const std::string& link, TimePoint now, bool reserved) {
  const std::lock_guard lock(mutex_);
  return TakeLocked(link, now, reserved);
}

std::shared_ptr<RcSeat> RcBudget::TakeLocked(const std::string& link, TimePoint now,
                                             bool reserved) {
  if (std::shared_ptr<RcSeat> own = seats_[link].lock()) {
    return own->displaced && !reserved ? nullptr : own;
  }
  if (Occupied() >= limit_ && !reserved) {
    return nullptr;
  }
  auto seat = std::make_shared<RcSeat>(now);
  seats_[link] = seat;
  return seat;
}

std::shared_ptr<RcSeat> RcBudget::Compete(const std::string& link, TimePoint now) {
  const std::lock_guard lock(mutex_);
  if (const auto backoff = backoffs_.find(link);
      backoff != backoffs_.end() && now < backoff->second.until) {
    return nullptr;
  }
  std::shared_ptr<RcSeat> seat = TakeLocked(link, now, /*reserved=*/false);
  if (!seat) {
    DisplaceIdlest(now - kIdleTime);
    return nullptr;
  }
  std::erase_if(backoffs_, [&](const auto& entry) { return now > entry.second.until + kMaxPause; });
  Backoff& backoff = backoffs_[link];
  backoff.pause = std::clamp(2 * backoff.pause, kMinPause, kMaxPause);
  backoff.until = now + backoff.pause;
  return seat;
}

bool RcBudget::DisplaceIdlest(TimePoint idle_since) {
  std::shared_ptr<RcSeat> idlest;
  for (const auto& [link, entry] : seats_) {
    std::shared_ptr<RcSeat> seat = entry.lock();
    if (seat && seat->movable && !seat->displaced && seat->active_at.load() < idle_since) {
      idle_since = seat->active_at;
      idlest = std::move(seat);
    }
  }
  if (idlest) {
    idlest->displaced = true;
    ++displacements_;
    on_displacement_();
  }
  return idlest != nullptr;
}

void RcBudget::SetLimit(uint32_t limit) {
  {
    const std::lock_guard lock(mutex_);
    limit_ = limit;
  }
  Enforce();
}

void RcBudget::Enforce() {
  const std::lock_guard lock(mutex_);
  auto staying = std::ranges::count_if(seats_, [](const auto& entry) {
    const std::shared_ptr<RcSeat> seat = entry.second.lock();
    return seat && seat->movable && !seat->displaced;
  });
  while (staying > limit_ && DisplaceIdlest(TimePoint::max())) {
    --staying;
  }
}

void RcBudget::AddCounters(std::map<std::string, uint64_t>& counters) {
  const std::lock_guard lock(mutex_);
  counters["rc_links"] = Occupied();
  counters["rc_displacements"] = displacements_;
}

}  // namespace wharf::verbs
