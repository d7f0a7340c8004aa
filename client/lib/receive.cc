#include "client/lib/receive.h"

#include <algorithm>
#include <new>
#include <utility>

#include "client/lib/thresholds.h"
#include "client/lib/worker.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

// Sinks wait on the sender's progress, so they leave requests for what does not.
constexpr uint32_t kMaxSinks = wire::kMaxRequests / 2;

}  // namespace

ReceiveOperation::ReceiveOperation(Worker& worker, const Envelope& envelope,
                                   const wire::Announce& announce)
    : Operation(worker, envelope.endpoint, Direction::kInbound, kEventType, nullptr),
      envelope_(envelope),
      announce_(announce) {}

ReceiveOperation::ReceiveOperation(Worker& worker, const Envelope& envelope, Bytes data)
    : ReceiveOperation(worker, envelope, wire::Announce{}) {
  arrived_inline_.emplace(data.begin(), data.end());
  released_ = true;
}

void ReceiveOperation::Match(Destination destination) {
  message_ = nullptr;
  context_ = destination.context;
  destination_ = std::move(destination);
  device_region_ = Use(destination_->buffer.gpu().region);
  Wake();
}

void ReceiveOperation::Discard() {
  discarded_ = true;
  Match({});
}

void ReceiveOperation::Refuse(wharf_status_t status) {
  End(status);
  Discard();
}

void ReceiveOperation::RefuseIfUnmatched(wharf_status_t status) {
  if (!destination_) {
    End(status);
  }
}

void ReceiveOperation::OnChunk(Worker& worker, Channel& channel, const Record& record) {
  const auto chunk = record.As<wire::Chunk>();
  const Bytes data = record.PayloadAfter(chunk);
  if (auto* receive = worker.operations.Find<ReceiveOperation>(chunk.receive, channel)) {
    Require(receive->streamed_ && Contains(receive->wanted_, chunk.offset, data.size()),
            "a chunk was not asked for");
    receive->TakeChunk(chunk.offset, data);
    worker.bulk_bytes_copied += data.size();
    receive->arrived_ += data.size();
    if (receive->arrived_ >= receive->wanted_ || receive->status_ != WHARF_OK) {
      receive->Wake();
    }
  }
}

void ReceiveOperation::TakeChunk(uint64_t offset, Bytes data) {
  Buffer& buffer = destination_->buffer;
  if (gathered_ && (offset != gathered_offset_ + gathered_bytes_ ||
                    gathered_bytes_ + data.size() > kStagingSlotBytes)) {
    WriteGathered();
  }
  if (!gathered_ && buffer.gpu().on_gpu()) {
    gathered_ = worker_.sink_staging.Take(channel_.stream_slots);
    gathered_offset_ = offset;
    gathered_bytes_ = 0;
  }
  if (gathered_) {
    CopyBytes(gathered_.DataFor(buffer.gpu()) + gathered_bytes_, data);
    gathered_bytes_ += data.size();
  } else {
    Copied(buffer.Write(offset, data));
  }
}

void ReceiveOperation::WriteGathered() {
  if (const StagingPool::Slot slot = std::move(gathered_)) {
    Copied(destination_->buffer.Write(gathered_offset_, {slot.data(), gathered_bytes_}));
  }
}

void ReceiveOperation::OnWritten(Worker& worker, Channel& channel, const wire::Written& written) {
  auto* receive = worker.operations.Find<ReceiveOperation>(written.receive, channel);
  if (receive == nullptr) {
    return;
  }
  if (written.status == WHARF_OK) {
    Require(receive->lent_ && written.length <= receive->wanted_, "a write was not asked for");
    receive->arrived_ += written.length;
  } else {
    receive->lent_ = false;
    receive->Fail(receive->ending_ != WHARF_OK ? receive->ending_ : StatusFromWire(written.status));
  }
  receive->Wake();
}

bool ReceiveOperation::OnAnswer(const Request& request, Bytes /*payload*/) {
  if (request.slot) {
    Buffer& buffer = destination_->buffer;
    Copied(buffer.Write(request.offset, {request.slot.DataFor(buffer.gpu()), request.length}));
    worker_.bulk_bytes_copied += request.length;
  } else if (!destination_->buffer.is_simple()) {
    worker_.copier.gpu_bytes_nic += request.length;
  }
  arrived_ += request.length;
  return true;
}

Operation::Outcome ReceiveOperation::Step() {
  if (!destination_ && ending_ == WHARF_OK && status_ == WHARF_OK) {
    return State::kWaiting;
  }
  if (destination_ && !begun_ && status_ == WHARF_OK && (ending_ == WHARF_OK || arrived_inline_)) {
    if (AwaitsGpu()) {
      return Obstacle::kGpu;
    }
    if (status_ == WHARF_OK) {
      Begin();
    }
  }
  const auto complete = [this] { return begun_ && arrived_ >= wanted_; };
  if (complete()) {
    WriteGathered();
  }
  if (!complete() && ending_ != WHARF_OK) {
    // Sinks that are already full still report so, and then nothing is missing after all.
    const bool may_complete = granted_ == wanted_ && !sinks_.empty() && AwaitsAnswers();
    if (!may_complete) {
      Fail(ending_);
    }
  }
  if (status_ == WHARF_OK && ending_ == WHARF_OK && !GrantSinks()) {
    return Obstacle::kSink;
  }
  if (status_ != WHARF_OK || (ending_ != WHARF_OK && !complete())) {
    GiveUp();
  } else if (complete()) {
    Release(WHARF_OK);
  }
  const bool sender_may_write = lent_ && !complete() && !peer_is_gone();
  const bool finished = status_ != WHARF_OK || complete();
  return finished && !sender_may_write && !AwaitsAnswers() ? State::kDone : State::kWaiting;
}

bool ReceiveOperation::AwaitsGpu() {
  // No operation outlasts its channel, but a message that has arrived must not be lost with it.
  return Awaits(peer_is_gone() ? destination_->buffer.Await() : destination_->buffer.Poll());
}

void ReceiveOperation::Begin() {
  begun_ = true;
  if (arrived_inline_) {
    wanted_ = granted_ = arrived_ = std::min(arrived_inline_->size(), destination_->buffer.size());
    Copied(destination_->buffer.Write(0, Bytes(*arrived_inline_).first(wanted_)));
    return;
  }
  PeerMemory* peer = channel_.peer_memory();
  const PeerMemory::Range source = peer != nullptr && !discarded_
                                       ? peer->Map(announce_.source, announce_.length)
                                       : PeerMemory::Range();
  if (destination_->borrows) {
    BeginBorrowing(source);
    if (source.mapping || status_ != WHARF_OK) {
      return;
    }
  }
  wanted_ = std::min<uint64_t>(announce_.length, destination_->buffer.size());
  UseRegion();
  if (wanted_ == 0) {
    Release(WHARF_OK);
  } else if (source.mapping) {
    ReadMapped(source);
  } else if (channel_.direct() != nullptr || announce_.can_push == 0 ||
             !(region_ || (wanted_ >= kStagedBytes && worker_.sink_staging.Prepare()))) {
    GrantRest(0, /*last=*/may_release_early());
  }
}

void ReceiveOperation::UseRegion() {
  const Buffer::Part* device = destination_->buffer.device_part();
  if (device == nullptr) {
    start_ = destination_->buffer.data();
    region_ = Use(worker_.locator.FindRegion(start_, wanted_));
    return;
  }
  start_ = device->bytes.data();
  const Bytes bytes(start_, wanted_);
  if (channel_.peer_memory() == nullptr) {
    region_ = announce_.can_push != 0 ? UseNic(device->where, bytes) : nullptr;
  } else if (announce_.can_write_gpu != 0 && announce_.source.region == 0 &&
             wanted_ >= kRegisteredBytes) {
    region_ = worker_.client.registrations().AcquireFor(WHARF_GPU_IPC, device->where, bytes);
  }
}

void ReceiveOperation::BeginBorrowing(const PeerMemory::Range& source) {
  Borrowed& borrowed = borrowed_.emplace();
  if (source.mapping) {
    borrowed.loan = {source, channel_.id(), announce_.send};
    released_ = true;  // By the application, later.
    if (!channel_.direct()->CopyUnlessGone([] {})) {
      Fail(WHARF_ERR_PEER_EXITED);
    }
    return;
  }
  borrowed.copy.reset(new (std::nothrow)
                          std::byte[std::min<uint64_t>(announce_.length, PTRDIFF_MAX)]);
  if (!borrowed.copy) {
    Fail(WHARF_ERR_NO_MEMORY);
    return;
  }
  destination_->buffer = Buffer(borrowed.copy.get(), announce_.length);
}

void ReceiveOperation::ReadMapped(const PeerMemory::Range& source) {
  uint64_t own_part = wanted_;
  if (region_ && wanted_ >= kSplitCopyBytes) {
    own_part = wanted_ / 2 & ~uint64_t{kWriterSpacing - 1};
    GrantRest(own_part, /*last=*/false);
  }
  granted_ = wanted_;
  if (channel_.direct()->CopyUnlessGone(
          [&] { Copied(destination_->buffer.Write(0, source.bytes.first(own_part))); })) {
    arrived_ += own_part;
    worker_.bulk_bytes_copied += own_part;
    Release(status_);
  } else {
    Fail(WHARF_ERR_PEER_EXITED);
  }
}

// Has the sender's own CPU deliver everything from `offset` on.
void ReceiveOperation::GrantRest(uint64_t offset, bool last) {
  wire::Grant grant{announce_.send,        id(), offset, wanted_ - offset,
                    wire::Method::kStream, last, 0,      {}};
  if (region_ && channel_.peer_memory() != nullptr) {
    const wire::LocalRange range = region_->RangeOf(start_ + offset, 0);
    grant.method =
        destination_->buffer.is_simple() ? wire::Method::kWrite : wire::Method::kWriteGpu;
    grant.destination = {range.region, range.offset};
    lent_ = true;
  }
  channel_.Send(grant);
  granted_ = wanted_;
  streamed_ = true;
  released_ = last;
}

// Returns false if it must wait for room.
bool ReceiveOperation::GrantSinks() {
  while (granted_ < wanted_) {
    std::optional<Piece> piece;
    if (channel_.asked(Server::kDaemon) < kMaxSinks && CanAsk(Server::kDaemon)) {
      piece = PieceOf(region_.get(), region_ ? start_ + granted_ : nullptr, wanted_ - granted_,
                      worker_.sink_staging, channel_.sink_slots);
      // Other senders hold every slot, and may be paused.
      if (!piece && channel_.sink_slots == 0) {
        GrantRest(granted_, /*last=*/may_release_early());
        return true;
      }
    }
    if (!piece) {
      return status_ != WHARF_OK;
    }
    const uint64_t offset = std::exchange(granted_, granted_ + piece->range.length);
    const uint64_t length = piece->range.length;
    const wire::RequestId sink =
        Ask({.offset = offset, .length = length, .slot = std::move(piece->slot)},
            wire::OpenSink{0, piece->range});
    std::erase_if(sinks_, [this](wire::RequestId id) { return !channel_.IsUnanswered(id); });
    sinks_.push_back(sink);
    released_ = granted_ == wanted_ && may_release_early();
    channel_.Send(wire::Grant{
        announce_.send, id(), offset, length, wire::Method::kPush, released_, sink, {}});
  }
  return true;
}

void ReceiveOperation::Release(wharf_status_t status) {
  if (!std::exchange(released_, true)) {
    channel_.Send(wire::Release{announce_.send, status});
  }
}

void ReceiveOperation::GiveUp() {
  const wharf_status_t cause = status_ != WHARF_OK ? status_ : ending_;
  Release(cause == WHARF_ERR_CANCELLED ? WHARF_ERR_ABORTED : cause);
  if (!std::exchange(sinks_cancelled_, true)) {
    for (const wire::RequestId sink : sinks_) {
      worker_.daemon.Send(MakeRecord(channel_.id(), wire::CancelSink{sink}));
    }
  }
}

void ReceiveOperation::Report() {
  if (message_ != nullptr) {
    worker_.inbox.OnLost(*message_, status_);
  } else if (discarded_) {
    return;
  } else if (borrowed_ && status_ == WHARF_OK) {
    worker_.inbox.Lend(envelope_, *std::move(borrowed_), context_);
  } else {
    const bool truncated = status_ == WHARF_OK && wanted_ < envelope_.length;
    wharf_event_t event = envelope_.ToEvent(truncated ? WHARF_ERR_TRUNCATED : status_, context_);
    if (status_ != WHARF_OK && granted_ != 0) {
      event.flags |= WHARF_EVENT_OUTCOME_UNKNOWN;
    }
    worker_.events.Push(event);
  }
}

}  // namespace wharf::client
