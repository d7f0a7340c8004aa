#include "tests/simulation/fake_system.h"

#include <poll.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <span>
#include <utility>

namespace wharf::test {
namespace {

// Another thread gets the real system.
thread_local FakeSystem* in_force = nullptr;

int RealPoll(pollfd* fds, nfds_t count, const timespec* timeout) {
  timespec left = timeout != nullptr ? *timeout : timespec();
  return static_cast<int>(
      syscall(SYS_ppoll, fds, count, timeout != nullptr ? &left : nullptr, nullptr, 0));
}

// Every caller treats a timeout as a reason to read the clock.
int Poll(pollfd* fds, nfds_t count, const timespec* timeout) {
  if (in_force == nullptr) {
    return RealPoll(fds, count, timeout);
  }
  const timespec none{};
  const int ready = RealPoll(fds, count, &none);
  if (ready != 0 || (timeout != nullptr && timeout->tv_sec == 0 && timeout->tv_nsec == 0)) {
    return ready;
  }
  in_force->RunOthers();
  return RealPoll(fds, count, &none);
}

}  // namespace

FakeSystem::FakeSystem(uint64_t seed, std::function<void()> run_others)
    : random_(seed), run_others_(std::move(run_others)) {
  in_force = this;
}

FakeSystem::~FakeSystem() { in_force = nullptr; }

// Each reading takes a moment, so that a loop which only watches the clock ends.
TimePoint FakeSystem::ReadClock() { return now_ += Duration(50); }

void FakeSystem::RunOthers() {
  if (!std::exchange(running_others_, true)) {
    run_others_();
    running_others_ = false;
  }
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

int clock_gettime(clockid_t clock, timespec* time) noexcept {
  if (in_force == nullptr || (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE)) {
    return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
  }
  *time = ToTimespec(in_force->ReadClock().time_since_epoch());
  return 0;
}

void arc4random_buf(void* buffer, size_t length) noexcept {
  if (in_force != nullptr) {
    for (std::byte& byte : std::span(static_cast<std::byte*>(buffer), length)) {
      byte = static_cast<std::byte>(in_force->Random());
    }
  } else if (getentropy(buffer, length) != 0) {
    std::abort();
  }
}

int ppoll(pollfd* fds, nfds_t count, const timespec* timeout, const sigset_t* /*mask*/) {
  return Poll(fds, count, timeout);
}

int poll(pollfd* fds, nfds_t count, int milliseconds) {
  const timespec timeout = ToTimespec(std::chrono::milliseconds(milliseconds));
  return Poll(fds, count, milliseconds < 0 ? nullptr : &timeout);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace wharf::test
