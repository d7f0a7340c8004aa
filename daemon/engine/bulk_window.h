#ifndef WHARF_DAEMON_ENGINE_BULK_WINDOW_H_
#define WHARF_DAEMON_ENGINE_BULK_WINDOW_H_

#include <array>
#include <cstdint>

#include "transport/os/clock.h"

namespace wharf::daemon {

// Bytes that a peer will acknowledge as soon as it has them all.
struct Flight {
  uint64_t bytes = 0;
  TimePoint sent_at;
  uint64_t in_window = 0;  // All that was in flight once it was sent.
};

// How much may be in flight to one peer at one priority. It is what the path delivers in an empty
// round trip and a target delay, so the queue at the narrowest point holds that delay's worth.
class BulkWindow {
 public:
  static constexpr uint64_t kMinBytes = uint64_t{8} << 10;
  // 400 Gbit/s over a round trip of 80 us.
  static constexpr uint64_t kMaxBytes = uint64_t{4} << 20;
  static constexpr Duration kNoTarget = Duration::max();

  // Zero while it measures the empty round trip. Something may always go if nothing is in flight.
  uint64_t bytes() const { return probing_ ? 0 : bytes_; }

  // Call before bytes(). Without a target the window is fully open.
  void Aim(Duration target, TimePoint now);
  void OnAcknowledged(const Flight& flight, TimePoint now);

 private:
  uint64_t Floor() const;
  void StartRound(TimePoint now);

  Duration target_ = kNoTarget;
  uint64_t bytes_ = kMaxBytes;

  // The shortest round trip since each of the last probes. Forgetting older ones lets the window
  // get used to a longer route, or to a queue that others keep full.
  std::array<Duration, 4> shortest_{};
  bool probing_ = false;
  TimePoint probe_at_;

  TimePoint round_started_;
  double wanted_bytes_ = 0;  // The most that a flight of this round has argued for.
  bool met_target_ = false;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_BULK_WINDOW_H_
