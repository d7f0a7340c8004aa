#ifndef WHARF_DAEMON_ENGINE_JOURNAL_H_
#define WHARF_DAEMON_ENGINE_JOURNAL_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "transport/os/clock.h"

namespace wharf::daemon {

struct JournalEntry {
  enum class Topic : uint8_t { kPolicy, kPeer, kLane, kClient };

  Topic topic;
  std::string action;
  std::string subject;
  std::string detail{};
  uint64_t revision = 0;  // Of the policy.
  std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
};

// The node's latest events, for those who watch. No reader holds up a writer. Safe from any thread.
class Journal {
 public:
  void Add(JournalEntry entry) {
    const std::scoped_lock lock(mutex_);
    if (entries_.size() == kKeptEntries) {
      entries_.pop_front();
    }
    entries_.push_back(std::move(entry));
    ++end_;
    added_.notify_all();
  }

  // The position of the next entry.
  uint64_t end() const {
    const std::scoped_lock lock(mutex_);
    return end_;
  }

  // Waits for entries, and moves `position` past those that it returns. Returns nothing if the one
  // at `position` is no longer kept.
  std::optional<std::vector<JournalEntry>> Read(uint64_t& position, Duration timeout) const {
    std::unique_lock lock(mutex_);
    added_.wait_for(lock, timeout, [&] { return position != end_; });
    if (end_ - position > entries_.size()) {
      return std::nullopt;
    }
    std::vector<JournalEntry> batch;
    for (; position != end_ && batch.size() < kEntriesPerRead; ++position) {
      batch.push_back(entries_[entries_.size() - (end_ - position)]);
    }
    return batch;
  }

 private:
  static constexpr size_t kKeptEntries = 4096;
  static constexpr size_t kEntriesPerRead = 16;  // The engine may be waiting for the lock.

  mutable std::mutex mutex_;
  mutable std::condition_variable added_;
  std::deque<JournalEntry> entries_;
  uint64_t end_ = 0;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_JOURNAL_H_
