// A lane over DC. It keeps each request until it is complete, since a DCI may be taken back at any
// moment, and numbers its frames, so that the peer drops those that come twice.
#include "transport/verbs/dc_lane.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <utility>

#include "transport/os/byte_queue.h"
#include "transport/verbs/dc_endpoint.h"
#include "transport/verbs/qp_states.h"

namespace wharf::verbs {
namespace {

constexpr size_t kMaxDcRequests = 64;
constexpr size_t kMaxDcFrameBytesQueued = size_t{128} << 10;
// Reads begin only if the peer's lane was running this recently, which is less than any peer
// timeout.
constexpr Duration kPulseValidity = std::chrono::milliseconds(50);

struct DcHeader {
  uint64_t lane_tag;
  uint64_t number;
};
constexpr size_t kDcOverheadBytes = sizeof(ReceiveTag) + sizeof(DcHeader);

class DcLane final : public EndpointLane, DciUser {
 public:
  DcLane(LaneSetup setup, const std::shared_ptr<DcEndpoint>& endpoint, Pulse& pulse)
      : EndpointLane(std::move(setup), endpoint), endpoint_(*endpoint), pulse_(pulse) {
    SetPulse(tag());
    set_local({.qp_number = endpoint_.qp_number(),
               .max_reads = MaxReadsOf(device().attributes()),
               .receive_tag = endpoint_.receive_tag(),
               .key = endpoint_.key(),
               .lane_tag = tag(),
               .pulse_address = reinterpret_cast<uintptr_t>(&pulse.own),
               .pulse_key = endpoint_.pulse_mr().rkey});
  }

  ~DcLane() override {
    SetPulse(0);
    if (to_close_) {
      to_close_->Close();
    }
    endpoint_.ReturnPulse(pulse_);
  }

  LaneTraits traits() const override {
    return {.max_frame_bytes = ReceivePool::kBufferBytes - kDcOverheadBytes,
            .pulls = true,
            .device_index = setup().path.local.device_index};
  }

  bool SendFrame(std::span<const std::byte> header, std::span<const std::byte> payload) override {
    if (!Admit(frames_.size() < kMaxDcFrameBytesQueued)) {
      return false;
    }
    const size_t length = kDcOverheadBytes + header.size() + payload.size();
    const DcHeader own{remote().lane_tag, frames_sent_++};
    std::byte* message = frames_.Extend(length);
    std::memcpy(message, &remote().receive_tag, sizeof(ReceiveTag));
    std::memcpy(message + sizeof(ReceiveTag), &own, sizeof own);
    std::ranges::copy(payload, std::ranges::copy(header, message + kDcOverheadBytes).out);
    requests_.push_back({.kind = Request::kFrame, .frame_bytes = length});
    CountActivity(length);
    return true;
  }

  bool SendChunk(uint64_t, std::span<const std::byte>) override {
    std::abort();  // traits() says that this lane pulls.
  }

  bool ReadChunk(uint64_t ordinal, std::span<std::byte> into, uint32_t local_key,
                 uint64_t remote_address, uint32_t remote_key) override {
    // Each may bring a read of the pulse, and those beyond the limit would hold up the frames.
    const size_t most = std::max(std::min(local().max_reads, remote().max_reads) / 2, 1U);
    if (!Admit(chunks_.size() < most)) {
      return false;
    }
    chunks_.push_back(ordinal);
    ++chunks_unguarded_;
    needs_pulse_ = true;
    if (!into.empty()) {
      requests_.push_back({.kind = Request::kRead,
                           .into = {reinterpret_cast<uintptr_t>(into.data()),
                                    static_cast<uint32_t>(into.size()), local_key},
                           .remote_address = remote_address,
                           .remote_key = remote_key});
      device().counters().reads.Add();
    }
    CountActivity(into.size());
    return true;
  }

  void Flush() override {
    if (!running()) {
      return;
    }
    if (std::exchange(needs_pulse_, false)) {
      requests_.push_back(PulseRequest());
      requests_.back().chunks = std::exchange(chunks_unguarded_, 0);
    }
    endpoint_.pool().Submit(*this);
  }

 private:
  struct Request {
    enum { kFrame, kRead, kPulse } kind;
    size_t frame_bytes = 0;
    ibv_sge into{};
    uint64_t remote_address = 0;
    uint32_t remote_key = 0;
    size_t chunks = 0;    // That a pulse vouches for.
    bool blocks = false;  // Nothing follows this pulse until it is complete.
  };

  Request PulseRequest() const {
    return {.kind = Request::kPulse,
            .into = {reinterpret_cast<uintptr_t>(&pulse_.peers), sizeof pulse_.peers,
                     endpoint_.pulse_mr().lkey},
            .remote_address = remote().pulse_address,
            .remote_key = remote().pulse_key};
  }

  // Before any buffer goes back to its owner.
  void SetPulse(uint64_t value) { std::atomic_ref(pulse_.own).store(value); }

  bool Admit(bool has_room) {
    const bool admitted = has_room && requests_.size() < kMaxDcRequests;
    owes_writable_ |= !admitted;
    return admitted;
  }

  size_t unposted() const override {
    const bool blocked = posted_ > 0 && requests_[posted_ - 1].blocks;
    return running() && !blocked ? requests_.size() - posted_ : 0;
  }

  bool FitsNext(const Dci& dci) const override {
    return dci.HasRoom(requests_[posted_].frame_bytes);
  }

  void PostNext(Dci& dci, uint16_t stream) override {
    if (requests_[posted_].kind == Request::kRead &&
        device().host().now() >= pulse_seen_at_ + kPulseValidity) {
      requests_.insert(requests_.begin() + static_cast<ptrdiff_t>(posted_), PulseRequest())
          ->blocks = true;
    }
    const Request& request = requests_[posted_++];
    const Dci::Addressing addressing{this, stream, address(), remote()};
    if (request.kind == Request::kFrame) {
      dci.Send(addressing, frames_.bytes().subspan(frame_bytes_posted_, request.frame_bytes));
      frame_bytes_posted_ += request.frame_bytes;
    } else {
      dci.Read(addressing, request.into, request.remote_address, request.remote_key);
    }
  }

  void OnCompleted() override {
    const Request request = requests_.front();
    requests_.pop_front();
    --posted_;
    frames_.Drop(request.frame_bytes);
    frame_bytes_posted_ -= request.frame_bytes;
    if (request.kind == Request::kPulse) {
      OnPulse(request.chunks);
    } else if (request.kind == Request::kFrame && ask_for_pulse_at_ == TimePoint::max()) {
      ask_for_pulse_at_ = device().host().now() + kDoubtAddressAfter;
      WakeBy(ask_for_pulse_at_);
    }
    if (owes_writable_ || chunks_landed_ > 0) {
      has_progressed_ = true;
      WakeSoon();
    }
  }

  void OnPulse(size_t chunks) {
    if (std::atomic_ref(pulse_.peers).load() != remote().lane_tag) {
      Fail("the peer has ended its side of the lane");
      return;
    }
    pulse_seen_at_ = device().host().now();
    ask_for_pulse_at_ = TimePoint::max();
    chunks_landed_ += chunks;
  }

  void OnTakenBack() override { posted_ = frame_bytes_posted_ = 0; }
  void OnCompletionError(ibv_wc_status status) override { FailWithCompletion(status); }
  void OnNoDci(const absl::Status& error) override { Fail(std::string(error.message())); }
  void ReviewBy(TimePoint time) override { WakeBy(time); }

  void OnStart() override {
    EndpointLane::OnStart();
    endpoint_.pool().set_owner(endpoint_.weak_from_this());
  }

  void OnStop() override {
    SetPulse(0);
    to_close_ = endpoint_.pool().Leave(*this);
    EndpointLane::OnStop();
  }

  void OnNewAddress() override { endpoint_.pool().Redirect(*this); }

  void Attend(TimePoint now) override {
    EndpointLane::Attend(now);
    for (; chunks_landed_ > 0 && running(); --chunks_landed_) {
      const uint64_t ordinal = chunks_.front();
      chunks_.pop_front();
      receiver().OnChunkFinished(ordinal);
    }
    if (running() && std::exchange(has_progressed_, false) &&
        std::exchange(owes_writable_, false)) {
      receiver().OnLaneWritable();
    }
    if (!running()) {
      return;
    }
    // The DCT takes frames for a lane that is gone, so only the pulse can tell.
    if (now >= ask_for_pulse_at_) {
      ask_for_pulse_at_ = TimePoint::max();
      needs_pulse_ = true;
      frames_.ShrinkIfEmpty();
      Flush();
    }
    WakeBy(ask_for_pulse_at_);
    endpoint_.pool().Review(*this, now);
    if (unanswered_since() != TimePoint::max()) {
      CheckSilence(unanswered_since(), now);
    }
  }

  void OnMessage(std::span<const std::byte> message) override {
    DcHeader header{};
    if (message.size() < sizeof header) {
      Fail("a message is too short", absl::StatusCode::kDataLoss);
      return;
    }
    std::memcpy(&header, message.data(), sizeof header);
    endpoint_.pool().OnHeard(*this, device().host().now());
    ask_for_pulse_at_ = TimePoint::max();
    if (header.number > frames_received_) {
      Fail("a frame is missing");
    } else if (header.number == frames_received_) {
      ++frames_received_;
      CountActivity(message.size());
      receiver().OnFrame(message.subspan(sizeof header));
    }
  }

  DcEndpoint& endpoint_;
  Pulse& pulse_;
  std::shared_ptr<Dci> to_close_;

  std::deque<Request> requests_;  // The first `posted_` are in flight.
  size_t posted_ = 0;
  ByteQueue frames_;
  size_t frame_bytes_posted_ = 0;
  uint64_t frames_sent_ = 0;
  uint64_t frames_received_ = 0;
  bool owes_writable_ = false;
  bool has_progressed_ = false;

  std::deque<uint64_t> chunks_;  // The ordinals of those not yet finished.
  size_t chunks_unguarded_ = 0;  // At its back, with no pulse behind them yet.
  size_t chunks_landed_ = 0;     // At its front.
  bool needs_pulse_ = false;
  TimePoint pulse_seen_at_;
  TimePoint ask_for_pulse_at_ = TimePoint::max();
};

}  // namespace

absl::StatusOr<std::unique_ptr<RdmaLane>> CreateDcLane(LaneSetup setup) {
  const auto endpoint = DcEndpoint::Share(setup);
  if (!endpoint.ok()) {
    return endpoint.status();
  }
  Pulse* pulse = (*endpoint)->TakePulse();
  if (pulse == nullptr) {
    return absl::ResourceExhaustedError("this class has as many DC lanes as one port can have");
  }
  return std::make_unique<DcLane>(std::move(setup), *endpoint, *pulse);
}

}  // namespace wharf::verbs
