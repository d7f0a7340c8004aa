#ifndef WHARF_TESTS_SUPPORT_PATIENCE_H_
#define WHARF_TESTS_SUPPORT_PATIENCE_H_

#include <chrono>
#include <thread>

#include "transport/os/clock.h"

namespace wharf::test {

// How long a test waits for what must happen. Only a failing test waits this long, so it allows for
// a loaded machine, a sanitizer and an emulator.
inline constexpr Duration kPatience = std::chrono::seconds(30);

// Polls for a state that no event announces. Returns whether it came in time.
template <typename Condition>
[[nodiscard]] bool Eventually(Condition condition, Duration timeout = kPatience) {
  const TimePoint deadline = After(Clock::now(), timeout);
  while (!condition()) {
    if (Clock::now() >= deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_PATIENCE_H_
