#include "transport/os/event_loop.h"

#include <algorithm>
#include <span>

#include "transport/os/wakeup.h"

namespace wharf {

EventLoop::EventLoop() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {}

bool EventLoop::Watch(int fd, uint32_t epoll_events, Watcher& watcher) {
  epoll_event event{.events = epoll_events, .data = {.ptr = &watcher}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0 ||
         (errno == EEXIST && epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event) == 0);
}

void EventLoop::Unwatch(int fd, Watcher& watcher) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  for (epoll_event& event : std::span(ready_).first(ready_count_)) {
    if (event.data.ptr == &watcher) {
      event.data.ptr = nullptr;
    }
  }
}

void EventLoop::Add(Poller& poller) { pollers_.push_back(&poller); }

void EventLoop::Remove(Poller& poller) { std::erase(pollers_, &poller); }

bool EventLoop::Poll() {
  bool worked = false;
  // NOLINTNEXTLINE(modernize-loop-convert): a poller may change the list.
  for (size_t i = 0; i < pollers_.size(); ++i) {
    worked |= pollers_[i]->Poll();
  }
  return worked;
}

bool EventLoop::Arm() {
  // NOLINTNEXTLINE(modernize-loop-convert): a poller may change the list.
  for (size_t i = 0; i < pollers_.size(); ++i) {
    if (!pollers_[i]->Arm()) {
      return false;
    }
  }
  return true;
}

bool EventLoop::Dispatch(Duration timeout) {
  // epoll_wait() counts in milliseconds, and Valgrind lacks epoll_pwait2().
  if (timeout != Duration::zero() && timeout != Duration::max()) {
    Await(epoll_.get(), POLLIN, After(Clock::now(), timeout));
  }
  const int count = epoll_wait(epoll_.get(), ready_.data(), static_cast<int>(ready_.size()),
                               timeout == Duration::max() ? -1 : 0);
  ready_count_ = static_cast<size_t>(std::max(count, 0));
  for (const epoll_event& event : std::span(ready_).first(ready_count_)) {
    if (event.data.ptr != nullptr) {
      static_cast<Watcher*>(event.data.ptr)->OnReady(event.events);
    }
  }
  ready_count_ = 0;
  return count > 0;
}

}  // namespace wharf
