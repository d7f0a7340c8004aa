#include "transport/verbs/dci.h"

#include <algorithm>
#include <utility>

#include "transport/verbs/qp_states.h"

namespace wharf::verbs {
namespace {

constexpr uint32_t kDciDepth = 64;
constexpr uint32_t kStreamedDciDepth = 256;

ibv_qp* CreateDcQp(ibv_pd& pd, const ibv_qp_init_attr& plain, mlx5dv_qp_init_attr dc) {
  ibv_qp_init_attr_ex attributes{};
  attributes.qp_type = IBV_QPT_DRIVER;
  attributes.send_cq = plain.send_cq;
  attributes.recv_cq = plain.recv_cq;
  attributes.comp_mask = IBV_QP_INIT_ATTR_PD;
  attributes.pd = &pd;
  if (dc.dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT) {
    attributes.srq = plain.srq;
  } else {
    attributes.cap = plain.cap;
    attributes.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attributes.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ;
  }
  // Data that came in a completion would leave no tag in its buffer, and cannot be copied to a GPU.
  dc.comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_DC | MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
  dc.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE;
  return mlx5dv_create_qp(pd.context, &attributes, &dc);
}

}  // namespace

ibv_qp* CreateDct(ibv_pd& pd, const ibv_qp_init_attr& attributes, uint64_t key) {
  mlx5dv_qp_init_attr dc{};
  dc.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCT;
  dc.dc_init_attr.dct_access_key = key;
  return CreateDcQp(pd, attributes, dc);
}

absl::StatusOr<std::shared_ptr<Dci>> Dci::Create(Device& device, const ibv_qp_attr& attributes,
                                                 uint8_t log_streams) {
  absl::StatusOr<RegisteredBuffer> buffer = RegisteredBuffer::Create(device.pd(), kRingBytes);
  if (!buffer.ok()) {
    return buffer.status();
  }
  const uint32_t depth = log_streams > 0 ? kStreamedDciDepth : kDciDepth;
  auto member = device.queues().CreateQp(depth, [&](ibv_qp_init_attr& plain) {
    // libmlx5 takes each completion for the queue's tail, so a late stream moves that back.
    plain.cap.max_send_wr = log_streams > 0 ? 2 * depth : depth;
    mlx5dv_qp_init_attr dc{};
    dc.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI;
    dc.dc_init_attr.dci_streams = {.log_num_concurent = log_streams, .log_num_errored = 0};
    dc.comp_mask = log_streams > 0 ? MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS : 0;
    return ReadyQp(CreateDcQp(device.pd(), plain, dc), attributes,
                   {{IBV_QPS_INIT, kPortMask},
                    {IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV},
                    kReadyToSendReliably});
  });
  if (!member.ok()) {
    return member.status();
  }
  std::shared_ptr<Dci> dci(new Dci(device.counters()));
  dci->slots_.resize(depth);
  dci->buffer_ = *std::move(buffer);
  dci->qp_number_ = member->qp()->qp_num;
  dci->inline_bytes_ = member->inline_bytes();
  dci->builder_ = ibv_qp_to_qp_ex(member->qp());
  dci->dc_builder_ = mlx5dv_qp_ex_from_ibv_qp_ex(dci->builder_);
  dci->member_.emplace(*std::move(member));
  return dci;
}

void Dci::Close() {
  std::call_once(closed_, [this] {
    member_.reset();
    const RegisteredBuffer doomed = std::move(buffer_);
    slots_.clear();
  });
}

void Dci::Open() {
  builder_->wr_id = posted_;
  builder_->wr_flags = IBV_SEND_SIGNALED;
}

void Dci::Address(const Addressing& to) {
  mlx5dv_wr_set_dc_addr_stream(dc_builder_, to.address->get(), to.target.qp_number, to.target.key,
                               to.stream);
  slots_[posted_++ % slots_.size()] = {to.user, to.address, ring_.head()};
  counters_.work_requests.Add();
  counters_.signalled.Add();
}

void Dci::Send(const Addressing& to, std::span<const std::byte> message) {
  Open();
  ibv_wr_send(builder_);
  if (message.size() <= inline_bytes_) {
    ibv_wr_set_inline_data(builder_, const_cast<std::byte*>(message.data()), message.size());
    counters_.inlined.Add();
  } else {
    const std::span<std::byte> copy = ring_.Take(buffer_.bytes(), message.size());
    std::ranges::copy(message, copy.begin());
    const ibv_sge memory = buffer_.Describe(copy);
    ibv_wr_set_sge(builder_, memory.lkey, memory.addr, memory.length);
  }
  Address(to);
}

void Dci::Read(const Addressing& from, const ibv_sge& into, uint64_t address, uint32_t key) {
  Open();
  ibv_wr_rdma_read(builder_, key, address);
  ibv_wr_set_sge(builder_, into.lkey, into.addr, into.length);
  Address(from);
}

int Dci::End() {
  counters_.doorbells.Add();
  return ibv_wr_complete(builder_);
}

void Dci::Complete(uint64_t work_request_id) {
  Slot& slot = slots_[work_request_id % slots_.size()];
  slot.user = nullptr;
  slot.address.reset();
  for (; completed_ < posted_ && oldest_user() == nullptr; ++completed_) {
    ring_.FreeUpTo(slots_[completed_ % slots_.size()].ring_head);
  }
}

}  // namespace wharf::verbs
