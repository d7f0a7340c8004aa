#include "client/lib/channel.h"

#include <algorithm>
#include <utility>

#include "client/lib/operation.h"
#include "client/lib/worker.h"
#include "transport/shm/memfd.h"

namespace wharf::client {
namespace {

// An honest peer's unanswered requests, connects and rendezvous need less than this, plus a record
// for each endpoint.
constexpr size_t kMaxBacklogBytes = size_t{32} << 20;

constexpr size_t kWokenPerPump = 16;

}  // namespace

Channel::Channel(Worker& worker, ChannelId id, uint32_t index, std::shared_ptr<const PeerInfo> peer)
    : message_window(worker.credit_pool),
      out_(&worker.daemon),
      id_(id),
      index_(index),
      worker_(worker),
      peer_(std::move(peer)) {}

Channel::~Channel() = default;

void Channel::TakeRings() {
  auto rings = worker_.connection.Call(wire::TakeRings{id_}, {.fds_expected = 2});
  const bool to_self = rings.body.own_side == rings.body.peer_side;
  direct_ = std::make_unique<DirectPort>(
      worker_, *this, MapMemfd(rings.fds[0].get(), Pages::kOnDemand, sizeof(DirectSegment)),
      rings.body, to_self ? Doorbell() : Doorbell::BetweenWorkers(std::move(rings.fds[1])));
  out_ = direct_.get();
  relay_credit_ = UINT64_MAX;
  if (peer_->shares_memory) {
    peer_memory_ = std::make_unique<PeerMemory>(worker_.connection, worker_.segment(), id_);
  }
}

bool Channel::Write(const OutgoingRecord& record) {
  std::byte* start = ReserveAheadOfBacklog(record.header.length);
  if (start == nullptr) {
    return false;
  }
  record.WriteContents(start);
  Publish(record.header.type, record.header.length);
  return true;
}

void Channel::Send(const OutgoingRecord& record) {
  if (broken_ == WHARF_OK && !TrySend(record)) {
    backlog_.Add(record);
    Stall();
  }
}

void Channel::ReturnCredit() { Send(wire::MessageCredit{message_window.TakeReturn()}); }

bool Channel::SendBacklog() {
  return backlog_.Drain([this](const OutgoingRecord& record) { return Write(record); });
}

void Channel::CheckBacklog() const {
  Require(backlog_.size_bytes() <= kMaxBacklogBytes + kSlotBytes * worker_.endpoints.capacity(),
          "the peer does not read its answers");
}

wire::RequestId Channel::AddRequest(Request request) {
  const auto server = static_cast<size_t>(request.server);
  const wire::RequestId id = requests_.Insert(std::move(request));
  ++asked_[server];
  return id;
}

std::optional<Request> Channel::TakeRequest(wire::RequestId id, Server server) {
  const Request* request = requests_.Find(id);
  if (request == nullptr || request->server != server) {
    return std::nullopt;
  }
  --asked_[static_cast<size_t>(server)];
  return requests_.Take(id);
}

void Channel::FailRequests(Server server, wharf_status_t status) {
  for (const wire::RequestId id : requests_.ids()) {
    if (const std::optional<Request> request = TakeRequest(id, server)) {
      worker_.operations.Answer(*request, {id, status, /*partly_done=*/1}, {});
    }
  }
}

wharf_status_t Channel::Block(wharf_endpoint_t endpoint, Shortage shortage, size_t record_length) {
  Endpoint& record = *worker_.endpoints.Find(endpoint);
  const uint32_t bit = 1U << static_cast<uint32_t>(shortage);
  if ((record.blocked & bit) == 0) {
    blocked_[static_cast<size_t>(shortage)].push_back(endpoint);
    record.blocked = (record.blocked | bit) & 3U;
  }
  longest_refused_ = std::max(longest_refused_, record_length);
  Stall();
  return WHARF_WOULD_BLOCK;
}

// A few at a time, oldest first: there may be room for only one.
bool Channel::Unblock(Shortage shortage) {
  std::list<wharf_endpoint_t>& blocked = blocked_[static_cast<size_t>(shortage)];
  if (blocked.empty() || worker_.events.has_waiting() ||
      (shortage == Shortage::kRoom ? ReserveMessage(longest_refused_) == nullptr
                                   : !has_room_for_operation())) {
    return false;
  }
  const uint32_t bit = 1U << static_cast<uint32_t>(shortage);
  for (size_t woken = 0; woken < kWokenPerPump && !blocked.empty(); ++woken, blocked.pop_front()) {
    const wharf_endpoint_t id = blocked.front();
    Endpoint* endpoint = worker_.endpoints.Find(id);
    if (endpoint != nullptr && endpoint->state == EndpointState::kOpen) {
      endpoint->blocked = (endpoint->blocked & ~bit) & 3U;
      worker_.events.Push(MakeEvent(WHARF_EVENT_WRITABLE, WHARF_OK, endpoint->context, id));
    }
  }
  if (shortage == Shortage::kRoom && blocked.empty()) {
    longest_refused_ = 0;
  }
  return true;
}

void Channel::Queue(Operation& operation, Obstacle obstacle) {
  queues_[static_cast<size_t>(obstacle)].PushBack(operation);
  Stall();
}

void Channel::Stall() {
  if (!linked()) {
    worker_.stalled_channels.PushBack(*this);
  }
}

bool Channel::Pump() {
  const uint32_t offset_before = out_->published_offset();
  bool moved = !backlog_.empty() && SendBacklog();
  for (List<Operation, InQueue>& queue : queues_) {
    while (!queue.empty() && worker_.operations.Retry(*queue.front())) {
      moved = true;
    }
  }
  // Streams finish in any order, so one that is busy must not hide the operations behind it.
  if (awaits_gpu()) {
    moved |=
        worker_.operations.RetryInTurn(queues_[static_cast<size_t>(Obstacle::kGpu)], gpu_turn_);
  }
  moved |= Unblock(Shortage::kRoom);
  moved |= Unblock(Shortage::kOperations);
  const auto is_empty = [](const auto& waiting) { return waiting.empty(); };
  if (backlog_.empty() && std::ranges::all_of(queues_, is_empty) &&
      std::ranges::all_of(blocked_, is_empty)) {
    Unlink();
  }
  return moved || out_->published_offset() != offset_before;
}

void Channel::Break(wharf_status_t status, const std::string& cause) {
  if (broken_ != WHARF_OK) {
    return;
  }
  Stop(status, cause);
  if (orphaned_) {
    worker_.channels.Close(*this, status, cause);
  } else {
    worker_.daemon.Send(MakeRecord(id_, wire::CloseChannel{status}));
  }
}

void Channel::Orphan() {
  orphaned_ = true;
  CountClassUse(-static_cast<int>(endpoint_count));
  class_uses = &orphan_class_uses_;
  if (peer_memory_) {
    peer_memory_->Orphan();
  }
}

void Channel::Stop(wharf_status_t status, const std::string& cause) {
  if (broken_ != WHARF_OK) {
    return;
  }
  broken_ = status;
  relay_credit_ = 0;
  backlog_.Clear();
  peer_ = peer_->WithError(cause);
  if (direct_) {
    direct_->StopPolling();
  }
}

}  // namespace wharf::client
