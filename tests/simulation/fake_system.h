// Takes the clock, randomness and waiting away from the C library, so that the real engine and the
// real libwharf run on one thread, and do the same each time.
#ifndef WHARF_TESTS_SIMULATION_FAKE_SYSTEM_H_
#define WHARF_TESTS_SIMULATION_FAKE_SYSTEM_H_

#include <cstdint>
#include <functional>
#include <random>

#include "transport/os/clock.h"

namespace wharf::test {

// In force while it lives. There is one at a time, and no other thread.
class FakeSystem {
 public:
  // `run_others` is called in place of sleeping, until what is awaited has happened.
  FakeSystem(uint64_t seed, std::function<void()> run_others);
  FakeSystem(const FakeSystem&) = delete;
  FakeSystem& operator=(const FakeSystem&) = delete;
  ~FakeSystem();

  void Advance(Duration duration) { now_ += duration; }

  // For the C library's functions.
  TimePoint ReadClock();
  uint64_t Random() { return random_(); }
  void RunOthers();

 private:
  TimePoint now_{std::chrono::hours(1)};
  std::mt19937_64 random_;
  std::function<void()> run_others_;
  bool running_others_ = false;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_SIMULATION_FAKE_SYSTEM_H_
