#ifndef WHARF_TRANSPORT_OS_EVENT_LOOP_H_
#define WHARF_TRANSPORT_OS_EVENT_LOOP_H_

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <vector>

#include "transport/os/clock.h"
#include "transport/os/fd.h"

namespace wharf {

// Told when a descriptor is ready.
class Watcher {
 public:
  virtual void OnReady(uint32_t epoll_events) = 0;

 protected:
  ~Watcher() = default;
};

// A source of work that can be checked without a system call, such as a completion queue.
class Poller {
 public:
  // Does a bounded batch. Returns whether there was any work.
  virtual bool Poll() = 0;
  // Makes new work wake a watched descriptor. Returns false if there is work already.
  virtual bool Arm() = 0;

 protected:
  ~Poller() = default;
};

// One thread's descriptors (level-triggered) and pollers. A callback may add or remove any of them.
class EventLoop {
 public:
  EventLoop();

  explicit operator bool() const { return static_cast<bool>(epoll_); }
  int fd() const { return epoll_.get(); }

  // Starts watching, or changes the events. Each watcher has one descriptor.
  [[nodiscard]] bool Watch(int fd, uint32_t epoll_events, Watcher& watcher);
  void Unwatch(int fd, Watcher& watcher);

  void Add(Poller& poller);
  void Remove(Poller& poller);

  // Runs each poller once. Returns whether any had work.
  bool Poll();
  // Returns whether it is safe to sleep.
  bool Arm();
  // Waits for descriptors and runs their watchers. Returns whether any was ready.
  bool Dispatch(Duration timeout = Duration::zero());

 private:
  Fd epoll_;
  std::vector<Poller*> pollers_;
  std::array<epoll_event, 64> ready_{};
  size_t ready_count_ = 0;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_EVENT_LOOP_H_
