#include "daemon/engine/outbox.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "daemon/engine/scheduler.h"

namespace wharf::daemon {
namespace {

constexpr uint64_t kMaxRecordBatchBytes = uint64_t{512} << 10;
// While others wait, a record may still pass them if all such stay under this part of the traffic.
// So a grant or a short message does not wait for the window.
constexpr uint64_t kBytesPerFreeByte = 64;

// A rate limit makes up for this much time in which the engine was not running.
constexpr Duration kRateBurst = std::chrono::milliseconds(20);
constexpr uint64_t kPiecesPerSecondAtLimit = 1000;

}  // namespace

Outbox::Outbox(Reactor& reactor, Link& link, ClassState& traffic_class,
               std::shared_ptr<PeerQueue> peer)
    : link_(link), reactor_(reactor), class_(traffic_class), peer_(std::move(peer)) {
  link_.outbox = this;
  peer_->Add(*this);
}

Outbox::~Outbox() {
  while (!orphans_.empty()) {
    DropOrphan(*orphans_.begin()->first);
  }
  link_.outbox = nullptr;
  peer_->Remove(*this);
  std::erase(class_.line, this);
}

std::shared_ptr<Meter> Outbox::MakeMeter(const Client& client, Meters& meters) const {
  auto meter = std::make_shared<Meter>();
  meter->names[kByClass] = link_.traffic_class();
  meter->names[kByTenant] = client.identity.tenant;
  meter->names[kByClient] = absl::StrCat(client.id, " ", client.identity.command);
  meter->names[kByPeer] = link_.loops_back() ? "(this node)" : link_.peer().address;
  meter->link_wait = wait_;
  if (meters.Add(meter)) {
    reactor_.Offload([&meters] { meters.Read(); });
  }
  return meter;
}

void Outbox::Join(Flow& flow, const Client& client, Meters& meters) {
  FairShare& tenant = tenants_[client.identity.tenant];
  FairShare& own = clients_.try_emplace(client.id, class_.shares, client).first->second.share;
  if (tenant.parent() == nullptr) {
    tenant.Join(shares_);
  }
  if (own.parent() == nullptr) {
    own.Join(tenant);
    ++*class_.senders;
    meters_[client.id] = MakeMeter(client, meters);
  }
  flow.Join(own);
  flow.outbox = this;
  flow.meter = meters_[client.id].get();
  flow.buffer = {reactor_.buffers(), client.identity.tenant};
}

void Outbox::Leave(Flow& flow, uint64_t client, const std::string& tenant_name) {
  FairShare& own = *flow.parent();
  FairShare& tenant = *own.parent();
  flow.Leave();
  flow.NoteCredit(/*lacking=*/false);
  Queue(flow, -flow.queued_bytes);
  if (!own.has_members()) {
    own.Leave();
    clients_.erase(client);
    --*class_.senders;
    flow.meter->closed.store(true, std::memory_order_release);
    meters_.erase(client);
  }
  if (!tenant.has_members()) {
    tenant.Leave();
    tenants_.erase(tenant_name);
  }
  flow.outbox = nullptr;
  flow.meter = nullptr;
  flow.records.Clear();
  flow.buffer.Set(0);
  flow.sources.clear();
}

void Outbox::SendOrHold(Flow& flow, const OutgoingRecord& record) {
  if (!has_work()) {
    AskForAcknowledgementIfDue();
    peer_->Pump();
    if (open_ && !IsSilent() && IsWithinRate()) {
      Meter::Add(flow.meter->bytes_sent, record.header.length);
      link_.Send(record);
      class_.bucket.Take(record.header.length);
      return;
    }
  }
  flow.records.Add(record);
  Queue(flow, record.header.length);
  ++reactor_.counters().records_held;
  Wake(flow);
}

void Outbox::Start(Flow& flow, std::shared_ptr<Source> source) {
  Queue(flow, static_cast<int64_t>(source->bytes.size() - source->offered));
  flow.sources.push_back(std::move(source));
  Wake(flow);
}

void Outbox::Adopt(Flow& flow, const Client& client, const OutgoingRecord& last, Charge charge) {
  auto orphan = std::make_unique<Orphan>();
  orphan->client = client.id;
  orphan->tenant = client.identity.tenant;
  orphan->charge = std::move(charge);
  Flow& heir = orphan->flow;
  orphans_.emplace(&heir, std::move(orphan));
  heir.Join(*flow.parent());
  heir.outbox = this;
  heir.meter = flow.meter;
  heir.buffer = {reactor_.buffers(), client.identity.tenant};
  std::swap(heir.records, flow.records);
  heir.records.Add(last);
  Queue(heir, static_cast<int64_t>(heir.records.size_bytes()));
  Wake(heir);
}

void Outbox::DropOrphan(const Flow& flow) {
  const std::unique_ptr<Orphan> orphan = std::move(orphans_.extract(&flow).mapped());
  Leave(orphan->flow, orphan->client, orphan->tenant);
}

void Outbox::ReleaseOrphans() {
  while (!orphans_.empty()) {
    Flow& flow = orphans_.begin()->second->flow;
    Release(flow);
    DropOrphan(flow);
  }
}

void Outbox::Queue(Flow& flow, int64_t bytes) const {
  flow.queued_bytes += bytes;
  flow.meter->Queue(bytes, reactor_.now());
}

void Outbox::PublishWait() {
  const bool stalled = !link_.is_greeted() || link_.HasWaited(Scheduler::kSilence);
  const Wait turn = in_line_ ? kRateLimit : kScheduler;
  wait_->store(stalled ? kRetransmission : turn, std::memory_order_relaxed);
}

void Outbox::Wake(Flow& flow) {
  flow.buffer.Set(flow.records.size_bytes());
  flow.Wake();
  reactor_.FlushLater(*peer_);
}

bool Outbox::IsSilent() const {
  return in_flight_ != 0 && reactor_.now() - heard_at_ >= Scheduler::kSilence;
}

bool Outbox::IsWithinRate() {
  const auto rate = static_cast<double>(settings().bytes_per_second);
  if (rate == 0) {
    return true;
  }
  const double tokens = class_.bucket.Fill(reactor_.now(), rate, kRateBurst);
  if (tokens >= 0 && (class_.line.empty() || class_.turn == this)) {
    return true;
  }
  if (!std::exchange(in_line_, true)) {
    class_.line.push_back(this);
  }
  const std::chrono::duration<double> debt(std::max(-tokens, 0.0) / rate);
  class_.refilled_at = reactor_.now() + std::chrono::ceil<Duration>(debt);
  reactor_.TickBy(class_.refilled_at);
  return false;
}

// Null if none has work.
Outbox::Sender* Outbox::FirstByRank() {
  Sender* first = nullptr;
  for (auto& [id, sender] : clients_) {
    if (sender.share.has_work() && (first == nullptr || sender.seat.rank() < first->seat.rank())) {
      first = &sender;
    }
  }
  return first;
}

RateShares::Rank Outbox::rank() {
  const Sender* first = FirstByRank();
  return first != nullptr ? first->seat.rank() : RateShares::Rank();
}

void Outbox::TakeTurn() {
  std::erase(class_.line, this);
  in_line_ = false;
  class_.turn = this;
  peer_->Pump();
  class_.turn = nullptr;
}

bool Outbox::CanServe() {
  return has_work() && link_.is_greeted() && link_.bulk().has_room() && !IsSilent() &&
         IsWithinRate();
}

void Outbox::SetRoom(uint64_t piece_bytes, bool open) {
  const uint64_t rate = settings().bytes_per_second;
  piece_bytes_ = piece_bytes;
  open_ = open;
  if (rate != 0) {
    piece_bytes_ =
        std::min(piece_bytes, std::max(rate / kPiecesPerSecondAtLimit, BulkWindow::kMinBytes / 2));
  } else if (open && !has_work() && !IsSilent()) {
    direct_until_ = batch_start_ + RecordBatchBytes();
  }
}

uint64_t Outbox::Serve() {
  Sender* const limited = settings().bytes_per_second != 0 ? FirstByRank() : nullptr;
  FairShare& top = limited != nullptr ? limited->share : shares_;
  Flow& flow = static_cast<Flow&>(top.Next());
  flow.records_go_next = flow.sources.empty() || (flow.records_go_next && !flow.records.empty());
  const uint64_t bytes =
      flow.records_go_next ? SendHeld(flow, RecordBatchBytes()) : OfferChunk(flow);
  flow.records_go_next = !flow.records_go_next;
  flow.Charge(bytes, !flow.records.empty() || !flow.sources.empty(), top);
  if (limited != nullptr) {
    limited->seat.Charge(bytes);
    class_.turn = nullptr;
  }
  class_.bucket.Take(static_cast<double>(bytes));
  NoteActivity();
  if (flow.records.empty() && orphans_.contains(&flow)) {
    DropOrphan(flow);
  }
  return bytes;
}

uint64_t Outbox::SendHeld(Flow& flow, uint64_t limit) {
  uint64_t sent = 0;
  flow.records.Drain([&](const OutgoingRecord& record) {
    if (sent >= limit) {
      return false;
    }
    link_.Send(record);
    sent += record.header.length;
    return true;
  });
  Queue(flow, -static_cast<int64_t>(sent));
  Meter::Add(flow.meter->bytes_sent, sent);
  flow.buffer.Set(flow.records.size_bytes());
  AskForAcknowledgementIfDue();
  return sent;
}

uint64_t Outbox::OfferChunk(Flow& flow) {
  const std::shared_ptr<Source>& source = flow.sources.front();
  const uint64_t left = source->bytes.size() - source->offered;
  const uint64_t bytes = link_.bulk().OfferChunk(source, piece_bytes_);
  Queue(flow, -static_cast<int64_t>(bytes == 0 ? left : bytes));
  Meter::Add(flow.meter->bytes_sent, bytes);
  if (bytes != 0) {
    chunks_.push_back(Launch(bytes));
  }
  if (bytes == 0 || source->offered == source->bytes.size()) {
    flow.sources.pop_front();
  }
  return bytes;
}

uint64_t Outbox::RecordBatchBytes() const { return std::min(piece_bytes_, kMaxRecordBatchBytes); }

// Acknowledgements are lazy, so records count against the window only once one has been asked for.
void Outbox::AskForAcknowledgementIfDue() {
  if (link_.stream_end() - batch_start_ >= RecordBatchBytes() / 2) {
    link_.Send(MakeRecord(0, wire::Acknowledge{}));
    const uint64_t end = link_.stream_end();
    batches_.emplace_back(end, Launch(end - std::max(batch_start_, link_.acknowledged())));
    batch_start_ = end;
  }
}

Flight Outbox::Launch(uint64_t bytes) {
  if (in_flight_ == 0) {
    heard_at_ = reactor_.now();
  }
  in_flight_ += bytes;
  return {bytes, reactor_.now(), peer_->InFlight(settings().priority)};
}

void Outbox::Land(const Flight& flight) {
  in_flight_ -= flight.bytes;
  heard_at_ = reactor_.now();
  peer_->OnAcknowledged(settings().priority, flight);
  if (settings().bytes_per_second == 0) {
    direct_until_ = std::max(direct_until_, link_.stream_end() + flight.bytes / kBytesPerFreeByte);
  }
  reactor_.FlushLater(*peer_);
}

void Outbox::OnAcknowledged(uint64_t offset) {
  for (; !batches_.empty() && batches_.front().first <= offset; batches_.pop_front()) {
    Land(batches_.front().second);
  }
  // A new lane may have made the link usable.
  if (has_work()) {
    reactor_.FlushLater(*peer_);
  }
}

void Outbox::OnLanded() {
  Land(chunks_.front());
  chunks_.pop_front();
}

void Outbox::OnYield() { yield_until_ = reactor_.now() + Scheduler::kActivity; }

bool Outbox::TakeYieldTurn() {
  if (reactor_.now() < next_yield_at_) {
    return false;
  }
  next_yield_at_ = reactor_.now() + Scheduler::kActivity / 4;
  return true;
}

}  // namespace wharf::daemon
