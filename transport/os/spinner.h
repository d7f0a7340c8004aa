#ifndef WHARF_TRANSPORT_OS_SPINNER_H_
#define WHARF_TRANSPORT_OS_SPINNER_H_

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "transport/os/clock.h"
#include "transport/os/cpu.h"

namespace wharf {

// Paces a polling loop. Alone on its core it polls flat out, and reads no clock during a short
// wait. When it shares the core, what it waits for probably needs that core, so it yields.
class Spinner {
 public:
  // There was work: the next wait starts afresh.
  void Reset() {
    polls_ = 0;
    started_ = {};
  }

  // Call after each poll that found nothing. Returns false when it is time to sleep: it has
  // spun for `limit`, or its core is crowded.
  bool Spin(Duration limit) {
    return Spin(limit, [] { return true; });
  }
  // The same, but between yields it returns only once the much cheaper `ready()` holds.
  template <typename Ready>
  bool Spin(Duration limit, Ready ready) {
    if (limit <= Duration::zero()) {
      return false;
    }
    while (eager_yields_ == 0 && ++polls_ % kPollsPerYield != 0) {
      if (polls_ < kQuickPolls) {
        FinishLoads();
      } else {
        Pause();
      }
      if (ready()) {
        return true;
      }
    }
    const TimePoint now = Clock::now();
    if (started_ == TimePoint()) {
      started_ = now;
    }
    if (now - started_ >= limit || now < crowded_until_) {
      return false;
    }
    Yield(now);
    return true;
  }

  // The time at the last yield: a clock that costs a spinning caller nothing.
  TimePoint last_reading() const { return last_reading_; }

 private:
  static constexpr uint32_t kPollsPerYield = 128;
  // About a round trip between two cores, of which a pause would be a fifth.
  static constexpr uint32_t kQuickPolls = 64;
  // After this many, it asks the kernel again whether another thread has had the core.
  static constexpr uint32_t kEagerYields = 16;

  // A yield that takes this long has met a thread that keeps the core for its whole time slice.
  // Only a sleeper can get it back sooner, so the next yield waits many times as long.
  static constexpr Duration kSliceYield = std::chrono::milliseconds(1);
  static constexpr int kCrowdedFactor = 32;
  static constexpr Duration kLongestCrowded = std::chrono::milliseconds(200);

  void Yield(TimePoint now) {
    sched_yield();
    last_reading_ = Clock::now();
    const Duration taken = last_reading_ - now;
    if (taken > kSliceYield) {
      crowded_until_ = last_reading_ + std::min(kCrowdedFactor * taken, kLongestCrowded);
    }
    eager_yields_ = std::max(eager_yields_, 1U) - 1;
    if (eager_yields_ == 0) {
      rusage usage{};
      getrusage(RUSAGE_THREAD, &usage);
      if (std::exchange(switches_, usage.ru_nivcsw) != usage.ru_nivcsw) {
        eager_yields_ = kEagerYields;
      }
    }
  }

  uint32_t polls_ = 0;
  uint32_t eager_yields_ = 0;  // While not zero, every poll yields.
  int64_t switches_ = 0;
  TimePoint started_;
  TimePoint last_reading_;
  TimePoint crowded_until_;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_SPINNER_H_
