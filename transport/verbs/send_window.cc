#include "transport/verbs/send_window.h"

#include <algorithm>
#include <bit>

namespace wharf::verbs {
namespace {

constexpr uint64_t kMinWindow = 2;
// A datagram is lost once one has arrived that was sent this many later.
constexpr uint64_t kReorderingAllowed = 3;
constexpr Duration kMinTimeout = std::chrono::milliseconds(1);
constexpr Duration kMaxTimeout = std::chrono::milliseconds(200);

uint64_t LowBits(uint64_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

}  // namespace

uint64_t SendWindow::in_flight() const {
  return end_ - begin_ - static_cast<uint64_t>(std::popcount(arrived_ | lost_));
}

std::optional<uint64_t> SendWindow::Next(uint64_t available) const {
  if (full()) {
    return std::nullopt;
  }
  if (lost_ != 0) {
    return begin_ + static_cast<uint64_t>(std::countr_zero(lost_));
  }
  return end_ < std::min(available, begin_ + kSpan) ? std::optional(end_) : std::nullopt;
}

void SendWindow::OnSent(uint64_t number, TimePoint now) {
  sent_[number % kSpan] = {.time = now, .order = ++last_order_, .repeated = number < end_};
  lost_ &= ~(uint64_t{1} << (number - begin_));
  end_ = std::max(end_, number + 1);
  waiting_since_ = std::min(waiting_since_, now);
  if (deadline_ == TimePoint::max()) {
    RestartTimer(now);
  }
}

bool SendWindow::OnAcknowledged(uint64_t next, uint64_t beyond, TimePoint now) {
  if (next < begin_) {
    return true;  // Overtaken.
  }
  if (next > end_ || (beyond & ~LowBits(end_ - next)) != 0) {
    return false;
  }
  const uint64_t passed = next - begin_;
  const uint64_t news = (LowBits(passed) | (passed < kSpan ? beyond << passed : 0)) & ~arrived_;
  if (news == 0 && passed == 0) {
    return true;
  }
  const Transmission* newest = nullptr;
  for (uint64_t left = news; left != 0; left &= left - 1) {
    const Transmission& sent =
        sent_[(begin_ + static_cast<uint64_t>(std::countr_zero(left))) % kSpan];
    newest = newest == nullptr || sent.order > newest->order ? &sent : newest;
    if (window_ < kSpan && (window_ < threshold_ || ++growth_ >= window_)) {
      ++window_;
      growth_ = 0;
    }
  }
  if (newest != nullptr) {
    newest_arrived_ = std::max(newest_arrived_, newest->order);
    if (!newest->repeated) {
      Measure(now - newest->time);
    }
  }
  arrived_ = passed < kSpan ? (arrived_ | news) >> passed : 0;
  lost_ = passed < kSpan ? (lost_ & ~news) >> passed : 0;
  begin_ = next;

  // Only what lies before an arrival can have been overtaken. In a small window few can follow it.
  const uint64_t allowed = std::clamp<uint64_t>(window_ / 2, 1, kReorderingAllowed);
  const uint64_t overtaken = LowBits(static_cast<uint64_t>(std::bit_width(arrived_)));
  for (uint64_t left = reliable_ ? 0 : overtaken & ~arrived_ & ~lost_; left != 0;
       left &= left - 1) {
    const auto bit = static_cast<uint64_t>(std::countr_zero(left));
    if (const uint64_t order = sent_[(begin_ + bit) % kSpan].order;
        order + allowed <= newest_arrived_) {
      lost_ |= uint64_t{1} << bit;
      OnLoss(order);
    }
  }
  waiting_since_ = begin_ == end_ ? TimePoint::max() : now;
  RestartTimer(now);
  return true;
}

void SendWindow::Measure(Duration round_trip) {
  if (round_trip_ == Duration::zero()) {
    round_trip_ = round_trip;
    variation_ = round_trip / 2;
  }
  variation_ += (std::chrono::abs(round_trip - round_trip_) - variation_) / 4;
  round_trip_ += (round_trip - round_trip_) / 8;
  // Not on any acknowledgement: if the timeout is too short, nothing would ever be measured.
  timeouts_ = 0;
}

void SendWindow::OnLoss(uint64_t order) {
  if (order > recovery_order_) {
    recovery_order_ = last_order_;
    window_ = threshold_ = std::max(window_ / 2, kMinWindow);
  }
}

void SendWindow::OnDeadline() {
  lost_ = LowBits(end_ - begin_) & ~arrived_;
  OnLoss(last_order_);
  window_ = kMinWindow;
  timeouts_ = std::min(timeouts_ + 1, 8);
  deadline_ = TimePoint::max();
}

void SendWindow::RestartTimer(TimePoint now) {
  const Duration timeout = (round_trip_ + std::max(4 * variation_, kMinTimeout)) * (1 << timeouts_);
  deadline_ = reliable_ || begin_ == end_ ? TimePoint::max() : now + std::min(timeout, kMaxTimeout);
}

}  // namespace wharf::verbs
