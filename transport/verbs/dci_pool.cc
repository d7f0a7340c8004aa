// Who gets which DCI, and for how long. Making and destroying them is in dci_pool_upkeep.cc.
#include "transport/verbs/dci_pool.h"

#include <algorithm>
#include <utility>

namespace wharf::verbs {

DciPolicy DciPool::policy() const {
  DciPolicy policy = device_.dci_policy();
  if (log_streams_ == 0 &&
      (policy.sharing == DciSharing::kDcsHybrid || policy.sharing == DciSharing::kHwDcs)) {
    policy.sharing = DciSharing::kDcsQuota;
  }
  return policy;
}

size_t DciPool::pool_limit() const {
  return policy().sharing == DciSharing::kHwDcs ? 0 : policy().pool_size;
}

// Once one peer has gone silent its whole rack may have, so the rest must show that they have not.
bool DciPool::IsDoubtful(const DciUser& user) const {
  return stalled_users_ > 0 && user.heard_at_ < stalled_since_;
}

// Policy has no part in this until a turn ends.
void DciPool::Post(DciUser& user) {
  PooledDci& held = *user.held_;
  Dci& dci = *held.dci;
  const size_t before = user.in_flight_;
  while (!user.blocked_ && user.unposted() > 0 && (user.allowance_ > 0 || ExtendTurn(user))) {
    if (!user.FitsNext(dci)) {
      user.blocked_ = true;
      held.blocked.push_back(&user);
      break;
    }
    if (user.in_flight_++ == before) {
      dci.Begin();
    }
    --user.allowance_;
    user.PostNext(dci, user.stream_);
  }
  if (user.in_flight_ == before) {
    return;
  }
  if (const int cause = dci.End()) {
    user.OnNoDci(absl::ErrnoToStatus(cause, "cannot post"));
  }
  if (before == 0) {
    user.progress_at_ = device_.host().now();
    user.unanswered_since_ = std::min(user.unanswered_since_, user.progress_at_);
    if (held.users.size() == 1) {
      held.progress_at = user.progress_at_;
    }
    user.ReviewBy(user.progress_at_ + kStallTime);
  }
}

bool DciPool::ExtendTurn(DciUser& user) {
  const PooledDci& held = *user.held_;
  const DciPolicy now = policy();
  const bool takes_turns = now.sharing != DciSharing::kDcs && !waiting_.empty();
  if (takes_turns || held.granted_under != now.sharing || held.role == PooledDci::kQuarantine ||
      (held.role == PooledDci::kPooled && pooled_ > pool_limit())) {
    return false;
  }
  user.allowance_ = now.quota;
  return true;
}

void DciPool::Enqueue(DciUser& user) {
  if (user.unposted() == 0 || user.closing_ != nullptr || std::exchange(user.waiting_, true)) {
    return;
  }
  (user.stalls_ > 0 ? quarantined_ : waiting_).push_back(&user);
  ServeWaiting();
  device_.counters().dci_waits.Add(user.waiting_ ? 1 : 0);
}

void DciPool::ServeWaiting() {
  for (size_t i = 0; i < waiting_.size();) {
    DciUser& user = *waiting_[i];
    if (TryGrant(user)) {
      waiting_.erase(waiting_.begin() + static_cast<ptrdiff_t>(i));
      Post(user);
    } else if (IsDoubtful(user)) {
      ++i;
    } else {
      break;
    }
  }
  if (quarantined_.empty()) {
    return;
  }
  if (PooledDci* quarantine = Find(PooledDci::kQuarantine);
      quarantine && quarantine->users.empty()) {
    DciUser& user = *quarantined_.front();
    quarantined_.pop_front();
    Grant(user, *quarantine);
    Post(user);
  }
}

bool DciPool::TryGrant(DciUser& user) {
  const DciPolicy now = policy();
  PooledDci* chosen = now.sharing == DciSharing::kHwDcs ? nullptr : ChoosePooled(user, now);
  const bool overflows = now.sharing == DciSharing::kDcsHybrid && !IsDoubtful(user) &&
                         !growing_[PooledDci::kPooled].valid();
  if (chosen == nullptr && (now.sharing == DciSharing::kHwDcs || overflows)) {
    chosen = Find(PooledDci::kStreamed);
    if (chosen != nullptr && chosen->users.size() >= size_t{1} << log_streams_) {
      chosen = nullptr;
    }
  }
  if (chosen != nullptr) {
    Grant(user, *chosen);
  }
  return chosen != nullptr;
}

PooledDci* DciPool::ChoosePooled(const DciUser& user, const DciPolicy& policy) {
  // Doubtful peers have only the first half of the pool, and nobody else shares a DCI there.
  const size_t half = (policy.pool_size + 1U) / 2;
  const size_t reach = IsDoubtful(user) ? half : policy.pool_size;
  const bool random = policy.sharing == DciSharing::kRand;
  const size_t first = stalled_users_ > 0 && half < reach ? half : 0;
  const size_t wanted = random ? first + device_.host().Random() % (reach - first) : 0;
  PooledDci* chosen = nullptr;
  size_t index = 0;
  for (PooledDci& dci : dcis_) {
    if (dci.role != PooledDci::kPooled || index == reach) {
      continue;
    }
    const bool open = dci.users.empty() || (random && dci.granted_under == DciSharing::kRand);
    if (open && (chosen == nullptr || index <= wanted)) {
      chosen = &dci;
    }
    ++index;
  }
  if (index < reach && (chosen == nullptr || wanted >= index)) {
    Grow(PooledDci::kPooled);
    return growing_[PooledDci::kPooled].valid() ? nullptr : chosen;
  }
  return chosen;
}

// Starts making it if there is none.
PooledDci* DciPool::Find(Role role) {
  const auto found = std::ranges::find(dcis_, role, &PooledDci::role);
  if (found == dcis_.end()) {
    Grow(role);
    return nullptr;
  }
  return &*found;
}

void DciPool::Grant(DciUser& user, PooledDci& dci) {
  user.waiting_ = false;
  user.held_ = &dci;
  user.stream_ = 0;
  while (dci.role == PooledDci::kStreamed && dci.streams_taken[user.stream_]) {
    ++user.stream_;
  }
  dci.streams_taken[user.stream_] = true;
  dci.users.push_back(&user);
  dci.granted_under = policy().sharing;
  // One request shows whether a peer is back.
  user.allowance_ = dci.role == PooledDci::kQuarantine ? 1 : policy().quota;
}

void DciPool::Release(DciUser& user) {
  PooledDci& held = *std::exchange(user.held_, nullptr);
  std::erase(held.users, &user);
  if (std::exchange(user.blocked_, false)) {
    std::erase(held.blocked, &user);
  }
  held.streams_taken[user.stream_] = false;
}

void DciPool::OnCompleted(PooledDci& dci, uint64_t work_request_id) {
  DciUser& user = *dci.dci->UserOf(work_request_id);
  dci.dci->Complete(work_request_id);
  --user.in_flight_;
  dci.progress_at = user.progress_at_ = device_.host().now();
  user.unanswered_since_ = user.in_flight_ > 0 ? user.progress_at_ : TimePoint::max();
  OnHeard(user, user.progress_at_);
  user.OnCompleted();

  while (!dci.blocked.empty() && dci.blocked.front()->FitsNext(*dci.dci)) {
    DciUser& next = *dci.blocked.front();
    dci.blocked.pop_front();
    next.blocked_ = false;
    Post(next);
  }
  Post(user);
  if (user.in_flight_ == 0 && !user.blocked_) {
    Release(user);
    Shrink();
    ServeWaiting();
    Enqueue(user);
  }
}

void DciPool::OnHeard(DciUser& user, TimePoint now) {
  const bool was_doubtful = IsDoubtful(user);
  user.heard_at_ = now;
  if (user.stalls_ > 0 && user.waiting_) {
    std::erase(quarantined_, &user);
    waiting_.push_back(&user);
  }
  if (user.stalls_ > 0 || was_doubtful) {
    SetStalls(user, 0);
    user.ReviewBy(now);
  }
}

void PooledDci::OnSendCompleted(uint64_t work_request_id) {
  pool.OnCompleted(*this, work_request_id);
}

}  // namespace wharf::verbs
