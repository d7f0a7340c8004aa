#include "transport/verbs/receive_pool.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

namespace wharf::verbs {
namespace {

constexpr size_t kMaxChain = 32;

}  // namespace

absl::StatusOr<ReceivePool> ReceivePool::Create(ibv_pd& pd, bool has_srq) {
  absl::StatusOr<RegisteredBuffer> buffers = RegisteredBuffer::Create(pd, kBuffers * kBufferBytes);
  if (!buffers.ok()) {
    return buffers.status();
  }
  ReceivePool pool;
  pool.buffers_ = *std::move(buffers);
  pool.free_.resize(kBuffers);
  std::iota(pool.free_.begin(), pool.free_.end(), 0);
  if (!has_srq) {
    return pool;
  }
  ibv_srq_init_attr attributes{};
  attributes.attr.max_wr = kBuffers;
  attributes.attr.max_sge = 1;
  pool.srq_.reset(ibv_create_srq(&pd, &attributes));
  if (!pool.srq_) {
    const int cause = errno;
    return PinningError(cause, "create a shared receive queue");
  }
  pool.Replenish();
  if (!pool.free_.empty()) {
    return absl::UnavailableError("cannot fill a shared receive queue");
  }
  return pool;
}

void ReceivePool::Bind(ibv_qp* qp) {
  bound_ = qp;
  for (size_t index = 0; index < kBuffers; ++index) {
    if (posted_[index]) {
      free_.push_back(index);
    }
  }
  posted_.reset();
}

void ReceivePool::MarkCompleted(const ibv_wc& completion) {
  if (IsReceive(completion)) {
    posted_[IndexOf(completion)] = false;
  }
}

void ReceivePool::Free(const ibv_wc& completion) {
  if (IsReceive(completion)) {
    free_.push_back(IndexOf(completion));
  }
}

size_t ReceivePool::Recover(ReceiveTag tag) {
  const size_t free_before = free_.size();
  for (size_t index = 0; index < kBuffers; ++index) {
    // The NIC may be writing another QP's tag here, but never this one.
    if (posted_[index] && std::memcmp(Buffer(index).data(), &tag, sizeof tag) == 0) {
      posted_[index] = false;
      free_.push_back(index);
    }
  }
  return free_.size() - free_before;
}

void ReceivePool::Replenish() {
  std::array<ibv_sge, kMaxChain> pieces;
  std::array<ibv_recv_wr, kMaxChain> chain;
  while (!free_.empty() && (srq_ || bound_ != nullptr)) {
    const size_t count = std::min(free_.size(), kMaxChain);
    for (size_t i = 0; i < count; ++i) {
      const size_t index = free_[free_.size() - 1 - i];
      std::memset(Buffer(index).data(), 0, sizeof(ReceiveTag));
      pieces[i] = buffers_.Describe(Buffer(index));
      chain[i] = {.wr_id = kReceiveBit | index,
                  .next = i + 1 < count ? &chain[i + 1] : nullptr,
                  .sg_list = &pieces[i],
                  .num_sge = 1};
    }
    ibv_recv_wr* refused = chain.data();
    const bool all = (srq_ ? ibv_post_srq_recv(srq_.get(), chain.data(), &refused)
                           : ibv_post_recv(bound_, chain.data(), &refused)) == 0;
    for (size_t left = all ? count : static_cast<size_t>(refused - chain.data()); left > 0;
         --left) {
      posted_[free_.back()] = true;
      free_.pop_back();
    }
    if (!all) {
      return;
    }
  }
}

}  // namespace wharf::verbs
