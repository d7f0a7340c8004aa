#ifndef WHARF_DAEMON_ENGINE_REACTOR_H_
#define WHARF_DAEMON_ENGINE_REACTOR_H_

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "daemon/engine/buffers.h"
#include "daemon/engine/counters.h"
#include "daemon/engine/policy.h"
#include "transport/os/clock.h"
#include "transport/os/event_loop.h"
#include "transport/os/wakeup.h"
#include "transport/shm/duplex.h"

namespace wharf::daemon {

using Task = absl::AnyInvocable<void()>;

// The way into the engine's thread. Other threads may keep it after the engine is gone.
class Mailbox {
 public:
  void Post(Task task);

 private:
  friend class Reactor;

  Wakeup wakeup_;
  std::mutex mutex_;
  std::vector<Task> tasks_;
  bool closed_ = false;
};

// Collects output during a turn of the engine, and hands it over once at the end.
class Flushable : public std::enable_shared_from_this<Flushable> {
 public:
  virtual ~Flushable() = default;

 private:
  friend class Reactor;

  virtual void Flush() = 0;

  bool flush_is_due_ = false;
};

// For a simulation, everything can run on the caller's thread.
enum class Drive : uint8_t { kByThreads, kByCaller };

// What every part of the engine needs of its thread: events, time, policy, and somewhere else to
// block. Time is an input, so that tests can step it.
class Reactor : private Watcher {
 public:
  // Throws Failure.
  explicit Reactor(std::shared_ptr<const Policy> policy, Drive drive = Drive::kByThreads);
  ~Reactor();

  EventLoop& loop() { return loop_; }
  DuplexSet& duplexes() { return duplexes_; }
  Counters& counters() { return counters_; }
  Buffers& buffers() { return buffers_; }
  const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }

  const Policy& policy() const { return *policy_; }
  void set_policy(std::shared_ptr<const Policy> policy) { policy_ = std::move(policy); }

  TimePoint now() const { return now_; }
  void set_now(TimePoint now) { now_ = now; }

  // There is one timer. Whoever wants it asks again in each tick.
  void TickBy(TimePoint deadline) { next_tick_ = std::min(next_tick_, deadline); }
  TimePoint next_tick() const { return next_tick_; }
  bool TakeTick();

  void FlushLater(Flushable& output) {
    if (!std::exchange(output.flush_is_due_, true)) {
      to_flush_.push_back(output.shared_from_this());
    }
  }
  void Flush();

  // Runs and destroys `work` on a thread that may block, then runs `then` here.
  void Offload(Task work, Task then = nullptr);
  // Waits for all offloaded work, and runs all that is posted.
  void Quiesce();

 private:
  void OnReady(uint32_t epoll_events) override;
  bool RunPosted();
  void RunOffloaded(const std::stop_token& stop);

  EventLoop loop_;
  DuplexSet duplexes_{loop_};
  Counters counters_;
  Buffers buffers_;
  std::shared_ptr<const Policy> policy_;
  TimePoint now_ = Clock::now();
  TimePoint next_tick_ = TimePoint::max();
  std::vector<std::shared_ptr<Flushable>> to_flush_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();

  size_t offloads_pending_ = 0;
  std::mutex offload_mutex_;
  std::condition_variable_any offload_added_;
  std::deque<std::pair<Task, Task>> offloads_;
  std::jthread offload_thread_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_REACTOR_H_
