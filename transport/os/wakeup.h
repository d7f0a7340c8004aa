#ifndef WHARF_TRANSPORT_OS_WAKEUP_H_
#define WHARF_TRANSPORT_OS_WAKEUP_H_

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <algorithm>
#include <chrono>
#include <span>

#include "transport/os/clock.h"
#include "transport/os/fd.h"

namespace wharf {

// A descriptor that any thread, or a signal handler, can make readable.
class Wakeup {
 public:
  explicit operator bool() const { return static_cast<bool>(fd_); }
  int fd() const { return fd_.get(); }

  void Signal() const { eventfd_write(fd_.get(), 1); }
  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd_.get(), &count);
  }

 private:
  Fd fd_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

// Turns readable when the process has exited.
inline Fd WatchProcess(pid_t pid) { return Fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

// Waits, through signals, for one of the events or a hang-up. Returns false at the deadline.
inline bool AwaitAny(std::span<pollfd> fds, TimePoint deadline) {
  for (;;) {
    const timespec left = ToTimespec(std::max(deadline - Clock::now(), Duration::zero()));
    if (ppoll(fds.data(), fds.size(), deadline == TimePoint::max() ? nullptr : &left, nullptr) >
        0) {
      return true;
    }
    if (Clock::now() >= deadline) {
      return false;
    }
  }
}

inline bool Await(int fd, short events, TimePoint deadline) {
  pollfd one{.fd = fd, .events = events, .revents = 0};
  return AwaitAny({&one, 1}, deadline);
}

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_WAKEUP_H_
