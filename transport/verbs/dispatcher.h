#ifndef WHARF_TRANSPORT_VERBS_DISPATCHER_H_
#define WHARF_TRANSPORT_VERBS_DISPATCHER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "transport/os/event_loop.h"
#include "transport/os/wakeup.h"
#include "transport/verbs/ah_cache.h"
#include "transport/verbs/counters.h"
#include "transport/verbs/host.h"
#include "transport/verbs/shared_queues.h"

namespace wharf::verbs {

class QpHandler {
 public:
  virtual void OnReceived(std::span<const std::byte> message) = 0;
  virtual void OnSendCompleted(uint64_t work_request_id) = 0;
  virtual void OnCompletionError(const ibv_wc& completion) = 0;
  virtual void OnFailure(absl::Status error) = 0;
  // A peer's request was refused, which ends an RC QP.
  virtual void OnRefusal(absl::Status error) { OnFailure(std::move(error)); }

 protected:
  ~QpHandler() = default;
};

// Has work that no completion announces. It may be woken early, and asks again each time.
class Sleeper {
 public:
  virtual void OnWake() = 0;

 protected:
  ~Sleeper() = default;

 private:
  friend class Dispatcher;

  uint64_t serial_ = 0;
  bool due_ = false;
  std::optional<std::multimap<TimePoint, Sleeper*>::iterator> timer_;
};

// Hands a device's completions, events and timers to those whom they concern. It is in the engine's
// loop while it has any sleeper. A callback may call any method.
class Dispatcher final : Poller {
 public:
  Dispatcher(ibv_context& context, SharedQueues& queues, Host& host, AhCache& ah_cache,
             Counters& counters);

  absl::Status Enter(EventLoop& loop, Sleeper& sleeper);
  void Leave(Sleeper& sleeper);
  // After the completions in hand.
  void WakeSoon(Sleeper& sleeper) {
    if (!std::exchange(sleeper.due_, true)) {
      due_.push_back(&sleeper);
    }
  }
  void WakeBy(Sleeper& sleeper, TimePoint time);
  // Whether the last poll may have left completions behind.
  bool is_behind() const { return behind_; }
  // When Poll() next has work without a completion.
  TimePoint next_deadline() const;

  void Attach(uint32_t qp_number, QpHandler& handler);
  // For a QP that lanes share. The handler lives as long as `owner`, which may end on any thread.
  void Attach(uint32_t qp_number, QpHandler& handler, std::weak_ptr<void> owner);
  // The QP's further completions are dropped.
  void Detach(uint32_t qp_number) { handlers_.erase(qp_number); }

  // Only these are for any thread.
  void Post(std::function<void()> task);
  void WakeAll();
  // Returns what wakes the sleeper from any thread, for as long as it has not left.
  std::function<void()> WakerOf(const Sleeper& sleeper);

 private:
  template <void (Dispatcher::*Method)()>
  struct Forwarder final : Watcher {
    explicit Forwarder(Dispatcher& target) : dispatcher(target) {}
    void OnReady(uint32_t) override { (dispatcher.*Method)(); }
    Dispatcher& dispatcher;
  };

  struct Attachment {
    QpHandler* handler;
    std::optional<std::weak_ptr<void>> owner;
  };

  bool Poll() override;
  bool Arm() override;
  template <typename Call>
  void WithHandler(uint32_t qp_number, Call call);
  void Deliver(const ibv_wc& completion);
  bool WakeSleepers();
  void RunPosted();
  void OnCompletionEvent();
  void OnTimer();
  void OnAsyncEvent();
  void FailAll(const absl::Status& error);
  void Unwatch(EventLoop& loop);

  ibv_context& context_;
  SharedQueues& queues_;
  Host& host_;
  AhCache& ah_cache_;
  Counters& counters_;
  Forwarder<&Dispatcher::OnCompletionEvent> channel_watcher_{*this};
  Forwarder<&Dispatcher::OnAsyncEvent> async_watcher_{*this};
  Forwarder<&Dispatcher::OnTimer> timer_watcher_{*this};
  Forwarder<&Dispatcher::RunPosted> post_watcher_{*this};
  EventLoop* loop_ = nullptr;
  bool behind_ = false;
  absl::flat_hash_map<uint32_t, Attachment> handlers_;

  uint64_t last_serial_ = 0;
  std::map<uint64_t, Sleeper*> sleepers_;
  std::vector<Sleeper*> due_;  // Null for one that has left.
  std::multimap<TimePoint, Sleeper*> timers_;
  Fd timer_;
  TimePoint timer_set_for_ = TimePoint::max();

  Wakeup posted_wakeup_;
  std::mutex posted_mutex_;
  std::vector<std::function<void()>> posted_;
  bool wake_all_ = false;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DISPATCHER_H_
