// Making DCIs on demand, and destroying those that have failed, stalled or become surplus.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "transport/verbs/dci_pool.h"

namespace wharf::verbs {
namespace {

constexpr uint8_t kMaxLogStreams = 8;
constexpr int kMaxDoublings = 4;
constexpr Duration kPauseAfterRefusal = std::chrono::seconds(10);

}  // namespace

DciPool::DciPool(Device& device, const ibv_qp_attr& attributes)
    : device_(device),
      attributes_(attributes),
      log_streams_(std::min(device.log_dci_streams(), kMaxLogStreams)) {}

DciPool::~DciPool() {
  device_.counters().dcis_live -= dcis_.size();
  for (const std::list<PooledDci>* list : {&dcis_, &closing_}) {
    for (const PooledDci& dci : *list) {
      dci.dci->Close();
    }
  }
}

void DciPool::Grow(Role role) {
  if (growing_[role].valid() ||
      (role == PooledDci::kPooled && pooled_ > 0 && device_.host().now() < no_growth_until_)) {
    return;
  }
  std::promise<absl::StatusOr<std::shared_ptr<Dci>>> promise;
  growing_[role] = promise.get_future();
  const uint8_t log_streams = role == PooledDci::kStreamed ? log_streams_ : 0;
  device_.host().Offload([this, role, log_streams, &device = device_, attributes = attributes_,
                          owner = owner_, promise = std::move(promise)]() mutable {
    promise.set_value(Dci::Create(device, attributes, log_streams));
    device.dispatcher().Post([this, role, owner] {
      if (const std::shared_ptr<void> alive = owner.lock()) {
        OnGrown(role);
      }
    });
  });
}

void DciPool::OnGrown(Role role) {
  absl::StatusOr<std::shared_ptr<Dci>> created = growing_[role].get();
  if (created.ok()) {
    PooledDci& dci = dcis_.emplace_back(*this, role, *std::move(created));
    pooled_ += role == PooledDci::kPooled ? 1 : 0;
    device_.counters().dcis_created.Add();
    ++device_.counters().dcis_live;
    device_.dispatcher().Attach(dci.dci->qp_number(), dci, owner_);
  } else if (role == PooledDci::kStreamed) {
    spdlog::warn("dci.policy acts as \"dcs_quota\" without a DCI that has streams: {}",
                 std::string(created.status().message()));
    log_streams_ = 0;
  } else if (role == PooledDci::kPooled && pooled_ > 0) {
    spdlog::warn("a pool stays at {} DCIs: {}", pooled_, std::string(created.status().message()));
    no_growth_until_ = device_.host().now() + kPauseAfterRefusal;
  } else {
    for (DciUser* user : std::exchange(role == PooledDci::kPooled ? waiting_ : quarantined_, {})) {
      user->waiting_ = false;
      user->OnNoDci(created.status());
    }
  }
  ServeWaiting();
}

void DciPool::Shrink() {
  const DciSharing sharing = policy().sharing;
  for (auto next = dcis_.begin(); next != dcis_.end();) {
    PooledDci& dci = *next++;
    const bool needed = dci.role == PooledDci::kPooled ? pooled_ <= pool_limit()
                        : dci.role == PooledDci::kQuarantine
                            ? stalled_users_ > 0
                            : sharing == DciSharing::kDcsHybrid || sharing == DciSharing::kHwDcs;
    if (!needed && dci.users.empty()) {
      TakeBack(dci);
    }
  }
}

void DciPool::TakeBack(PooledDci& dci) {
  device_.dispatcher().Detach(dci.dci->qp_number());
  const auto entry = std::ranges::find(dcis_, &dci, [](const PooledDci& each) { return &each; });
  closing_.splice(closing_.end(), dcis_, entry);
  --device_.counters().dcis_live;
  pooled_ -= dci.role == PooledDci::kPooled ? 1 : 0;
  device_.counters().dcis_taken_back.Add(dci.users.empty() ? 0 : 1);
  for (DciUser* user : dci.users) {
    user->held_ = nullptr;
    user->closing_ = &dci;
    user->blocked_ = false;
    user->in_flight_ = 0;
    user->OnTakenBack();
  }
  const auto on_closed = [this, entry, owner = owner_] {
    if (const std::shared_ptr<void> alive = owner.lock()) {
      const std::vector<DciUser*> users = std::move(entry->users);
      closing_.erase(entry);
      for (DciUser* user : users) {
        user->closing_ = nullptr;
        Enqueue(*user);
      }
      ServeWaiting();
    }
  };
  device_.host().Offload([&device = device_, doomed = dci.dci, on_closed] {
    doomed->Close();
    device.dispatcher().Post(on_closed);
  });
}

void DciPool::SetStalls(DciUser& user, int stalls) {
  if (stalls > 0 && user.stalls_ == 0) {
    // A peer that was above doubt begins a new wave.
    if (!IsDoubtful(user)) {
      stalled_since_ = std::max(stalled_since_, user.progress_at_ + Duration(1));
    }
    ++stalled_users_;
  } else if (stalls == 0 && user.stalls_ > 0) {
    --stalled_users_;
  }
  user.stalls_ = stalls;
}

// Even with nobody waiting, silent peers may have only half of the pool.
bool DciPool::IsWanted(const PooledDci& dci) const {
  if (dci.role == PooledDci::kQuarantine) {
    return !quarantined_.empty();
  }
  const auto taken = std::ranges::count_if(dcis_, [](const PooledDci& each) {
    return each.role == PooledDci::kPooled && !each.users.empty();
  });
  return dci.users.size() > 1 || !waiting_.empty() || 2 * taken > policy().pool_size + 1;
}

void DciPool::Review(DciUser& user, TimePoint now) {
  Shrink();
  ServeWaiting();
  if (user.in_flight_ == 0 && !user.blocked_) {
    return;
  }
  PooledDci& held = *user.held_;
  const auto has_stalled = [&](const DciUser& each) {
    // Without streams, all but the first in the queue merely wait.
    const TimePoint since = held.role == PooledDci::kStreamed
                                ? each.progress_at_
                                : std::max(each.progress_at_, held.progress_at);
    return each.in_flight_ > 0 &&
           (held.role == PooledDci::kStreamed || &each == held.dci->oldest_user()) &&
           now - since >= kStallTime * (1 << std::min(each.stalls_, kMaxDoublings));
  };
  // If it is the engine that has paused, the progress may still be in the CQ.
  if (device_.dispatcher().is_behind() || !has_stalled(user) || !IsWanted(held)) {
    user.ReviewBy(now + kStallTime / 4);
    return;
  }
  for (DciUser* each : held.users) {
    if (has_stalled(*each)) {
      SetStalls(*each, each->stalls_ + 1);
    }
  }
  TakeBack(held);
  ServeWaiting();
}

void DciPool::Redirect(DciUser& user) {
  if (user.in_flight_ > 0) {
    TakeBack(*user.held_);
  }
}

std::shared_ptr<Dci> DciPool::Leave(DciUser& user) {
  Redirect(user);
  std::erase(waiting_, &user);
  std::erase(quarantined_, &user);
  SetStalls(user, 0);
  if (user.held_ != nullptr) {
    Release(user);
  }
  std::shared_ptr<Dci> to_close;
  if (PooledDci* closing = std::exchange(user.closing_, nullptr)) {
    std::erase(closing->users, &user);
    to_close = closing->dci;
  }
  Shrink();
  ServeWaiting();
  return to_close;
}

// Only the first error is a lane's own. The rest of the queue is flushed with it.
void PooledDci::OnCompletionError(const ibv_wc& completion) {
  if (completion.status != IBV_WC_WR_FLUSH_ERR) {
    dci->UserOf(completion.wr_id)->OnCompletionError(completion.status);
  }
  pool.TakeBack(*this);
}

void PooledDci::OnFailure(absl::Status /*error*/) { pool.TakeBack(*this); }

}  // namespace wharf::verbs
