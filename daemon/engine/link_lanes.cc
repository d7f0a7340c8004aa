// The link's life: taking and losing lanes, keepalives, and giving up on the peer.
#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "daemon/engine/link.h"
#include "spdlog/spdlog.h"

namespace wharf::daemon {
namespace {

// The first pause lets a lane arrive that the peer is already dialling.
constexpr Duration kMinBackoff = std::chrono::milliseconds(10);
constexpr Duration kMaxBackoff = std::chrono::milliseconds(500);
constexpr Duration kMaxKeepalivePeriod = std::chrono::seconds(1);

}  // namespace

void Link::Attach(EstablishedLane established) {
  if (std::tie(established.epoch, established.secret) <= std::tie(epoch_, secret_)) {
    reactor_.Offload([loser = std::move(established.lane)] {});
    return;
  }
  RetireLane();
  lane_ = std::move(established.lane);
  epoch_ = established.epoch;
  secret_ = established.secret;
  peer_dscp_ = established.peer_dscp;
  description_ = lane_->Describe();
  const LaneTraits before = std::exchange(traits_, lane_->traits());
  if (!nic_reads() && bulk_.has_gpu_chunks()) {
    Fail(WHARF_ERR_UNREACHABLE,
         "the path to " + Name() + " lost RDMA reads during a GPU's transfer");
    return;
  }
  if (before.pulls != traits_.pulls) {
    host_.OnLaneChanged(*this);
  }
  if (const absl::Status started = lane_->Start(reactor_.loop(), *this); !started.ok()) {
    OnLaneError(started);
    return;
  }
  peer_refuses_ = false;
  wants_lane_ = false;
  // Until the greeting is answered this waits unsent, and runs the peer timeout.
  Send(MakeRecord(0, wire::Keepalive{}));
  if (loops_back_) {
    return;
  }
  ++reactor_.counters().lanes_started;
  spdlog::info("{} lane to {}, DSCP {}", transport(), Name(), description_.dscp);
  // The policy may have changed during the handshake.
  const auto& classes = reactor_.policy().classes;
  if (const auto it = classes.find(traffic_class_);
      remarked_ || (it != classes.end() && it->second.dscp != description_.dscp)) {
    Renew();
  }
}

void Link::RetireLane() {
  if (!lane_) {
    return;
  }
  lane_->Stop();
  greeting_sent_ = greeted_ = round_trip_done_ = false;
  ++lanes_retiring_;
  // The lane may be on the stack, so it leaves the engine from the mailbox. Holding the link keeps
  // every chunk pinned until the NIC has let go.
  reactor_.mailbox()->Post([this, self = shared_from_this(), lane = std::move(lane_)]() mutable {
    reactor_.Offload([doomed = std::move(lane)] {},
                     [this, self = std::move(self)] {
                       --lanes_retiring_;
                       FlushSoon();
                     });
  });
}

void Link::OnLaneError(absl::Status error) {
  if (is_probe()) {
    Fail(WHARF_ERR_UNREACHABLE, std::string(error.message()));
    return;
  }
  ++reactor_.counters().lane_errors;
  if (absl::IsDataLoss(error)) {
    Fail(WHARF_ERR_PROTOCOL, absl::StrCat(Name(), " sent a corrupt frame: ", error.message()));
  } else {
    LoseLane(std::string(error.message()));
  }
}

void Link::OnLaneOutdated(const char* reason) {
  spdlog::info("replacing the {} lane to {}: {}", transport(), Name(), reason);
  // If the peer is gone, this ends the dialling.
  Send(MakeRecord(0, wire::Keepalive{}));
  Renew();
}

void Link::LoseLane(const std::string& cause) {
  spdlog::info("lost the {} lane to {}: {}", transport(), Name(), cause);
  last_error_ = round_trip_done_ ? cause
                                 : absl::StrCat("the handshake works, but the ", transport(),
                                                " lane from ", description_.local, " to ",
                                                description_.remote, " does not: ", cause);
  RetireLane();
  Send(MakeRecord(0, wire::Keepalive{}));
  Renew();
}

void Link::Remark() {
  remarked_ = true;
  Renew();
}

void Link::Renew() {
  wants_lane_ = true;
  backoff_ = std::clamp(2 * backoff_, kMinBackoff, kMaxBackoff);
  // Jitter, so that the two ends do not keep dialling at the same moment.
  redial_at_ = reactor_.now() + backoff_ + backoff_ * static_cast<int>(RandomId() % 64) / 128;
  reactor_.TickBy(redial_at_);
}

void Link::DialFinished(const DialResult& result) {
  dialling_ = false;
  if (result.status != WHARF_OK && wants_lane_) {
    peer_refuses_ = result.refused;
    last_error_ = result.error;
  }
  if (wants_lane_ && !failed_) {
    Renew();
  }
}

void Link::Tick() {
  const TimePoint now = reactor_.now();
  const Duration timeout = loops_back_ ? Duration::max() : reactor_.policy().peer_timeout;
  if (waiting_since_ != TimePoint::max()) {
    if (now - waiting_since_ >= timeout) {
      TimeOut();
      return;
    }
    reactor_.TickBy(After(waiting_since_, timeout));
  }
  if (received_ != received_as_told_) {
    must_acknowledge_ = true;
    FlushSoon();
  }
  if (wants_lane_ && !dialling_) {
    if (now >= redial_at_) {
      dialling_ = true;
      remarked_ = false;
      host_.Redial(*this);
    } else {
      reactor_.TickBy(redial_at_);
    }
  }
  if ((!channels.empty() || is_probe()) && !loops_back_) {
    const Duration period = std::min(timeout / 8, kMaxKeepalivePeriod);
    if (unacknowledged_.empty() && now - last_acknowledgement_ >= period / 2) {
      unacknowledged_.ShrinkIfEmpty();
      Send(MakeRecord(0, wire::Keepalive{}));
    }
    reactor_.TickBy(now + period);
  }
}

void Link::TimeOut() {
  if (peer_refuses_) {
    Fail(WHARF_ERR_PEER_DAEMON_LOST, "the daemon of " + Name() + " is gone: " + last_error_);
    return;
  }
  std::string cause =
      absl::StrCat(Name(), " has not answered for ",
                   absl::FormatDuration(absl::FromChrono(reactor_.policy().peer_timeout)));
  if (lane_ && !round_trip_done_) {
    absl::StrAppend(&cause, ": the handshake works, but nothing comes back on the ", transport(),
                    " lane from ", description_.local, " to ", description_.remote);
  } else if (!lane_) {
    absl::StrAppend(&cause, ": ", last_error_);
  }
  Fail(WHARF_ERR_PEER_TIMEOUT, cause);
}

void Link::Fail(wharf_status_t status, const std::string& cause) {
  if (!std::exchange(failed_, true)) {
    FlushSoon();  // Keeps this alive until the turn ends.
    RetireLane();
    host_.OnLinkFailed(*this, status, cause);
  }
}

std::string Link::Name() const {
  return absl::StrCat("node ", peer_.address, " (class ", traffic_class_,
                      description_.device.empty() ? "" : ", device ", description_.device,
                      description_.local.empty() ? "" : ", from " + description_.local + " to ",
                      description_.remote, ")");
}

LinkReport Link::GetReport() const {
  return {
      .peer = peer_,
      .traffic_class = traffic_class_,
      .up = round_trip_done_,
      .lane = lane_ ? std::optional(description_) : std::nullopt,
      .epoch = epoch_,
      .peer_dscp = peer_dscp_,
      .channels = channels.size(),
      .bytes_sent = sent_ + bulk_.bytes_sent(),
      .bytes_received = received_ + bulk_.bytes_received(),
      .unacknowledged_bytes = unacknowledged_.size(),
      .last_error = round_trip_done_ ? "" : last_error_,
  };
}

}  // namespace wharf::daemon
