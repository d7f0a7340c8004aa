#ifndef WHARF_TRANSPORT_VERBS_WORK_POOL_H_
#define WHARF_TRANSPORT_VERBS_WORK_POOL_H_

#include <deque>
#include <future>
#include <list>
#include <mutex>

#include "absl/functional/any_invocable.h"

namespace wharf::verbs {

// Runs work that blocks, on threads that last only while there is some. Any thread.
class WorkPool {
 public:
  ~WorkPool() { Drain(); }

  void Run(absl::AnyInvocable<void()> work);
  // Waits for all work, and for any that it adds.
  void Drain();

 private:
  void Serve();

  std::mutex mutex_;
  std::deque<absl::AnyInvocable<void()>> waiting_;
  size_t serving_ = 0;
  size_t busy_ = 0;
  std::list<std::future<void>> threads_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_WORK_POOL_H_
