#include "transport/verbs/work_pool.h"

#include <system_error>
#include <utility>

namespace wharf::verbs {
namespace {

// A dead peer's look-up holds one for a second.
constexpr size_t kMaxThreads = 128;

}  // namespace

void WorkPool::Run(absl::AnyInvocable<void()> work) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(work));
  if (serving_ >= std::min(busy_ + waiting_.size(), kMaxThreads)) {
    return;
  }
  threads_.remove_if([](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  try {
    threads_.push_back(std::async(std::launch::async, [this] { Serve(); }));
    ++serving_;
  } catch (const std::system_error&) {
    return;  // The work waits for another thread.
  }
}

void WorkPool::Serve() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    absl::AnyInvocable<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    ++busy_;
    lock.unlock();
    std::exchange(work, nullptr)();
    lock.lock();
    --busy_;
  }
  --serving_;
}

void WorkPool::Drain() {
  for (;;) {
    std::list<std::future<void>> joined_when_destroyed;
    {
      const std::lock_guard lock(mutex_);
      if (threads_.empty() && waiting_.empty()) {
        return;
      }
      joined_when_destroyed.swap(threads_);
      ++serving_;
    }
    Serve();
  }
}

}  // namespace wharf::verbs
