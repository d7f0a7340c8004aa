#include "transport/verbs/rc_lane.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wharf::verbs {
namespace {

constexpr uint32_t kSendDepth = RcQueuePair::kSendDepth;
constexpr size_t kRingBytes = RcQueuePair::kSendBufferBytes;
constexpr size_t kCacheLineBytes = 64;

// Only a completion frees queue slots and ring space, its own and those of all earlier requests. A
// send asks for one when this much has gone without.
constexpr uint32_t kSignalRequests = kSendDepth / 4;
constexpr size_t kSignalBytes = kRingBytes / 4;
// So whatever is refused has a completion to wait for: the unsignalled tail, the space skipped at
// the ring's end and the longest message always fit.
static_assert(kSignalBytes + 2 * ReceivePool::kBufferBytes <= kRingBytes);

// Frames are copied to a ring of registered memory and sent from there. Chunks are RDMA reads.
class RcLane final : public Lane, QpHandler {
 public:
  explicit RcLane(RcQueuePair pair)
      : pair_(std::move(pair)), counters_(pair_.device().counters()) {}

  LaneDescription Describe() const override { return pair_.Describe(); }
  LaneTraits traits() const override {
    return {.max_frame_bytes = ReceivePool::kBufferBytes - sizeof(ReceiveTag),
            .pulls = true,
            .device_index = pair_.path().local.device_index};
  }

  absl::Status Start(EventLoop& loop, LaneReceiver& receiver) override {
    absl::Status attached = dispatcher().Attach(loop, pair_.local().qp_number, *this);
    receiver_ = attached.ok() ? &receiver : nullptr;
    return attached;
  }

  void Stop() override {
    if (std::exchange(receiver_, nullptr) != nullptr) {
      dispatcher().Detach(pair_.local().qp_number);
    }
  }

  bool SendFrame(std::span<const std::byte> header, std::span<const std::byte> payload) override {
    const size_t length = sizeof(ReceiveTag) + header.size() + payload.size();
    uint64_t start = ring_head_;
    if (const size_t to_end = kRingBytes - start % kRingBytes; to_end < length) {
      start += to_end;
    }
    const uint64_t end = start + (length + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
    if (!Admit(end - ring_tail_ <= kRingBytes)) {
      return false;
    }
    ring_head_ = end;
    const std::span<std::byte> message =
        pair_.send_buffer().bytes().subspan(start % kRingBytes, length);
    std::memcpy(message.data(), &pair_.remote().receive_tag, sizeof(ReceiveTag));
    std::ranges::copy(payload, std::ranges::copy(header, message.data() + sizeof(ReceiveTag)).out);

    const bool signal = queued_ + 1 - last_signal_.queued >= kSignalRequests ||
                        ring_head_ - last_signal_.ring_head >= kSignalBytes;
    Slot& slot = Queue(IBV_WR_SEND, pair_.send_buffer().Describe(message), signal);
    if (length <= pair_.inline_bytes()) {
      slot.request.send_flags |= IBV_SEND_INLINE;
      counters_.inlined.Add();
    }
    return true;
  }

  bool SendChunk(uint64_t, std::span<const std::byte>) override {
    std::abort();  // traits() says that this lane pulls.
  }

  bool ReadChunk(uint64_t ordinal, std::span<std::byte> into, uint32_t local_key,
                 uint64_t remote_address, uint32_t remote_key) override {
    // A read beyond the QP's limit would wait in the send queue, and every frame behind it.
    if (!Admit(reads_in_flight_ < pair_.max_reads())) {
      return false;
    }
    const ibv_sge destination{.addr = reinterpret_cast<uintptr_t>(into.data()),
                              .length = static_cast<uint32_t>(into.size()),
                              .lkey = local_key};
    Slot& slot = Queue(IBV_WR_RDMA_READ, destination, /*signal=*/true);
    slot.request.wr.rdma = {.remote_addr = remote_address, .rkey = remote_key};
    slot.ordinal = ordinal;
    ++reads_in_flight_;
    counters_.reads.Add();
    return true;
  }

  void Flush() override {
    if (receiver_ == nullptr || posted_ == queued_) {
      return;
    }
    SlotAt(queued_ - 1).request.next = nullptr;
    ibv_send_wr* refused = nullptr;
    if (const int cause = ibv_post_send(pair_.qp(), &SlotAt(posted_).request, &refused)) {
      dispatcher().FailLater(pair_.local().qp_number,
                             Error("cannot post: " + std::generic_category().message(cause)));
    }
    counters_.doorbells.Add();
    counters_.work_requests.Add(queued_ - posted_);
    posted_ = queued_;
  }

 private:
  struct Slot {
    ibv_send_wr request;
    ibv_sge memory;
    uint64_t ring_head;  // Once this request is complete, the ring is free up to here.
    uint64_t ordinal;    // A read's.
  };

  Dispatcher& dispatcher() const { return pair_.device().dispatcher(); }
  Slot& SlotAt(uint64_t id) { return slots_[id % kSendDepth]; }

  bool Admit(bool has_room) {
    const bool admitted = has_room && queued_ - completed_ < kSendDepth;
    owes_writable_ |= !admitted;
    return admitted;
  }

  Slot& Queue(ibv_wr_opcode opcode, const ibv_sge& memory, bool signal) {
    Slot& slot = SlotAt(queued_);
    slot.memory = memory;
    slot.ring_head = ring_head_;
    slot.request.wr_id = queued_++;
    slot.request.next = &SlotAt(queued_).request;
    slot.request.sg_list = &slot.memory;
    slot.request.num_sge = memory.length > 0 ? 1 : 0;  // To some NICs, a length of 0 is 2 GiB.
    slot.request.opcode = opcode;
    slot.request.send_flags = 0;
    if (signal) {
      slot.request.send_flags = IBV_SEND_SIGNALED;
      last_signal_ = {queued_, ring_head_};
      counters_.signalled.Add();
    }
    return slot;
  }

  void OnReceived(std::span<const std::byte> message) override {
    if (message.size() < sizeof(ReceiveTag) ||
        std::memcmp(message.data(), &pair_.local().receive_tag, sizeof(ReceiveTag)) != 0) {
      OnFailure(Error("a message is not for this lane", absl::StatusCode::kDataLoss));
      return;
    }
    receiver_->OnFrame(message.subspan(sizeof(ReceiveTag)));
  }

  void OnSendCompleted(uint64_t work_request_id) override {
    const Slot& slot = SlotAt(work_request_id);
    completed_ = work_request_id + 1;
    ring_tail_ = slot.ring_head;
    if (slot.request.opcode == IBV_WR_RDMA_READ) {
      --reads_in_flight_;
      receiver_->OnChunkFinished(slot.ordinal);
    }
    if (receiver_ != nullptr && std::exchange(owes_writable_, false)) {
      receiver_->OnLaneWritable();
    }
  }

  void OnCompletionError(ibv_wc_status status) override {
    if (status != IBV_WC_RETRY_EXC_ERR) {
      OnFailure(Error(ibv_wc_status_str(status)));
    } else if (pair_.path().remote.is_roce()) {
      OnFailure(Error("no answer: the peer's QP is gone, or the network drops UDP port 4791"));
    } else {
      OnFailure(Error("no answer: the peer's QP is gone, or the fabric drops its packets"));
    }
  }

  void OnFailure(absl::Status error) override {
    LaneReceiver& receiver = *receiver_;
    Stop();
    receiver.OnLaneError(std::move(error));
  }

  absl::Status Error(const std::string& what,
                     absl::StatusCode code = absl::StatusCode::kUnavailable) const {
    return {code, absl::StrCat("RDMA from ", pair_.path().local.address.ToString(), " to ",
                               pair_.path().remote.ToString(), ": ", what)};
  }

  RcQueuePair pair_;
  Counters& counters_;
  LaneReceiver* receiver_ = nullptr;  // Null unless running.

  // Counts of work requests, and of ring bytes. None wraps.
  uint64_t queued_ = 0;
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  uint64_t ring_head_ = 0;
  uint64_t ring_tail_ = 0;
  struct {
    uint64_t queued = 0;
    uint64_t ring_head = 0;
  } last_signal_;
  uint32_t reads_in_flight_ = 0;
  bool owes_writable_ = false;
  std::array<Slot, kSendDepth> slots_{};
};

}  // namespace

std::unique_ptr<Lane> CreateRcLane(RcQueuePair connected) {
  return std::make_unique<RcLane>(std::move(connected));
}

}  // namespace wharf::verbs
