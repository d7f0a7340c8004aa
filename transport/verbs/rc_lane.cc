#include "transport/verbs/rc_lane.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <utility>

#include "transport/os/random.h"
#include "transport/verbs/memory.h"
#include "transport/verbs/qp_states.h"
#include "transport/verbs/send_ring.h"

namespace wharf::verbs {
namespace {

constexpr uint32_t kSendDepth = 64;
constexpr size_t kRingBytes = size_t{128} << 10;
constexpr uint32_t kPsnMask = (1 << 24) - 1;

// Only a completion frees queue slots and ring space, its own and those of all earlier requests. A
// send asks for one when this much has gone without.
constexpr uint32_t kSignalRequests = kSendDepth / 4;
constexpr size_t kSignalBytes = kRingBytes / 4;
// So whatever is refused has a completion to wait for: the unsignalled tail, the space skipped at
// the ring's end and the longest message always fit.
static_assert(kSignalBytes + 2 * ReceivePool::kBufferBytes <= kRingBytes);

// Frames are copied to a ring of registered memory and sent from there. Chunks are RDMA reads.
class RcLane final : public RdmaLane, QpHandler {
 public:
  RcLane(LaneSetup setup, RegisteredBuffer buffer, SharedQueues::Member member)
      : RdmaLane(std::move(setup)),
        counters_(device().counters()),
        buffer_(std::move(buffer)),
        member_(std::move(member)) {
    set_local({.qp_number = member_.qp()->qp_num,
               .first_psn = static_cast<uint32_t>(RandomId() & kPsnMask),
               .max_reads = MaxReadsOf(device().attributes()),
               .receive_tag = member_.receive_tag()});
  }

  LaneTraits traits() const override {
    return {.max_frame_bytes = ReceivePool::kBufferBytes - sizeof(ReceiveTag),
            .pulls = true,
            .device_index = setup().path.local.device_index};
  }

  bool SendFrame(std::span<const std::byte> header, std::span<const std::byte> payload) override {
    const size_t length = sizeof(ReceiveTag) + header.size() + payload.size();
    if (!Admit(ring_.Fits(length))) {
      return false;
    }
    CountActivity(length);
    const std::span<std::byte> message = ring_.Take(buffer_.bytes(), length);
    std::memcpy(message.data(), &remote().receive_tag, sizeof(ReceiveTag));
    std::ranges::copy(payload, std::ranges::copy(header, message.data() + sizeof(ReceiveTag)).out);

    const bool signal = queued_ + 1 - last_signal_.queued >= kSignalRequests ||
                        ring_.head() - last_signal_.ring_head >= kSignalBytes;
    Slot& slot = Queue(IBV_WR_SEND, buffer_.Describe(message), signal);
    if (length <= member_.inline_bytes()) {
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
    if (!Admit(reads_in_flight_ < max_reads())) {
      return false;
    }
    const ibv_sge destination{.addr = reinterpret_cast<uintptr_t>(into.data()),
                              .length = static_cast<uint32_t>(into.size()),
                              .lkey = local_key};
    Slot& slot = Queue(IBV_WR_RDMA_READ, destination, /*signal=*/true);
    slot.request.wr.rdma = {.remote_addr = remote_address, .rkey = remote_key};
    slot.ordinal = ordinal;
    ++reads_in_flight_;
    CountActivity(into.size());
    counters_.reads.Add();
    return true;
  }

  void Flush() override {
    if (!running() || posted_ == queued_) {
      return;
    }
    SlotAt(queued_ - 1).request.next = nullptr;
    ibv_send_wr* refused = nullptr;
    if (const int cause = ibv_post_send(member_.qp(), &SlotAt(posted_).request, &refused)) {
      Fail("cannot post: " + std::generic_category().message(cause));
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

  // This end's data, acknowledgements and read responses all get its marks.
  absl::Status OnConnect() override {
    const Path& path = setup().path;
    ibv_qp_attr attributes = ReliableAttributes(path.local.port, mtu_bytes(), max_reads());
    attributes.ah_attr = AddressVector(path, setup().marks.dscp, setup().marks.service_level);
    attributes.dest_qp_num = remote().qp_number;
    attributes.rq_psn = remote().first_psn;
    attributes.sq_psn = local().first_psn;
    const int cause =
        MoveQp(member_.qp(), attributes,
               {{IBV_QPS_INIT, kPortMask | IBV_QP_ACCESS_FLAGS},
                {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
                kReadyToSendReliably});
    return cause == 0 ? absl::OkStatus()
                      : PathError(path, "cannot connect the QP: " + ResolutionErrorText(cause));
  }

  void OnStart() override { dispatcher().Attach(local().qp_number, *this); }
  void OnStop() override { dispatcher().Detach(local().qp_number); }

  uint32_t max_reads() const { return std::min(local().max_reads, remote().max_reads); }
  Slot& SlotAt(uint64_t id) { return slots_[id % kSendDepth]; }

  bool Admit(bool has_room) {
    const bool admitted = has_room && queued_ - completed_ < kSendDepth;
    owes_writable_ |= !admitted;
    return admitted;
  }

  Slot& Queue(ibv_wr_opcode opcode, const ibv_sge& memory, bool signal) {
    Slot& slot = SlotAt(queued_);
    slot.memory = memory;
    slot.ring_head = ring_.head();
    slot.request.wr_id = queued_++;
    slot.request.next = &SlotAt(queued_).request;
    slot.request.sg_list = &slot.memory;
    slot.request.num_sge = memory.length > 0 ? 1 : 0;  // To some NICs, a length of 0 is 2 GiB.
    slot.request.opcode = opcode;
    slot.request.send_flags = 0;
    if (signal) {
      slot.request.send_flags = IBV_SEND_SIGNALED;
      last_signal_ = {queued_, ring_.head()};
      counters_.signalled.Add();
    }
    return slot;
  }

  void OnReceived(std::span<const std::byte> message) override {
    if (message.size() < sizeof(ReceiveTag) ||
        std::memcmp(message.data(), &local().receive_tag, sizeof(ReceiveTag)) != 0) {
      Fail("a message is not for this lane", absl::StatusCode::kDataLoss);
    } else if (running()) {
      CountActivity(message.size());
      receiver().OnFrame(message.subspan(sizeof(ReceiveTag)));
    }
  }

  void OnSendCompleted(uint64_t work_request_id) override {
    const Slot& slot = SlotAt(work_request_id);
    completed_ = work_request_id + 1;
    ring_.FreeUpTo(slot.ring_head);
    if (slot.request.opcode == IBV_WR_RDMA_READ && running()) {
      --reads_in_flight_;
      receiver().OnChunkFinished(slot.ordinal);
    }
    if (running() && std::exchange(owes_writable_, false)) {
      receiver().OnLaneWritable();
    }
  }

  void OnCompletionError(const ibv_wc& completion) override {
    if (running()) {
      FailWithCompletion(completion.status);
    }
  }

  void OnFailure(absl::Status error) override { Fail(std::string(error.message())); }

  Counters& counters_;
  // Destroyed bottom-up, so the QP is gone before its buffer.
  RegisteredBuffer buffer_;
  SharedQueues::Member member_;
  SendRing<kRingBytes> ring_;

  // Counts of work requests. None wraps.
  uint64_t queued_ = 0;
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  struct {
    uint64_t queued = 0;
    uint64_t ring_head = 0;
  } last_signal_;
  uint32_t reads_in_flight_ = 0;
  bool owes_writable_ = false;
  std::array<Slot, kSendDepth> slots_{};
};

}  // namespace

absl::StatusOr<std::unique_ptr<RdmaLane>> CreateRcLane(LaneSetup setup) {
  ibv_pd& pd = setup.device.pd();
  absl::StatusOr<RegisteredBuffer> buffer = RegisteredBuffer::Create(pd, kRingBytes);
  if (!buffer.ok()) {
    return buffer.status();
  }
  auto member = setup.device.queues().CreateQp(kSendDepth, [&](ibv_qp_init_attr& attributes) {
    attributes.qp_type = IBV_QPT_RC;
    return ibv_create_qp(&pd, &attributes);
  });
  if (!member.ok()) {
    return member.status();
  }
  return std::make_unique<RcLane>(std::move(setup), *std::move(buffer), *std::move(member));
}

}  // namespace wharf::verbs
