#include "transport/verbs/dispatcher.h"

#include <spdlog/spdlog.h>

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wharf::verbs {
namespace {

constexpr size_t kMaxBatch = 32;

}  // namespace

absl::Status Dispatcher::Attach(EventLoop& loop, uint32_t qp_number, QpHandler& handler) {
  if (handlers_.empty()) {
    if (!loop.Watch(queues_.channel_fd(), EPOLLIN, channel_watcher_) ||
        !loop.Watch(context_.async_fd, EPOLLIN, async_watcher_)) {
      const int cause = errno;
      Unwatch(loop);
      return absl::ErrnoToStatus(cause, absl::StrCat("cannot watch ", context_.device->name));
    }
    loop.Add(*this);
    loop_ = &loop;
  }
  handlers_[qp_number] = &handler;
  queues_.Claim(qp_number);
  return absl::OkStatus();
}

void Dispatcher::Detach(uint32_t qp_number) {
  failures_.erase(qp_number);
  if (handlers_.erase(qp_number) > 0 && handlers_.empty()) {
    loop_->Remove(*this);
    Unwatch(*loop_);
  }
}

void Dispatcher::Unwatch(EventLoop& loop) {
  loop.Unwatch(queues_.channel_fd(), channel_watcher_);
  loop.Unwatch(context_.async_fd, async_watcher_);
}

void Dispatcher::FailLater(uint32_t qp_number, const absl::Status& error) {
  if (handlers_.contains(qp_number)) {
    failures_.try_emplace(qp_number, error);
  }
}

void Dispatcher::FailAll(const absl::Status& error) {
  for (const auto& [qp_number, handler] : handlers_) {
    FailLater(qp_number, error);
  }
}

bool Dispatcher::Poll() {
  std::array<ibv_wc, kMaxBatch> storage;
  const std::span<const ibv_wc> batch = queues_.Take(storage);
  if (!batch.empty()) {
    for (const ibv_wc& completion : batch) {
      Deliver(completion);
    }
    queues_.Release(batch);
  }
  if (failures_.empty()) {
    return !batch.empty();
  }
  auto failure = failures_.extract(failures_.begin());
  handlers_.at(failure.key())->OnFailure(std::move(failure.mapped()));
  return true;
}

void Dispatcher::Deliver(const ibv_wc& completion) {
  const auto found = handlers_.find(completion.qp_num);
  if (found == handlers_.end()) {
    return;
  }
  QpHandler& handler = *found->second;
  if (completion.status != IBV_WC_SUCCESS) {
    handler.OnCompletionError(completion.status);
  } else if (ReceivePool::IsReceive(completion)) {
    counters_.receives.Add();
    handler.OnReceived(queues_.Message(completion));
  } else {
    handler.OnSendCompleted(completion.wr_id);
  }
}

bool Dispatcher::Arm() { return failures_.empty() && queues_.Arm(); }

void Dispatcher::OnWakeUp() {
  queues_.AcknowledgeWakeUp();
  Poll();
}

void Dispatcher::OnAsyncEvent() {
  const char* device = context_.device->name;
  ibv_async_event event{};
  if (ibv_get_async_event(&context_, &event) != 0) {
    if (errno != EAGAIN) {
      FailAll(absl::UnavailableError(absl::StrCat(device, " is gone")));
    }
    return;
  }
  counters_.async_events.Add();
  const auto error = [&] {
    return absl::UnavailableError(
        absl::StrCat(device, " reports: ", ibv_event_type_str(event.event_type)));
  };
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      FailLater(event.element.qp->qp_num, error());
      break;
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
      FailAll(error());
      break;
    // A QP survives a short outage, and finds out about a long one by itself.
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
      spdlog::info("{}:{} reports: {}", device, event.element.port_num,
                   ibv_event_type_str(event.event_type));
      break;
    default:
      break;
  }
  ibv_ack_async_event(&event);
}

}  // namespace wharf::verbs
