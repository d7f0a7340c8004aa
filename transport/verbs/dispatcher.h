#ifndef WHARF_TRANSPORT_VERBS_DISPATCHER_H_
#define WHARF_TRANSPORT_VERBS_DISPATCHER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "transport/os/event_loop.h"
#include "transport/verbs/counters.h"
#include "transport/verbs/shared_queues.h"

namespace wharf::verbs {

class QpHandler {
 public:
  virtual void OnReceived(std::span<const std::byte> message) = 0;
  virtual void OnSendCompleted(uint64_t work_request_id) = 0;
  virtual void OnCompletionError(ibv_wc_status status) = 0;
  virtual void OnFailure(absl::Status error) = 0;

 protected:
  ~QpHandler() = default;
};

// Hands a device's completions and events to the QPs that they concern. It is in the engine's loop
// while any QP is attached, and no other thread uses it. A handler may call any method.
class Dispatcher final : Poller {
 public:
  Dispatcher(ibv_context& context, SharedQueues& queues, Counters& counters)
      : context_(context), queues_(queues), counters_(counters) {}

  absl::Status Attach(EventLoop& loop, uint32_t qp_number, QpHandler& handler);
  // The QP's further completions are dropped.
  void Detach(uint32_t qp_number);
  // Calls OnFailure() from the loop, if the QP is attached.
  void FailLater(uint32_t qp_number, const absl::Status& error);

 private:
  template <void (Dispatcher::*Method)()>
  struct Forwarder final : Watcher {
    explicit Forwarder(Dispatcher& target) : dispatcher(target) {}
    void OnReady(uint32_t) override { (dispatcher.*Method)(); }
    Dispatcher& dispatcher;
  };

  bool Poll() override;
  bool Arm() override;
  void Deliver(const ibv_wc& completion);
  void OnWakeUp();
  void OnAsyncEvent();
  void FailAll(const absl::Status& error);
  void Unwatch(EventLoop& loop);

  ibv_context& context_;
  SharedQueues& queues_;
  Counters& counters_;
  Forwarder<&Dispatcher::OnWakeUp> channel_watcher_{*this};
  Forwarder<&Dispatcher::OnAsyncEvent> async_watcher_{*this};
  EventLoop* loop_ = nullptr;
  absl::flat_hash_map<uint32_t, QpHandler*> handlers_;
  std::map<uint32_t, absl::Status> failures_;  // Of attached QPs.
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DISPATCHER_H_
