#include "transport/verbs/rdma_lane.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/verbs/datagram_lane.h"
#include "transport/verbs/dc_lane.h"
#include "transport/verbs/rc_lane.h"

namespace wharf::verbs {
namespace {

// However short the TTL.
constexpr Duration kMinRefreshPeriod = std::chrono::milliseconds(10);
// After a refresh has failed.
constexpr Duration kMinRefreshPause = std::chrono::milliseconds(500);
constexpr Duration kMaxRefreshPause = std::chrono::seconds(64);
// A lane is busy once it has made a step of activity in this time, and then kept it up for as long.
constexpr Duration kBusyTime = std::chrono::seconds(1);

}  // namespace

absl::StatusOr<std::unique_ptr<RdmaLane>> RdmaLane::Create(LaneSetup setup) {
  switch (setup.transport) {
    case Transport::kRc:
      return CreateRcLane(std::move(setup));
    case Transport::kDc:
      return CreateDcLane(std::move(setup));
    default:
      return CreateDatagramLane(std::move(setup));
  }
}

RdmaLane::RdmaLane(LaneSetup setup) : setup_(std::move(setup)) {}

// An RC QP uses no AH, but freezes the same MAC. Its lease is how it learns that this is stale.
absl::Status RdmaLane::Connect(const QpAddress& remote) {
  remote_ = remote;
  LeaseOrError lease =
      device().ah_cache().Acquire(setup_.path, setup_.marks, setup_.transport == Transport::kSrd);
  if (!lease.ok()) {
    return lease.status();
  }
  lease_ = *std::move(lease);
  return OnConnect();
}

uint32_t RdmaLane::mtu_bytes() const {
  return std::min(setup_.path.local.address.mtu_bytes, setup_.path.remote.mtu_bytes);
}

LaneDescription RdmaLane::Describe() const {
  const Path& path = setup_.path;
  return {.transport = NameOf(setup_.transport),
          .device = absl::StrCat(device().name(), ":", path.local.port),
          .local = absl::StrCat(path.local.address.ToString(), " QP ", local_.qp_number),
          .remote = absl::StrCat(path.remote.ToString(), " QP ", remote_.qp_number),
          .mtu_bytes = mtu_bytes(),
          .dscp = setup_.marks.dscp};
}

absl::Status RdmaLane::Start(EventLoop& loop, LaneReceiver& receiver) {
  if (absl::Status entered = dispatcher().Enter(loop, *this); !entered.ok()) {
    return entered;
  }
  receiver_ = &receiver;
  running_ = true;
  step_began_ = busy_since_ = device().host().now();
  if (const RcClaim& claim = setup_.claim; claim.seat && claim.budget != nullptr) {
    claim.seat->movable = true;
    claim.budget->Enforce();  // The limit may have fallen during the handshake.
  }
  WakeSoon();
  OnStart();
  return absl::OkStatus();
}

void RdmaLane::Stop() {
  running_ = false;
  if (std::exchange(receiver_, nullptr) != nullptr) {
    OnStop();
    dispatcher().Leave(*this);
  }
}

void RdmaLane::Fail(const std::string& what, absl::StatusCode code) {
  if (std::exchange(running_, false)) {
    error_ = absl::Status(code, PathError(setup_.path, what).message());
    WakeSoon();
  }
}

void RdmaLane::FailWithCompletion(ibv_wc_status status) {
  if (status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_RESP_TIMEOUT_ERR) {
    FailUnanswered();
  } else {
    Fail(ibv_wc_status_str(status));
  }
}

void RdmaLane::FailUnanswered() {
  device().ah_cache().ReportTimeout(*address());
  Fail(setup_.path.remote.is_roce()
           ? "no answer: the peer's QP is gone, or the network drops UDP port 4791"
           : "no answer: the peer's QP is gone, or the fabric drops its packets");
}

void RdmaLane::CheckSilence(TimePoint since, TimePoint now) {
  if (now < since + kDoubtAddressAfter) {
    WakeBy(since + kDoubtAddressAfter);
  } else if (std::exchange(doubted_silence_, since) != since) {
    device().ah_cache().ReportTimeout(*address());
    // It gets time to work, even if it is this daemon that has been asleep.
    give_up_at_ = now + kGiveUpAfter - kDoubtAddressAfter;
    WakeBy(give_up_at_);
  } else if (now < give_up_at_) {
    WakeBy(give_up_at_);
  } else {
    FailUnanswered();
  }
}

void RdmaLane::OnWake() {
  const TimePoint now = device().host().now();
  if (running_ && setup_.transport != Transport::kRc) {
    KeepAddressFresh(now);
  }
  if (running_) {
    Attend(now);
  }
  if (!running_ && receiver_ != nullptr) {
    LaneReceiver& receiver = *receiver_;
    Stop();
    receiver.OnLaneError(error_);
  } else if (const char* reason = ReasonToRenew();
             running_ && reason != nullptr && !std::exchange(told_to_renew_, true)) {
    receiver_->OnLaneOutdated(reason);
  }
}

const char* RdmaLane::ReasonToRenew() const {
  const Invalidation invalidation = address()->invalidation();
  const std::shared_ptr<RcSeat>& seat = setup_.claim.seat;
  if (invalidation >= Invalidation::kGid) {
    return "its port has changed";
  }
  if (setup_.transport != Transport::kRc) {
    return seat ? "it is busy, and an RC QP is free" : nullptr;
  }
  if (invalidation != Invalidation::kNone) {
    return "its address may be stale";
  }
  return seat && seat->displaced ? "it gives up its RC QP" : nullptr;
}

// The old handle serves until the new one is ready.
void RdmaLane::KeepAddressFresh(TimePoint now) {
  if (next_lease_.valid()) {
    if (next_lease_.wait_for(Duration::zero()) != std::future_status::ready) {
      return;
    }
    LeaseOrError lease = next_lease_.get();
    if (!lease.ok()) {
      // If the old one is wrong too, the silence will show it.
      refresh_pause_ = std::clamp(2 * refresh_pause_, kMinRefreshPause, kMaxRefreshPause);
      next_refresh_allowed_ = now + refresh_pause_;
      WakeBy(next_refresh_allowed_);
      return;
    }
    refresh_pause_ = {};
    const Invalidation invalidation = address()->invalidation();
    if (invalidation >= Invalidation::kGid) {
      return;
    }
    lease_ = *std::move(lease);
    expiry_revision_.reset();
    if (invalidation != Invalidation::kNone) {
      OnNewAddress();
    }
  }
  const Invalidation invalidation = address()->invalidation();
  if (invalidation >= Invalidation::kGid) {
    return;  // Only a handshake can find the path again.
  }
  // This runs at every wake, and the cache has a lock.
  if (const uint64_t revision = device().ah_cache().policy_revision();
      std::exchange(expiry_revision_, revision) != revision) {
    expiry_ = device().ah_cache().ExpiryOf(*address());
  }
  const TimePoint due =
      std::max(invalidation != Invalidation::kNone ? now : expiry_, next_refresh_allowed_);
  if (now < due) {
    WakeBy(due);
    return;
  }
  next_refresh_allowed_ = now + kMinRefreshPeriod;
  std::promise<LeaseOrError> promise;
  next_lease_ = promise.get_future();
  device().host().Offload([&cache = device().ah_cache(), path = setup_.path, marks = setup_.marks,
                           pinned = setup_.transport == Transport::kSrd,
                           promise = std::move(promise),
                           wake = dispatcher().WakerOf(*this)]() mutable {
    promise.set_value(cache.Acquire(path, marks, pinned));
    wake();
  });
}

void RdmaLane::OnActivityStep() {
  activity_ = 0;
  RcClaim& claim = setup_.claim;
  if (claim.budget == nullptr || !running_) {
    return;
  }
  const TimePoint now = device().host().now();
  const Duration took = now - std::exchange(step_began_, now);
  if (claim.seat) {
    // Keepalives alone make a step about once a minute.
    if (took < RcBudget::kIdleTime) {
      claim.seat->active_at.store(now, std::memory_order_relaxed);
    }
  } else if (took > kBusyTime) {
    busy_since_ = now;
  } else if (now - busy_since_ >= kBusyTime) {
    busy_since_ = now;
    claim.seat = claim.budget->Compete(claim.link, now);
    WakeSoon();
  }
}

}  // namespace wharf::verbs
