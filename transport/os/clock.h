#ifndef WHARF_TRANSPORT_OS_CLOCK_H_
#define WHARF_TRANSPORT_OS_CLOCK_H_

#include <chrono>
#include <ctime>

namespace wharf {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;
using TimePoint = Clock::time_point;

// Moves once per kernel tick, and costs a quarter of Clock::now().
inline TimePoint CoarseNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return TimePoint(std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec));
}

inline timespec ToTimespec(Duration duration) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(duration);
  return {.tv_sec = seconds.count(), .tv_nsec = (duration - seconds).count()};
}

// Adds without overflow, so that Duration::max() means never.
inline TimePoint After(TimePoint start, Duration duration) {
  return duration >= TimePoint::max() - start ? TimePoint::max() : start + duration;
}

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_CLOCK_H_
