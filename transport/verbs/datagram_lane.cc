// A lane over UD or SRD. It cuts frames and chunks into datagrams, and puts them back in order. On
// UD it also repeats those that are lost.
#include "transport/verbs/datagram_lane.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <utility>

#include "transport/os/byte_queue.h"
#include "transport/verbs/datagram_endpoint.h"
#include "transport/verbs/send_window.h"

namespace wharf::verbs {
namespace {

constexpr size_t kDatagramFrameBytes = size_t{8} << 10;
// Waiting or unacknowledged, beyond which the lane takes nothing more.
constexpr size_t kMaxPieces = 2 * SendWindow::kSpan;
// An acknowledgement waits this long for a datagram to ride on, unless it is asked for.
constexpr Duration kAcknowledgeDelay = std::chrono::microseconds(250);
constexpr uint64_t kAskEvery = 16;
constexpr uint64_t kInFlightWhenCrowded = 2;

enum class PieceKind : uint8_t { kNone, kFramePart, kFrameEnd, kChunkBegin, kChunkPart };

struct DatagramHeader {
  uint64_t lane_tag;
  uint64_t received_beyond;  // Bit i: the sender has `received` + i.
  uint32_t received;         // The low bits of the first number that it lacks.
  uint32_t number;           // The low bits of this piece's.
  PieceKind kind;
  uint8_t wants_acknowledgement;
  uint8_t reserved[6] = {};
};

struct ChunkBegin {
  uint64_t ordinal;
  uint64_t length;
};

// The number nearest to `near` with these low bits.
uint64_t Widen(uint32_t low_bits, uint64_t near) {
  return near + static_cast<uint64_t>(static_cast<int32_t>(low_bits - static_cast<uint32_t>(near)));
}

class DatagramLane final : public EndpointLane, DatagramEndpoint::Sender {
 public:
  DatagramLane(LaneSetup setup, const std::shared_ptr<DatagramEndpoint>& endpoint)
      : EndpointLane(std::move(setup), endpoint),
        qp_(*endpoint),
        window_(this->setup().transport == Transport::kSrd) {
    set_local({.qp_number = qp_.qp_number(), .key = qp_.qkey(), .lane_tag = tag()});
  }

  LaneTraits traits() const override {
    return {.max_frame_bytes = kDatagramFrameBytes,
            .pulls = false,
            .device_index = setup().path.local.device_index};
  }

  bool SendFrame(std::span<const std::byte> header, std::span<const std::byte> payload) override {
    if (!Admit()) {
      return false;
    }
    size_t left = header.size() + payload.size();
    CountActivity(left);
    for (; left > piece_bytes(); left -= piece_bytes()) {
      AddCopy(PieceKind::kFramePart, piece_bytes());
    }
    AddCopy(PieceKind::kFrameEnd, left);
    copies_.Append(header);
    copies_.Append(payload);
    return true;
  }

  bool SendChunk(uint64_t ordinal, std::span<const std::byte> data) override {
    if (!Admit()) {
      return false;
    }
    CountActivity(data.size());
    const ChunkBegin begin{ordinal, data.size()};
    AddCopy(PieceKind::kChunkBegin, sizeof begin);
    copies_.Append(std::as_bytes(std::span(&begin, 1)));
    for (size_t offset = 0; offset < data.size(); offset += piece_bytes()) {
      pieces_.push_back(
          {.kind = PieceKind::kChunkPart,
           .length = static_cast<uint32_t>(std::min(data.size() - offset, piece_bytes())),
           .chunk_data = &data[offset]});
    }
    return true;
  }

  bool ReadChunk(uint64_t, std::span<std::byte>, uint32_t, uint64_t, uint32_t) override {
    std::abort();  // traits() says that this lane does not pull.
  }

  void Flush() override {
    if (running()) {
      Transmit(device().host().now());
    }
  }

 private:
  struct Piece {
    PieceKind kind;
    uint32_t length;
    const std::byte* chunk_data = nullptr;  // The caller's. The other kinds are in `copies_`.
    uint64_t copy_position = 0;
  };

  struct EarlyPiece {
    PieceKind kind;
    std::vector<std::byte> bytes;
  };

  size_t piece_bytes() const {
    return std::min<size_t>(mtu_bytes(), DatagramEndpoint::kMaxDatagramBytes) -
           sizeof(DatagramHeader);
  }

  bool Admit() {
    owes_writable_ |= pieces_.size() >= kMaxPieces;
    return pieces_.size() < kMaxPieces;
  }

  void AddCopy(PieceKind kind, size_t length) {
    pieces_.push_back(
        {.kind = kind, .length = static_cast<uint32_t>(length), .copy_position = copies_end_});
    copies_end_ += length;
  }

  std::span<const std::byte> BytesOf(const Piece& piece) const {
    return piece.chunk_data != nullptr
               ? std::span(piece.chunk_data, piece.length)
               : copies_.bytes().last(copies_end_ - piece.copy_position).first(piece.length);
  }

  void Transmit(TimePoint now) {
    const uint64_t available = window_.begin() + pieces_.size();
    const auto must_hold = [&] {
      return qp_.crowded() && window_.in_flight() >= kInFlightWhenCrowded;
    };
    for (std::optional<uint64_t> number;
         (number = window_.Next(available)) && !must_hold() && qp_.AwaitRoom(*this);) {
      const bool repeated = *number < window_.end();
      device().counters().datagrams_repeated.Add(repeated ? 1 : 0);
      window_.OnSent(*number, now);
      const Piece& piece = pieces_[*number - window_.begin()];
      Send(piece.kind, *number,
           repeated || window_.full() || must_hold() || *number % kAskEvery == 0, BytesOf(piece));
    }
    if (acknowledge_at_ <= now && qp_.AwaitRoom(*this)) {
      Send(PieceKind::kNone, 0, false, {});
    }
    qp_.Flush();
    // What is due already waits for room, or is Attend()'s.
    for (const TimePoint due : {acknowledge_at_, window_.deadline(),
                                After(window_.waiting_since(), kDoubtAddressAfter)}) {
      WakeBy(due > now ? due : TimePoint::max());
    }
  }

  void Send(PieceKind kind, uint64_t number, bool wants_acknowledgement,
            std::span<const std::byte> payload) {
    const DatagramHeader header{.lane_tag = remote().lane_tag,
                                .received_beyond = received_beyond_,
                                .received = static_cast<uint32_t>(received_),
                                .number = static_cast<uint32_t>(number),
                                .kind = kind,
                                .wants_acknowledgement = wants_acknowledgement};
    qp_.Queue({address(), remote(), tag()}, std::as_bytes(std::span(&header, 1)), payload);
    acknowledge_at_ = TimePoint::max();
  }

  void OnRoom() override { Flush(); }

  void OnStop() override {
    qp_.StopWaiting(*this);
    EndpointLane::OnStop();
  }

  void OnNewAddress() override { window_.OnNewPath(device().host().now()); }

  void Attend(TimePoint now) override {
    EndpointLane::Attend(now);
    if (running() && window_.waiting_since() != TimePoint::max()) {
      CheckSilence(window_.waiting_since(), now);
    }
    if (!running()) {
      return;
    }
    if (now >= window_.deadline()) {
      window_.OnDeadline();
    }
    Transmit(now);
    if (pieces_.empty() && copies_end_ == std::exchange(copies_end_at_last_wake_, copies_end_)) {
      copies_.ShrinkIfEmpty();
    }
    if (pieces_.size() < kMaxPieces && std::exchange(owes_writable_, false)) {
      receiver().OnLaneWritable();
    }
  }

  void OnMessage(std::span<const std::byte> message) override {
    DatagramHeader header{};
    if (message.size() < sizeof header) {
      FailCorrupt("a datagram is too short");
      return;
    }
    std::memcpy(&header, message.data(), sizeof header);
    const TimePoint now = device().host().now();
    OnAcknowledged(header, now);
    if (header.kind == PieceKind::kNone || !running()) {
      return;
    }
    const uint64_t ahead = Widen(header.number, received_) - received_;
    // A gap or a duplicate is news that the sender needs.
    if (header.wants_acknowledgement != 0 ||
        (setup().transport == Transport::kUd && (ahead != 0 || received_beyond_ != 0))) {
      acknowledge_at_ = now;
      WakeSoon();
    } else if (acknowledge_at_ == TimePoint::max()) {
      acknowledge_at_ = now + kAcknowledgeDelay;
      WakeBy(acknowledge_at_);
    }
    const std::span<const std::byte> payload = message.subspan(sizeof header);
    if (ahead == 0) {
      Accept(header.kind, payload);
      while (running() && (received_beyond_ & 1) != 0) {
        const auto early = early_.extract(received_);
        Accept(early.mapped().kind, early.mapped().bytes);
      }
    } else if (ahead < SendWindow::kSpan) {
      received_beyond_ |= uint64_t{1} << ahead;
      early_.try_emplace(received_ + ahead,
                         EarlyPiece{header.kind, {payload.begin(), payload.end()}});
    }
  }

  void OnAcknowledged(const DatagramHeader& header, TimePoint now) {
    const uint64_t before = window_.begin();
    if (!window_.OnAcknowledged(Widen(header.received, before), header.received_beyond, now)) {
      FailCorrupt("it acknowledges datagrams that were never sent");
      return;
    }
    for (uint64_t number = before; number < window_.begin(); ++number, pieces_.pop_front()) {
      copies_.Drop(pieces_.front().chunk_data == nullptr ? pieces_.front().length : 0);
    }
    if (owes_writable_ || window_.Next(window_.begin() + pieces_.size())) {
      WakeSoon();
    }
    WakeBy(window_.deadline());
  }

  void Accept(PieceKind kind, std::span<const std::byte> payload) {
    ++received_;
    received_beyond_ >>= 1;
    if (kind == PieceKind::kChunkPart && payload.size() <= chunk_left_ && !payload.empty()) {
      if (chunk_into_ != nullptr) {
        chunk_into_ = std::ranges::copy(payload, chunk_into_).out;
      }
      chunk_left_ -= payload.size();
      FinishChunkIfWhole();
    } else if (kind == PieceKind::kChunkBegin && payload.size() == sizeof(ChunkBegin) &&
               chunk_left_ == 0) {
      ChunkBegin begin{};
      std::memcpy(&begin, payload.data(), sizeof begin);
      CountActivity(begin.length);
      chunk_ordinal_ = begin.ordinal;
      chunk_left_ = begin.length;
      chunk_into_ = receiver().OnChunkArriving(begin.ordinal, begin.length);
      FinishChunkIfWhole();
    } else if ((kind == PieceKind::kFramePart || kind == PieceKind::kFrameEnd) &&
               partial_frame_.size() + payload.size() <= kDatagramFrameBytes) {
      AcceptFramePiece(payload, kind == PieceKind::kFrameEnd);
    } else {
      FailCorrupt("a datagram does not fit what came before it");
    }
  }

  void AcceptFramePiece(std::span<const std::byte> payload, bool last) {
    if (!last || !partial_frame_.empty()) {
      partial_frame_.Append(payload);
      payload = partial_frame_.bytes();
    }
    if (last) {
      CountActivity(payload.size());
      receiver().OnFrame(payload);
      partial_frame_.Drop(partial_frame_.size());
    }
  }

  void FinishChunkIfWhole() {
    if (chunk_left_ == 0 && running()) {
      receiver().OnChunkFinished(chunk_ordinal_);
    }
  }

  void FailCorrupt(const char* what) { Fail(what, absl::StatusCode::kDataLoss); }

  DatagramEndpoint& qp_;

  SendWindow window_;
  std::deque<Piece> pieces_;  // From window_.begin() on.
  ByteQueue copies_;
  uint64_t copies_end_ = 0;
  uint64_t copies_end_at_last_wake_ = 0;
  bool owes_writable_ = false;

  uint64_t received_ = 0;
  uint64_t received_beyond_ = 0;
  std::map<uint64_t, EarlyPiece> early_;
  TimePoint acknowledge_at_ = TimePoint::max();
  ByteQueue partial_frame_;
  uint64_t chunk_ordinal_ = 0;
  uint64_t chunk_left_ = 0;
  std::byte* chunk_into_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RdmaLane>> CreateDatagramLane(LaneSetup setup) {
  const auto endpoint = DatagramEndpoint::Share(setup);
  if (!endpoint.ok()) {
    return endpoint.status();
  }
  return std::make_unique<DatagramLane>(std::move(setup), *endpoint);
}

}  // namespace wharf::verbs
