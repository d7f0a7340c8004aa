// The link's stream: frames out, frames in. Its lanes and timers are in link_lanes.cc.
#include "daemon/engine/link.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "daemon/engine/outbox.h"

namespace wharf::daemon {
namespace {

// Acknowledgements ride on other frames. One goes alone after this much data or time.
constexpr uint64_t kAcknowledgeBytes = uint64_t{256} << 10;
constexpr Duration kAcknowledgeDelay = std::chrono::milliseconds(10);

}  // namespace

Link::Link(Reactor& reactor, LinkHost& host, PeerIdentity peer, std::string traffic_class,
           bool loops_back)
    : reactor_(reactor),
      host_(host),
      peer_(std::move(peer)),
      traffic_class_(std::move(traffic_class)),
      loops_back_(loops_back),
      bulk_(*this, reactor.counters()),
      last_acknowledgement_(reactor.now()) {}

void Link::Flush() {
  AnnounceLane();
  // The lane refers to this until it is flushed.
  const wire::Greeting greeting{secret_, id_, peer_link_id_, bulk_.chunks_finished()};
  // The greeting invites chunks, which must not finish while an old lane may still be reading them.
  if (lane_ && !greeting_sent_ && (traits_.pulls || !bulk_.has_chunks() || lanes_retiring_ == 0)) {
    greeting_sent_ = SendFrame(wire::FrameKind::kGreeting, BytesOf(greeting));
  }
  if (greeted_ && greeting_sent_) {
    if (traits_.pulls && lanes_retiring_ == 0) {
      bulk_.ReadChunks(*lane_, traits_);
    }
    SendStream();
    if (!traits_.pulls) {
      bulk_.SendChunks(*lane_, sent_);
    }
  }
  if (lane_) {
    lane_->Flush();
  }
  if (waiting_since_ == TimePoint::max() && !unacknowledged_.empty()) {
    waiting_since_ = reactor_.now();
    reactor_.TickBy(waiting_since_ + kAcknowledgeDelay);
  }
}

bool Link::SendFrame(wire::FrameKind kind, Bytes payload) {
  const wire::FrameHeader header{kind, epoch_, sent_, received_};
  if (!lane_->SendFrame(BytesOf(header), payload)) {
    return false;
  }
  ++reactor_.counters().frames_sent;
  received_as_told_ = received_;
  must_acknowledge_ = false;
  return true;
}

void Link::SendStream() {
  const size_t room = traits_.max_frame_bytes - sizeof(wire::FrameHeader);
  while (sent_ < stream_end() || must_acknowledge_) {
    const Bytes unsent = unacknowledged_.bytes().subspan(sent_ - acknowledged_);
    const Bytes payload = unsent.first(std::min(unsent.size(), room));
    if (!SendFrame(wire::FrameKind::kStream, payload)) {
      return;
    }
    sent_ += payload.size();
  }
}

template <typename Step>
void Link::FailOnViolation(Step step) {
  try {
    step();
  } catch (const ProtocolViolation& violation) {
    Fail(WHARF_ERR_PROTOCOL, Name() + " sent a corrupt frame: " + violation.what());
  }
}

void Link::OnFrame(Bytes frame) {
  FailOnViolation([&] {
    const auto header = CopyOut<wire::FrameHeader>(frame);
    const Bytes payload = frame.subspan(sizeof header);
    Require(header.kind == wire::FrameKind::kStream || header.kind == wire::FrameKind::kGreeting,
            "its kind is unknown");
    ++reactor_.counters().frames_received;
    // The peer greets first, so a stream frame before that belongs to a greeting that was refused.
    const bool expected = greeted_ == (header.kind == wire::FrameKind::kStream);
    if (header.epoch != epoch_ || !expected) {
      ++reactor_.counters().frames_dropped;
    } else if (greeted_) {
      OnAcknowledged(header.acknowledged);
      OnStream(header.sequence, payload);
    } else {
      OnGreeting(header, CopyOut<wire::Greeting>(payload));
    }
  });
}

void Link::OnGreeting(const wire::FrameHeader& header, const wire::Greeting& greeting) {
  Require(greeting.secret == secret_, "it lacks the secret of the handshake");
  if (peer_link_id_ != 0 && peer_link_id_ != greeting.link_id) {
    Fail(WHARF_ERR_PEER_TIMEOUT, Name() + " has ended its side of the link; its log says why");
    return;
  }
  if (greeting.known_link_id != 0 && greeting.known_link_id != id_) {
    LoseLane("the peer still has a link that this node gave up");
    return;
  }
  peer_link_id_ = greeting.link_id;
  OnAcknowledged(header.acknowledged);
  reactor_.counters().bytes_replayed += sent_ - acknowledged_;
  sent_ = acknowledged_;
  bulk_.Resume(greeting.chunks_finished);
  greeted_ = true;
  round_trip_done_ = false;
  // Its acknowledgement proves the lane in this direction too.
  Send(MakeRecord(0, wire::Keepalive{}));
  if (outbox != nullptr) {
    outbox->OnAcknowledged(acknowledged_);
  }
}

void Link::OnAcknowledged(uint64_t offset) {
  if (offset <= acknowledged_) {
    return;
  }
  Require(offset <= stream_end(), "it acknowledges bytes that were never sent");
  unacknowledged_.Drop(offset - acknowledged_);
  acknowledged_ = offset;
  sent_ = std::max(sent_, offset);
  last_acknowledgement_ = reactor_.now();
  waiting_since_ = unacknowledged_.empty() ? TimePoint::max() : reactor_.now();
  round_trip_done_ = true;
  backoff_ = {};
  AnnounceLane();
  if (outbox != nullptr) {
    outbox->OnAcknowledged(offset);
  }
}

void Link::AnnounceLane() {
  if (announced_up_ != round_trip_done_ && !failed_) [[unlikely]] {
    announced_up_ = round_trip_done_;
    host_.OnLaneChanged(*this, announced_up_);
  }
}

void Link::OnStream(uint64_t sequence, Bytes payload) {
  Require(sequence <= received_, "it leaves a gap in the stream");
  if (payload.size() <= received_ - sequence) {
    reactor_.counters().frames_dropped += payload.empty() ? 0U : 1U;
    return;
  }
  payload = payload.subspan(received_ - sequence);
  received_ += payload.size();
  if (received_ - received_as_told_ >= kAcknowledgeBytes) {
    AcknowledgeSoon();
  }
  reactor_.TickBy(reactor_.now() + kAcknowledgeDelay);

  // Finish a record that the last frame cut: first its header, then the rest.
  while (!partial_record_.empty() && !payload.empty()) {
    const Bytes have = partial_record_.bytes();
    const size_t wanted = have.size() < sizeof(RecordHeader) ? sizeof(RecordHeader)
                                                             : CopyOut<RecordHeader>(have).length;
    const size_t taken = std::min(wanted - have.size(), payload.size());
    partial_record_.Append(payload.first(taken));
    payload = payload.subspan(taken);
    partial_record_.Drop(DispatchRecords(partial_record_.bytes()));
    if (failed_) {
      return;
    }
  }
  partial_record_.Append(payload.subspan(DispatchRecords(payload)));
}

// Returns how many bytes were whole records.
size_t Link::DispatchRecords(Bytes bytes) {
  size_t done = 0;
  while (bytes.size() - done >= sizeof(RecordHeader) && !failed_) {
    const Record record(CopyOut<RecordHeader>(bytes.subspan(done)), &bytes[done]);
    if (record.length() > bytes.size() - done) {
      break;
    }
    host_.OnRecord(*this, record);
    done += record.length();
  }
  return done;
}

std::byte* Link::OnChunkArriving(uint64_t ordinal, size_t length) {
  std::byte* into = nullptr;
  FailOnViolation([&] { into = bulk_.OnChunkArriving(ordinal, length); });
  return into;
}

void Link::OnChunkFinished(uint64_t ordinal) {
  FailOnViolation([&] { bulk_.OnChunkFinished(ordinal, traits_); });
}

}  // namespace wharf::daemon
