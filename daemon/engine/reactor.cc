#include "daemon/engine/reactor.h"

#include <pthread.h>

#include "proto/status.h"

namespace wharf::daemon {

void Mailbox::Post(Task task) {
  {
    const std::scoped_lock lock(mutex_);
    if (closed_) {
      return;
    }
    tasks_.push_back(std::move(task));
  }
  wakeup_.Signal();
}

Reactor::Reactor(std::shared_ptr<const Policy> policy, Drive drive) : policy_(std::move(policy)) {
  if (!loop_ || !mailbox_->wakeup_ || !loop_.Watch(mailbox_->wakeup_.fd(), EPOLLIN, *this)) {
    throw Failure::FromErrno("creating the engine's event loop");
  }
  if (drive == Drive::kByThreads) {
    offload_thread_ = std::jthread([this](const std::stop_token& stop) { RunOffloaded(stop); });
  }
}

Reactor::~Reactor() {
  Quiesce();
  const std::scoped_lock lock(mailbox_->mutex_);
  mailbox_->closed_ = true;
}

bool Reactor::TakeTick() {
  if (now_ < next_tick_) {
    return false;
  }
  next_tick_ = TimePoint::max();
  return true;
}

void Reactor::Flush() {
  // NOLINTNEXTLINE(modernize-loop-convert): flushing one can make another due.
  for (size_t i = 0; i < to_flush_.size(); ++i) {
    const std::shared_ptr<Flushable> output = std::move(to_flush_[i]);
    output->flush_is_due_ = false;
    output->Flush();
  }
  to_flush_.clear();
}

void Reactor::Offload(Task work, Task then) {
  if (!offload_thread_.joinable()) {
    mailbox_->Post([work = std::move(work), then = std::move(then)]() mutable {
      std::exchange(work, nullptr)();
      if (then) {
        then();
      }
    });
    return;
  }
  ++offloads_pending_;
  const std::scoped_lock lock(offload_mutex_);
  offloads_.emplace_back(std::move(work), std::move(then));
  offload_added_.notify_one();
}

void Reactor::Quiesce() {
  do {
    Flush();
    if (offloads_pending_ != 0) {
      Await(mailbox_->wakeup_.fd(), POLLIN, TimePoint::max());
    }
  } while (RunPosted() || offloads_pending_ != 0);
}

void Reactor::OnReady(uint32_t /*epoll_events*/) { RunPosted(); }

bool Reactor::RunPosted() {
  mailbox_->wakeup_.Clear();
  std::vector<Task> tasks;
  {
    const std::scoped_lock lock(mailbox_->mutex_);
    tasks.swap(mailbox_->tasks_);
  }
  for (Task& task : tasks) {
    task();
  }
  return !tasks.empty();
}

void Reactor::RunOffloaded(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "wharf-offload");
  std::unique_lock lock(offload_mutex_);
  while (offload_added_.wait(lock, stop, [this] { return !offloads_.empty(); })) {
    std::pair<Task, Task> job = std::move(offloads_.front());
    offloads_.pop_front();
    lock.unlock();
    job.first();
    job.first = nullptr;
    mailbox_->Post([this, then = std::move(job.second)]() mutable {
      --offloads_pending_;
      if (then) {
        then();
      }
    });
    lock.lock();
  }
}

}  // namespace wharf::daemon
