#ifndef WHARF_TRANSPORT_VERBS_DCI_POOL_H_
#define WHARF_TRANSPORT_VERBS_DCI_POOL_H_

#include <array>
#include <bitset>
#include <chrono>
#include <cstdint>
#include <deque>
#include <future>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "transport/verbs/dci.h"

namespace wharf::verbs {

class DciPool;
struct PooledDci;

// A lane, as its pool sees it. No callback may call the pool.
class DciUser {
 public:
  // Those of its requests that are not in flight.
  virtual size_t unposted() const = 0;
  // These two are about the first of them.
  virtual bool FitsNext(const Dci& dci) const = 0;
  virtual void PostNext(Dci& dci, uint16_t stream) = 0;
  // Of its oldest request.
  virtual void OnCompleted() = 0;
  // What was in flight may or may not have been carried out, and counts as unposted again.
  virtual void OnTakenBack() = 0;
  virtual void OnCompletionError(ibv_wc_status status) = 0;
  virtual void OnNoDci(const absl::Status& error) = 0;
  // It wants DciPool::Review() by then.
  virtual void ReviewBy(TimePoint time) = 0;

  // Since when a request has gone unanswered, on any DCI, or TimePoint::max(). Waiting for a DCI
  // is no silence, unless its own peer has caused that.
  TimePoint unanswered_since() const {
    return in_flight_ > 0 || stalls_ > 0 ? unanswered_since_ : TimePoint::max();
  }

 protected:
  ~DciUser() = default;

 private:
  friend DciPool;

  // It has at most one of these.
  PooledDci* held_ = nullptr;
  PooledDci* closing_ = nullptr;  // Held until it was taken back; its reads may still land.
  bool waiting_ = false;

  uint16_t stream_ = 0;
  bool blocked_ = false;  // On a full DCI.
  size_t allowance_ = 0;  // Left of its turn.
  size_t in_flight_ = 0;
  int stalls_ = 0;  // Since its peer last showed life.
  TimePoint heard_at_;
  TimePoint progress_at_;
  TimePoint unanswered_since_ = TimePoint::max();
};

// A DCI and those who hold it.
struct PooledDci final : QpHandler {
  enum Role : size_t {
    kPooled,
    kStreamed,    // The one that the NIC schedules.
    kQuarantine,  // The one for all whose peers have stopped answering.
  };

  PooledDci(DciPool& owner, Role purpose, std::shared_ptr<Dci> queue)
      : pool(owner), role(purpose), dci(std::move(queue)) {}

  void OnReceived(std::span<const std::byte>) override {}
  void OnSendCompleted(uint64_t work_request_id) override;
  void OnCompletionError(const ibv_wc& completion) override;
  void OnFailure(absl::Status error) override;

  DciPool& pool;
  const Role role;
  const std::shared_ptr<Dci> dci;
  DciSharing granted_under = DciSharing::kDcs;
  std::vector<DciUser*> users;
  std::deque<DciUser*> blocked;
  std::bitset<256> streams_taken;
  TimePoint progress_at;
};

// Lends one class's DCIs to its lanes, by the device's DciPolicy. It is the engine's.
//
// A lane gives a DCI back only with nothing in flight, so its order holds from one to the next. A
// DCI that fails, or that a silent peer has stalled, is destroyed, and its lanes post again.
class DciPool {
 public:
  // How long a peer may leave a DCI without progress while another needs it. This doubles each
  // time.
  static constexpr Duration kStallTime = std::chrono::milliseconds(50);

  DciPool(Device& device, const ibv_qp_attr& attributes);
  // Blocks.
  ~DciPool();

  // The pool lives as long as this.
  void set_owner(std::weak_ptr<void> owner) { owner_ = std::move(owner); }

  // Posts what the user has, now or in its turn.
  void Submit(DciUser& user) {
    if (user.held_ != nullptr) [[likely]] {
      Post(user);
    } else {
      Enqueue(user);
    }
  }
  // Its peer is alive.
  void OnHeard(DciUser& user, TimePoint now);
  // Looks for a stall, and for a change of policy.
  void Review(DciUser& user, TimePoint now);
  // What it has in flight goes to an address that is no longer right.
  void Redirect(DciUser& user);
  // Returns the DCI to close before the user's memory is safe, if there is one.
  std::shared_ptr<Dci> Leave(DciUser& user);

 private:
  friend PooledDci;
  using Role = PooledDci::Role;

  DciPolicy policy() const;
  size_t pool_limit() const;
  bool IsDoubtful(const DciUser& user) const;

  void Post(DciUser& user);
  bool ExtendTurn(DciUser& user);
  void Enqueue(DciUser& user);
  void Release(DciUser& user);
  void ServeWaiting();
  bool TryGrant(DciUser& user);
  PooledDci* ChoosePooled(const DciUser& user, const DciPolicy& policy);
  PooledDci* Find(Role role);
  void Grant(DciUser& user, PooledDci& dci);
  void OnCompleted(PooledDci& dci, uint64_t work_request_id);

  // In dci_pool_upkeep.cc.
  void Grow(Role role);
  void OnGrown(Role role);
  void Shrink();
  void TakeBack(PooledDci& dci);
  void SetStalls(DciUser& user, int stalls);
  bool IsWanted(const PooledDci& dci) const;

  Device& device_;
  const ibv_qp_attr attributes_;
  std::weak_ptr<void> owner_;
  uint8_t log_streams_;

  std::list<PooledDci> dcis_;
  std::list<PooledDci> closing_;
  size_t pooled_ = 0;
  // For each role, the one that is being made off the engine.
  std::array<std::future<absl::StatusOr<std::shared_ptr<Dci>>>, 3> growing_;
  TimePoint no_growth_until_;

  std::deque<DciUser*> waiting_;
  std::deque<DciUser*> quarantined_;  // Waiting too.
  size_t stalled_users_ = 0;
  TimePoint stalled_since_;  // When the latest wave of those began.
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DCI_POOL_H_
