#ifndef WHARF_TRANSPORT_OS_SPINNER_H_
#define WHARF_TRANSPORT_OS_SPINNER_H_

#include <sched.h>

#include <chrono>
#include <cstdint>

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

  // Call after each poll that found nothing. Returns false once it has spun for `limit`.
  bool Spin(Duration limit) {
    if (limit <= Duration::zero()) {
      return false;
    }
    if (eager_yields_ == 0 && ++polls_ % kPollsPerYield != 0) {
      Pause();
      return true;
    }
    const TimePoint before = Clock::now();
    if (started_ == TimePoint()) {
      started_ = before;
    } else if (before - started_ >= limit) {
      return false;
    }
    sched_yield();
    last_reading_ = Clock::now();
    if (last_reading_ - before > kLoneYield) {
      eager_yields_ = kEagerYields;
    } else if (eager_yields_ != 0) {
      --eager_yields_;
    }
    return true;
  }

  // The time at the last yield: a clock that costs a spinning caller nothing.
  TimePoint last_reading() const { return last_reading_; }

 private:
  static constexpr uint32_t kPollsPerYield = 128;
  // A yield that takes longer has run another thread.
  static constexpr Duration kLoneYield = std::chrono::nanoseconds(1200);

  // The scheduler often declines a yield though another thread wants the core.
  static constexpr uint32_t kEagerYields = 8;

  uint32_t polls_ = 0;
  uint32_t eager_yields_ = 0;  // While not zero, every poll yields.
  TimePoint started_;
  TimePoint last_reading_;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_SPINNER_H_
