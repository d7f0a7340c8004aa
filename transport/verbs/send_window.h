#ifndef WHARF_TRANSPORT_VERBS_SEND_WINDOW_H_
#define WHARF_TRANSPORT_VERBS_SEND_WINDOW_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>

#include "transport/os/clock.h"

namespace wharf::verbs {

// Decides which datagram a lane sends next: selective repeat under a congestion window that halves
// on loss. Datagrams are numbered from zero.
class SendWindow {
 public:
  // A receiver tells which of this many it has, in one word.
  static constexpr uint64_t kSpan = 64;

  // If the NIC is reliable, nothing is repeated and the window stays open.
  explicit SendWindow(bool reliable) : reliable_(reliable), window_(reliable ? kSpan : 8) {}

  // All before this are acknowledged, and all before end() have been sent.
  uint64_t begin() const { return begin_; }
  uint64_t end() const { return end_; }
  uint64_t in_flight() const;
  bool full() const { return in_flight() >= window_; }

  // A lost one, or else a new one if it is less than `available`.
  std::optional<uint64_t> Next(uint64_t available) const;
  void OnSent(uint64_t number, TimePoint now);
  // The peer has all before `next`, and `next + i` for each bit i of `beyond`. Returns false if it
  // cannot have.
  bool OnAcknowledged(uint64_t next, uint64_t beyond, TimePoint now);

  // When all in flight counts as lost.
  TimePoint deadline() const { return deadline_; }
  void OnDeadline();
  // What is in flight may have gone to the wrong address.
  void OnNewPath(TimePoint now) {
    timeouts_ = 0;
    RestartTimer(now);
  }
  // Since when it has waited for any acknowledgement, or TimePoint::max().
  TimePoint waiting_since() const { return waiting_since_; }

 private:
  struct Transmission {
    TimePoint time;
    uint64_t order = 0;
    bool repeated = false;
  };

  void Measure(Duration round_trip);
  void OnLoss(uint64_t order);
  void RestartTimer(TimePoint now);

  const bool reliable_;
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  // Bit i is for begin_ + i.
  uint64_t arrived_ = 0;
  uint64_t lost_ = 0;
  std::array<Transmission, kSpan> sent_{};
  uint64_t last_order_ = 0;
  uint64_t newest_arrived_ = 0;

  uint64_t window_;
  uint64_t threshold_ = kSpan;  // Of slow start.
  uint64_t growth_ = 0;
  uint64_t recovery_order_ = 0;  // Losses up to here have been answered.

  Duration round_trip_{};
  Duration variation_ = std::chrono::milliseconds(5);
  int timeouts_ = 0;
  TimePoint deadline_ = TimePoint::max();
  TimePoint waiting_since_ = TimePoint::max();
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_SEND_WINDOW_H_
