#include <fcntl.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/os/random.h"
#include "transport/verbs/memory.h"
#include "transport/verbs/port.h"
#include "transport/verbs/shared_queues.h"

namespace wharf::verbs {
namespace {

// Pins 2 MiB on mlx5, and is the most that rxe has. Drivers add one entry and round up.
constexpr int kCqEntries = 32767;

// No verb tells a device's limit for inline data: it refuses a QP that asks for more.
constexpr std::array<uint32_t, 4> kInlineBytesToTry{256, 64, 32, 0};

}  // namespace

absl::StatusOr<std::unique_ptr<SharedQueues>> SharedQueues::Create(ibv_pd& pd, int max_cq_entries,
                                                                   Counters& counters) {
  Owned<ibv_comp_channel> channel(ibv_create_comp_channel(pd.context));
  if (!channel || fcntl(channel->fd, F_SETFL, O_NONBLOCK) != 0) {
    return absl::ErrnoToStatus(errno, "cannot create a completion channel");
  }
  const int entries = std::min(kCqEntries, max_cq_entries);
  Owned<ibv_cq> cq(ibv_create_cq(pd.context, entries, nullptr, channel.get(), 0));
  if (!cq) {
    const int cause = errno;
    return PinningError(cause, absl::StrCat("create a CQ of ", entries, " entries"));
  }
  absl::StatusOr<ReceivePool> pool = ReceivePool::Create(pd, !IsEfa(*pd.context));
  if (!pool.ok()) {
    return pool.status();
  }
  return std::unique_ptr<SharedQueues>(
      new SharedQueues(pd, counters, std::move(channel), std::move(cq), *std::move(pool)));
}

SharedQueues::SharedQueues(ibv_pd& pd, Counters& counters, Owned<ibv_comp_channel> channel,
                           Owned<ibv_cq> cq, ReceivePool pool)
    : pd_(pd),
      counters_(counters),
      channel_(std::move(channel)),
      cq_(std::move(cq)),
      spare_cq_entries_(std::max(static_cast<uint32_t>(cq_->cqe), ReceivePool::kBuffers) -
                        ReceivePool::kBuffers),
      pool_(std::move(pool)) {}

ibv_qp_init_attr SharedQueues::QpAttributes(uint32_t send_depth) const {
  ibv_qp_init_attr attributes{};
  attributes.send_cq = cq_.get();
  attributes.recv_cq = cq_.get();
  attributes.srq = pool_.srq();
  attributes.cap.max_send_wr = send_depth;
  attributes.cap.max_send_sge = 1;
  if (attributes.srq == nullptr) {
    attributes.cap.max_recv_wr = ReceivePool::kBuffers;
    attributes.cap.max_recv_sge = 1;
  }
  return attributes;
}

absl::StatusOr<SharedQueues::Member> SharedQueues::CreateQp(
    uint32_t send_depth, absl::FunctionRef<ibv_qp*(ibv_qp_init_attr&)> create) {
  const std::lock_guard membership(membership_mutex_);
  const char* device = pd_.context->device->name;
  if (spare_cq_entries_ < send_depth) {
    return absl::ResourceExhaustedError(absl::StrCat(
        device, " has ", counters_.qps_created.value() - counters_.qps_destroyed.value(),
        " QPs, and its CQ has room for no more; lower rc.max_qps or dci.pool_size"));
  }
  if (pool_.is_bound()) {
    return absl::UnavailableError(absl::StrCat("the failed QP of ", device, " is still in use"));
  }
  for (const uint32_t inline_bytes : kInlineBytesToTry) {
    ibv_qp_init_attr attributes = QpAttributes(send_depth);
    attributes.cap.max_inline_data = inline_bytes;
    if (Owned<ibv_qp> qp{create(attributes)}) {
      spare_cq_entries_ -= send_depth;
      counters_.qps_created.Add();
      const std::lock_guard lock(mutex_);
      unclaimed_.try_emplace(qp->qp_num);
      if (pool_.srq() == nullptr) {
        pool_.Bind(qp.get());
        pool_.Replenish();
      }
      return Member(*this, std::move(qp), send_depth, inline_bytes);
    }
  }
  const int cause = errno;
  return PinningError(cause, absl::StrCat("create a QP on ", device));
}

void SharedQueues::Destroy(Member& member) {
  const std::lock_guard membership(membership_mutex_);
  const uint32_t number = member.qp()->qp_num;
  // Stop the QP (a DCT cannot be) taking buffers, and collect its completions before the driver can
  // erase them: a short message may be in its completion alone, with no tag in the buffer.
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(member.qp(), &attributes, IBV_QP_STATE);
  {
    const std::lock_guard lock(mutex_);
    pool_.Unbind();
    SetAsideAll();
  }
  member.qp_.reset();
  spare_cq_entries_ += member.send_depth_;
  counters_.qps_destroyed.Add();

  const std::lock_guard lock(mutex_);
  SetAsideAll();
  Discard(number);
  counters_.receive_buffers_recovered.Add(pool_.Recover(member.receive_tag()));
  pool_.Replenish();
}

void SharedQueues::Discard(uint32_t qp_number) {
  StopHoldingBack(qp_number);
  std::erase_if(set_aside_, [&](const ibv_wc& completion) {
    if (completion.qp_num == qp_number) {
      pool_.Free(completion);
    }
    return completion.qp_num == qp_number;
  });
}

SharedQueues::Member::Member(SharedQueues& queues, Owned<ibv_qp> qp, uint32_t send_depth,
                             uint32_t inline_bytes)
    : queues_(queues),
      qp_(std::move(qp)),
      receive_tag_(RandomId()),
      send_depth_(send_depth),
      inline_bytes_(inline_bytes) {}

SharedQueues::Member::~Member() {
  if (qp_) {
    queues_.Destroy(*this);
  }
}

}  // namespace wharf::verbs
