#ifndef WHARF_TRANSPORT_VERBS_SHARED_QUEUES_H_
#define WHARF_TRANSPORT_VERBS_SHARED_QUEUES_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "transport/verbs/counters.h"
#include "transport/verbs/handles.h"
#include "transport/verbs/receive_pool.h"

namespace wharf::verbs {

// The completion queue and receive pool that all of a device's QPs share.
//
// The engine takes the completions, but QPs are created and destroyed on other threads, also while
// no engine polls. Those threads empty the CQ themselves, and set aside what belongs to other QPs.
// The lock that this needs is never held across a system call that can block.
class SharedQueues {
 public:
  // A QP on these queues, which must outlive it. Its destructor blocks.
  class Member {
   public:
    Member(SharedQueues& queues, Owned<ibv_qp> qp, uint32_t send_depth, uint32_t inline_bytes);
    Member(Member&&) = default;
    ~Member();

    ibv_qp* qp() const { return qp_.get(); }
    ReceiveTag receive_tag() const { return receive_tag_; }
    uint32_t inline_bytes() const { return inline_bytes_; }

   private:
    friend SharedQueues;

    SharedQueues& queues_;
    Owned<ibv_qp> qp_;
    const ReceiveTag receive_tag_;
    const uint32_t send_depth_;
    const uint32_t inline_bytes_;
  };

  static absl::StatusOr<std::unique_ptr<SharedQueues>> Create(ibv_pd& pd, int max_cq_entries,
                                                              Counters& counters);

  // Blocks. Refuses a QP unless the CQ has room for all of its work requests, since a QP that
  // fails completes the unsignalled ones too. Its completions are held back until Claim().
  // `create` completes the attributes, and returns a QP that has its number, or null and an errno.
  absl::StatusOr<Member> CreateQp(uint32_t send_depth,
                                  absl::FunctionRef<ibv_qp*(ibv_qp_init_attr&)> create);
  ibv_qp_init_attr QpAttributes(uint32_t send_depth) const;

  // The rest is for the engine.

  void Claim(uint32_t qp_number);
  // Returns the part of `completions` that it filled, which goes to Release() after use.
  std::span<ibv_wc> Take(std::span<ibv_wc> completions);
  void Release(std::span<const ibv_wc> completions);
  std::span<const std::byte> Message(const ibv_wc& receive) const { return pool_.Message(receive); }

  // Makes the next completion wake channel_fd(). Returns false if there is one already.
  bool Arm();
  int channel_fd() const { return channel_->fd; }
  void AcknowledgeWakeUp();

 private:
  SharedQueues(ibv_pd& pd, Counters& counters, Owned<ibv_comp_channel> channel, Owned<ibv_cq> cq,
               ReceivePool pool);

  void Destroy(Member& member);
  // These need `mutex_`.
  std::span<ibv_wc> PollCq(std::span<ibv_wc> completions);
  std::span<ibv_wc> HoldBackUnclaimed(std::span<ibv_wc> completions);
  void SetAsideAll();
  void StopHoldingBack(uint32_t qp_number);
  void Discard(uint32_t qp_number);

  ibv_pd& pd_;
  Counters& counters_;
  const Owned<ibv_comp_channel> channel_;
  const Owned<ibv_cq> cq_;
  bool armed_ = false;  // The engine's.

  // Held while a QP is created or destroyed, so a number is not reused while its completions exist.
  std::mutex membership_mutex_;
  uint32_t spare_cq_entries_;

  std::mutex mutex_;
  ReceivePool pool_;
  std::deque<ibv_wc> set_aside_;  // Older than anything in the CQ.
  absl::flat_hash_map<uint32_t, std::vector<ibv_wc>> unclaimed_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_SHARED_QUEUES_H_
