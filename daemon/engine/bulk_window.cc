#include "daemon/engine/bulk_window.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace wharf::daemon {
namespace {

// A probe lets the path run empty, which costs a round trip or two.
constexpr Duration kMinProbePeriod = std::chrono::milliseconds(250);
constexpr int kRoundTripsPerProbe = 100;

// However late acknowledgements are, the window holds the target delay's worth of 512 Mbit/s.
constexpr uint64_t kFloorBytesPerMicrosecond = 64;
// Windows that share a queue see one delay. Adding the same to each makes them converge.
constexpr double kGrowthBytes = 512;

}  // namespace

uint64_t BulkWindow::Floor() const {
  const auto microseconds = static_cast<uint64_t>(target_ / std::chrono::microseconds(1));
  return std::clamp(microseconds * kFloorBytesPerMicrosecond, kMinBytes, kMaxBytes);
}

void BulkWindow::Aim(Duration target, TimePoint now) {
  const Duration before = std::exchange(target_, target);
  if (target == kNoTarget) {
    bytes_ = kMaxBytes;
    probing_ = false;
    return;
  }
  if (target < before) {
    bytes_ = Floor();
    StartRound(now);
  }
  if (before == kNoTarget) {
    shortest_.fill(Duration::max());
    probe_at_ = now;
  }
  if (!probing_ && now >= probe_at_) {
    probing_ = true;
    StartRound(now);
  }
}

void BulkWindow::StartRound(TimePoint now) {
  round_started_ = now;
  wanted_bytes_ = 0;
  met_target_ = false;
}

void BulkWindow::OnAcknowledged(const Flight& flight, TimePoint now) {
  if (target_ == kNoTarget) {
    return;
  }
  const Duration round_trip = std::max(now - flight.sent_at, Duration(1));
  const bool ends_round = flight.sent_at >= round_started_;
  if (probing_) {
    if (ends_round && flight.in_window == flight.bytes) {
      std::shift_right(shortest_.begin(), shortest_.end(), 1);
      shortest_.front() = round_trip;
      probing_ = false;
      probe_at_ =
          now + std::max(kMinProbePeriod, kRoundTripsPerProbe * std::ranges::min(shortest_));
      StartRound(now);
    }
    return;
  }
  shortest_.front() = std::min(shortest_.front(), round_trip);
  const Duration empty = std::ranges::min(shortest_);
  // On a long path, a target within the jitter would leave it idle.
  const Duration goal = empty + std::max(target_, empty / 2);
  met_target_ |= round_trip <= goal;
  wanted_bytes_ = std::max(wanted_bytes_, static_cast<double>(flight.in_window) *
                                              static_cast<double>(goal.count()) /
                                              static_cast<double>(round_trip.count()));
  if (ends_round) {
    // A sender that left the window unused has shown nothing against it.
    const auto bytes = static_cast<double>(bytes_);
    const double next =
        std::clamp(wanted_bytes_ + kGrowthBytes, met_target_ ? bytes : bytes / 2, bytes * 1.25);
    bytes_ = std::clamp(static_cast<uint64_t>(next), Floor(), kMaxBytes);
    StartRound(now);
  }
}

}  // namespace wharf::daemon
