#include "transport/verbs/dispatcher.h"

#include <spdlog/spdlog.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wharf::verbs {
namespace {

constexpr size_t kMaxBatch = 32;

Invalidation InvalidationOf(ibv_event_type event) {
  if (event == IBV_EVENT_GID_CHANGE) {
    return Invalidation::kGid;
  }
  return event == IBV_EVENT_LID_CHANGE ? Invalidation::kLid : Invalidation::kPort;
}

}  // namespace

Dispatcher::Dispatcher(ibv_context& context, SharedQueues& queues, Host& host, AhCache& ah_cache,
                       Counters& counters)
    : context_(context),
      queues_(queues),
      host_(host),
      ah_cache_(ah_cache),
      counters_(counters),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {}

absl::Status Dispatcher::Enter(EventLoop& loop, Sleeper& sleeper) {
  if (sleepers_.empty()) {
    if (!loop.Watch(queues_.channel_fd(), EPOLLIN, channel_watcher_) ||
        !loop.Watch(context_.async_fd, EPOLLIN, async_watcher_) ||
        !loop.Watch(timer_.get(), EPOLLIN, timer_watcher_) ||
        !loop.Watch(posted_wakeup_.fd(), EPOLLIN, post_watcher_)) {
      const int cause = errno;
      Unwatch(loop);
      return absl::ErrnoToStatus(cause, absl::StrCat("cannot watch ", context_.device->name));
    }
    loop.Add(*this);
    loop_ = &loop;
  }
  sleeper.serial_ = ++last_serial_;
  sleepers_[sleeper.serial_] = &sleeper;
  return absl::OkStatus();
}

void Dispatcher::Leave(Sleeper& sleeper) {
  std::ranges::replace(due_, &sleeper, nullptr);
  if (sleeper.timer_) {
    timers_.erase(*std::exchange(sleeper.timer_, std::nullopt));
  }
  sleepers_.erase(sleeper.serial_);
  if (sleepers_.empty()) {
    loop_->Remove(*this);
    Unwatch(*loop_);
  }
}

void Dispatcher::Unwatch(EventLoop& loop) {
  loop.Unwatch(queues_.channel_fd(), channel_watcher_);
  loop.Unwatch(context_.async_fd, async_watcher_);
  loop.Unwatch(timer_.get(), timer_watcher_);
  loop.Unwatch(posted_wakeup_.fd(), post_watcher_);
}

void Dispatcher::WakeBy(Sleeper& sleeper, TimePoint time) {
  if (time >= (sleeper.timer_ ? (*sleeper.timer_)->first : TimePoint::max())) {
    return;
  }
  if (sleeper.timer_) {
    timers_.erase(*sleeper.timer_);
  }
  sleeper.timer_ = timers_.emplace(time, &sleeper);
}

TimePoint Dispatcher::next_deadline() const {
  return timers_.empty() ? TimePoint::max() : timers_.begin()->first;
}

void Dispatcher::Attach(uint32_t qp_number, QpHandler& handler) {
  handlers_[qp_number] = {&handler, std::nullopt};
  queues_.Claim(qp_number);
}

void Dispatcher::Attach(uint32_t qp_number, QpHandler& handler, std::weak_ptr<void> owner) {
  absl::erase_if(handlers_, [](const auto& entry) {
    return entry.second.owner && entry.second.owner->expired();
  });
  handlers_[qp_number] = {&handler, std::move(owner)};
  queues_.Claim(qp_number);
}

template <typename Call>
void Dispatcher::WithHandler(uint32_t qp_number, Call call) {
  const auto found = handlers_.find(qp_number);
  if (found == handlers_.end()) {
    return;
  }
  const auto& owner = found->second.owner;
  const std::shared_ptr<void> alive = owner ? owner->lock() : nullptr;
  if (!owner || alive) {
    call(*found->second.handler);
  }
}

void Dispatcher::FailAll(const absl::Status& error) {
  std::vector<uint32_t> numbers;
  numbers.reserve(handlers_.size());
  for (const auto& [number, attachment] : handlers_) {
    numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  for (const uint32_t number : numbers) {
    WithHandler(number, [&](QpHandler& handler) { handler.OnFailure(error); });
  }
}

bool Dispatcher::Poll() {
  std::array<ibv_wc, kMaxBatch> storage;
  const std::span<const ibv_wc> batch = queues_.Take(storage);
  behind_ = batch.size() == kMaxBatch;
  if (!batch.empty()) {
    for (const ibv_wc& completion : batch) {
      Deliver(completion);
    }
    queues_.Release(batch);
  }
  return (!(due_.empty() && timers_.empty()) && WakeSleepers()) || !batch.empty();
}

void Dispatcher::Deliver(const ibv_wc& completion) {
  WithHandler(completion.qp_num, [&](QpHandler& handler) {
    if (completion.status != IBV_WC_SUCCESS) {
      handler.OnCompletionError(completion);
    } else if (ReceivePool::IsReceive(completion)) {
      counters_.receives.Add();
      handler.OnReceived(queues_.Message(completion));
    } else {
      handler.OnSendCompleted(completion.wr_id);
    }
  });
}

bool Dispatcher::WakeSleepers() {
  for (const TimePoint now = host_.now(); next_deadline() <= now;) {
    Sleeper& sleeper = *timers_.extract(timers_.begin()).mapped();
    sleeper.timer_.reset();
    WakeSoon(sleeper);
  }
  // Those that become due meanwhile wait for the next turn.
  const size_t count = due_.size();
  for (size_t i = 0; i < count; ++i) {
    if (Sleeper* sleeper = std::exchange(due_[i], nullptr)) {
      sleeper->due_ = false;
      sleeper->OnWake();
    }
  }
  due_.erase(due_.begin(), due_.begin() + static_cast<ptrdiff_t>(count));
  return count > 0;
}

bool Dispatcher::Arm() {
  if (!due_.empty() || !queues_.Arm()) {
    return false;
  }
  if (next_deadline() < timer_set_for_) {
    timer_set_for_ = next_deadline();
    const itimerspec setting{
        .it_interval = {},
        .it_value = ToTimespec(std::max(timer_set_for_ - host_.now(), Duration(1)))};
    timerfd_settime(timer_.get(), 0, &setting, nullptr);
  }
  return true;
}

void Dispatcher::OnTimer() {
  eventfd_t expirations = 0;
  eventfd_read(timer_.get(), &expirations);
  timer_set_for_ = TimePoint::max();
}

void Dispatcher::Post(std::function<void()> task) {
  const std::lock_guard lock(posted_mutex_);
  posted_.push_back(std::move(task));
  posted_wakeup_.Signal();
}

void Dispatcher::WakeAll() {
  const std::lock_guard lock(posted_mutex_);
  wake_all_ = true;
  posted_wakeup_.Signal();
}

std::function<void()> Dispatcher::WakerOf(const Sleeper& sleeper) {
  return [this, serial = sleeper.serial_] {
    Post([this, serial] {
      if (const auto found = sleepers_.find(serial); found != sleepers_.end()) {
        WakeSoon(*found->second);
      }
    });
  };
}

void Dispatcher::RunPosted() {
  std::unique_lock lock(posted_mutex_);
  posted_wakeup_.Clear();
  const std::vector<std::function<void()>> tasks = std::exchange(posted_, {});
  const bool wake_all = std::exchange(wake_all_, false);
  lock.unlock();
  for (const std::function<void()>& task : tasks) {
    task();
  }
  if (wake_all) {
    for (const auto& [serial, sleeper] : sleepers_) {
      WakeSoon(*sleeper);
    }
  }
}

void Dispatcher::OnCompletionEvent() {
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
  const absl::Status error = absl::UnavailableError(
      absl::StrCat(device, " reports: ", ibv_event_type_str(event.event_type)));
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
      WithHandler(event.element.qp->qp_num, [&](QpHandler& handler) { handler.OnFailure(error); });
      break;
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      WithHandler(event.element.qp->qp_num, [&](QpHandler& handler) { handler.OnRefusal(error); });
      break;
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
      FailAll(error);
      break;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_CLIENT_REREGISTER:
      spdlog::info("{}:{} reports: {}", device, event.element.port_num,
                   ibv_event_type_str(event.event_type));
      ah_cache_.InvalidatePort(static_cast<uint8_t>(event.element.port_num),
                               InvalidationOf(event.event_type));
      break;
    default:
      break;
  }
  ibv_ack_async_event(&event);
}

}  // namespace wharf::verbs
