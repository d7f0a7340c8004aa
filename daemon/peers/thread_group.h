#ifndef WHARF_DAEMON_PEERS_THREAD_GROUP_H_
#define WHARF_DAEMON_PEERS_THREAD_GROUP_H_

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace wharf::daemon {

// Runs each task on a thread of its own, so that none waits for another. Safe from any thread.
class ThreadGroup {
 public:
  // Drops the task after Close(). Returns false if the system has no thread to give.
  [[nodiscard]] bool Run(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    if (closed_) {
      return true;
    }
    members_.remove_if([](const Member& member) { return member.finished.load(); });
    Member& member = members_.emplace_back();
    try {
      member.thread = std::jthread([&member, task = std::move(task)]() mutable {
        std::exchange(task, nullptr)();
        member.finished = true;
      });
    } catch (const std::system_error&) {
      members_.pop_back();
      return false;
    }
    return true;
  }

  // Waits for the tasks.
  void Close() {
    std::list<Member> joined_when_destroyed;
    const std::lock_guard lock(mutex_);
    closed_ = true;
    joined_when_destroyed.swap(members_);
  }

  void Reopen() {
    const std::lock_guard lock(mutex_);
    closed_ = false;
  }

 private:
  struct Member {
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  std::mutex mutex_;
  bool closed_ = false;
  std::list<Member> members_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_THREAD_GROUP_H_
