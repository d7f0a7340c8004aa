#ifndef WHARF_TRANSPORT_VERBS_RC_BUDGET_H_
#define WHARF_TRANSPORT_VERBS_RC_BUDGET_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "transport/os/clock.h"
#include "transport/verbs/rdma_policy.h"

namespace wharf::verbs {

// One link's right to an RC QP. Its lanes share it while one replaces the other.
struct RcSeat {
  std::atomic<TimePoint> active_at;
  // Whether the link has an RC lane, and another transport to go to.
  std::atomic<bool> movable = false;
  // It must go. The seat is free once its QP is.
  std::atomic<bool> displaced = false;
};

// Decides which of a node's links have an RC QP. A link is named by its peer and class. Any thread.
class RcBudget {
 public:
  // A link that has been inactive for this long can be displaced.
  static constexpr Duration kIdleTime = std::chrono::seconds(10);

  // `on_displacement` tells the lanes to look at their seats. It must not block.
  explicit RcBudget(std::function<void()> on_displacement)
      : on_displacement_(std::move(on_displacement)) {}

  // Returns the link's seat, or a free one, or null. `reserved` says that the caller holds one
  // under another name, and is about to give that up.
  std::shared_ptr<RcSeat> Take(const std::string& link, TimePoint now, bool reserved = false);
  // For a busy link on another transport. If no seat is free, displaces the longest idle link, for
  // a later call. A link that keeps asking, since its peer has no seat, is served ever more rarely.
  std::shared_ptr<RcSeat> Compete(const std::string& link, TimePoint now);

  void SetLimit(uint32_t limit);
  // Displaces the least active links until the rest fit the limit.
  void Enforce();
  void AddCounters(std::map<std::string, uint64_t>& counters);

 private:
  struct Backoff {
    TimePoint until;
    Duration pause{};
  };

  // These need `mutex_`.
  std::shared_ptr<RcSeat> TakeLocked(const std::string& link, TimePoint now, bool reserved);
  size_t Occupied();
  bool DisplaceIdlest(TimePoint idle_since);

  const std::function<void()> on_displacement_;
  std::mutex mutex_;
  uint32_t limit_ = RdmaPolicy().rc_max_qps;
  std::map<std::string, std::weak_ptr<RcSeat>> seats_;
  std::map<std::string, Backoff> backoffs_;
  uint64_t displacements_ = 0;
};

// What a lane needs to keep or win an RC QP.
struct RcClaim {
  RcBudget* budget = nullptr;  // Null if its link cannot change between RC and another transport.
  std::string link{};
  std::shared_ptr<RcSeat> seat{};
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_RC_BUDGET_H_
