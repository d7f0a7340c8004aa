#ifndef WHARF_TRANSPORT_VERBS_RECEIVE_POOL_H_
#define WHARF_TRANSPORT_VERBS_RECEIVE_POOL_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/verbs/handles.h"
#include "transport/verbs/memory.h"

namespace wharf::verbs {

// Every RC and DC message begins with a tag that its receiving QP chose at random.
//
// A QP that dies can take receive buffers with it, and leave no completion: rxe drops the one that
// a message had begun to fill, and mlx5 erases a destroyed QP's completions. Waiting for
// IBV_EVENT_QP_LAST_WQE_REACHED does not help on rxe. The tag tells which buffers those were.
using ReceiveTag = uint64_t;

// A shared receive queue and its buffers. On a device without one, a single QP has the buffers.
// Only Message() and IsReceive() are thread-safe.
class ReceivePool {
 public:
  static constexpr uint32_t kBuffers = 256;
  static constexpr size_t kBufferBytes = size_t{8} << 10;

  static absl::StatusOr<ReceivePool> Create(ibv_pd& pd, bool has_srq);

  ibv_srq* srq() const { return srq_.get(); }
  // Without an SRQ: the QP to post to. Takes every buffer back from the last, which is gone.
  void Bind(ibv_qp* qp);
  void Unbind() { bound_ = nullptr; }
  bool is_bound() const { return bound_ != nullptr; }

  // Unlike the opcode, this also holds for a failed completion.
  static bool IsReceive(const ibv_wc& completion) { return (completion.wr_id & kReceiveBit) != 0; }
  // For a successful receive, until it is freed.
  std::span<const std::byte> Message(const ibv_wc& completion) const {
    return Buffer(IndexOf(completion)).first(completion.byte_len);
  }

  // Each receive that leaves the CQ is marked, and later freed. Both ignore other completions.
  void MarkCompleted(const ibv_wc& completion);
  void Free(const ibv_wc& completion);
  // Frees, and counts, what a destroyed QP took with it. Its completions have all been marked.
  size_t Recover(ReceiveTag tag);
  // Posts the free buffers. Those that the device refuses wait for the next call.
  void Replenish();

 private:
  // In wr_id. Send queues count their work requests from zero.
  static constexpr uint64_t kReceiveBit = uint64_t{1} << 63;

  static size_t IndexOf(const ibv_wc& completion) { return completion.wr_id & ~kReceiveBit; }
  std::span<std::byte> Buffer(size_t index) const {
    return buffers_.bytes().subspan(index * kBufferBytes, kBufferBytes);
  }

  RegisteredBuffer buffers_;
  Owned<ibv_srq> srq_;
  ibv_qp* bound_ = nullptr;
  std::bitset<kBuffers> posted_;
  std::vector<size_t> free_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_RECEIVE_POOL_H_
