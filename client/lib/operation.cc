#include "client/lib/operation.h"

#include <algorithm>
#include <utility>

#include "client/lib/thresholds.h"
#include "client/lib/worker.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

// No request has a longer body.
constexpr size_t kRequestBytes = sizeof(RecordHeader) + sizeof(wire::Push);

}  // namespace

Operation::Operation(Worker& worker, wharf_endpoint_t endpoint, Direction direction,
                     wharf_event_type_t type, void* context)
    : worker_(worker),
      channel_(worker.channels.Of(*worker.endpoints.Find(endpoint))),
      endpoint_(endpoint),
      context_(context),
      direction_(direction),
      type_(type) {}

Extension& Operation::extension() const {
  return worker_.endpoints.Extend(worker_.endpoints[EndpointTable::IndexOf(endpoint_)]);
}

void Operation::Wake() {
  if (queued_for_ && (status_ != WHARF_OK || ending_ != WHARF_OK)) {
    Hook<InQueue>::Unlink();
    queued_for_.reset();
  }
  if (!Hook<InQueue>::linked()) {
    worker_.operations.awake_.PushBack(*this);
  }
}

void Operation::End(wharf_status_t status) {
  // A clean end is the mildest: any other that follows overrides it.
  if (ending_ == WHARF_OK || ending_ == WHARF_ERR_CLOSED) {
    ending_ = status;
  }
  Wake();
}

bool Operation::AwaitsAnswers() {
  uint32_t& of_peer = asked_[static_cast<size_t>(Server::kPeer)];
  // A peer that closes gracefully still answers what was asked before this side's Close.
  if (of_peer != 0 && ending_ != WHARF_OK && ending_ != WHARF_ERR_CLOSED) {
    of_peer = 0;
    had_effect_ = true;
    Fail(ending_);
  }
  return of_peer + asked_[static_cast<size_t>(Server::kDaemon)] != 0;
}

void Operation::Report() {
  wharf_event_t event = MakeEvent(type_, status_, context_, endpoint_);
  if (status_ != WHARF_OK && had_effect_) {
    event.flags = WHARF_EVENT_OUTCOME_UNKNOWN;
  }
  worker_.events.Push(event);
}

bool Operation::CanAsk(Server server, size_t payload_length) {
  const size_t length = kRequestBytes + payload_length;
  if (server == Server::kPeer) {
    return channel_.MayAsk(server) && channel_.Reserve(length) != nullptr;
  }
  if (channel_.orphaned()) {
    Fail(WHARF_ERR_DAEMON_LOST);
    return false;
  }
  return channel_.MayAsk(server) && worker_.daemon.HasRoom(length);
}

wire::RequestId Operation::Register(Request request) {
  const auto server = static_cast<size_t>(request.server);
  request.operation = id_;
  const wire::RequestId id = channel_.AddRequest(std::move(request));
  ++asked_[server];
  return id;
}

void Operation::Submit(Server server, const OutgoingRecord& record) {
  if (server == Server::kPeer) {
    channel_.Send(record);
  } else {
    worker_.daemon.Send(record);
  }
}

std::optional<Operation::Piece> Operation::PieceOf(const Region* region, const std::byte* data,
                                                   uint64_t length, StagingPool& pool,
                                                   size_t& share) {
  if (region != nullptr) {
    return Piece{region->RangeOf(data, length), {}};
  }
  StagingPool::Slot slot = pool.Take(share);
  if (!slot) {
    return std::nullopt;
  }
  const wire::LocalRange range = slot.First(std::min(length, kStagingSlotBytes));
  return Piece{range, std::move(slot)};
}

std::optional<Operation::Piece> Operation::OutgoingPiece(const Region* region,
                                                         const std::byte* data, uint64_t length) {
  if (!CanAsk(Server::kDaemon)) {
    return std::nullopt;
  }
  std::optional<Piece> piece =
      PieceOf(region, data, length, worker_.outgoing_staging, channel_.outgoing_slots);
  if (piece && piece->slot) {
    worker_.bulk_bytes_copied += piece->range.length;
  }
  return piece;
}

RegionUse Operation::UseNic(const Location& where, Bytes bytes) {
  if (!channel_.nic_reads || bytes.size() < kRegisteredBytes) {
    return nullptr;
  }
  return worker_.client.registrations().AcquireFor(WHARF_GPU_NIC, where, bytes);
}

bool Operation::MustStageAfterAll() {
  return !channel_.nic_reads && worker_.outgoing_staging.Prepare();
}

void Operations::Adopt(std::unique_ptr<Operation> operation) {
  Operation& added = *operation;
  Extension& extension = added.extension();
  added.id_ = all_.Insert(std::move(operation));
  added.channel_.operations.PushBack(added);
  if (added.direction_ == Operation::Direction::kOutbound) {
    extension.outbound.PushBack(added);
    ++added.channel_.outbound_count;
  } else {
    extension.inbound.PushBack(added);
  }
}

void Operations::Run() {
  while (Operation* operation = awake_.front()) {
    operation->Hook<InQueue>::Unlink();
    Retry(*operation);
  }
}

bool Operations::Retry(Operation& operation) {
  const Operation::Outcome outcome = operation.Step();
  const Obstacle* obstacle = std::get_if<Obstacle>(&outcome);
  if (obstacle != nullptr && operation.queued_for_ == *obstacle) {
    return false;
  }
  operation.Hook<InQueue>::Unlink();
  operation.queued_for_.reset();
  if (obstacle != nullptr) {
    operation.queued_for_ = *obstacle;
    operation.channel_.Queue(operation, *obstacle);
  } else if (outcome == Operation::Outcome(Operation::State::kDone)) {
    Finish(operation);
  }
  return true;
}

bool Operations::RetryInTurn(List<Operation, InQueue>& queue, uint64_t& turn) {
  const std::unique_ptr<Operation>* found = all_.Find(turn);
  Operation* first = queue.front();
  const bool still_queued = found != nullptr && (*found)->queued_for_ == first->queued_for_;
  Operation* operation = still_queued ? found->get() : queue.After(*first);
  if (operation == nullptr) {
    return false;
  }
  const Operation* next = queue.After(*operation);
  turn = next != nullptr ? next->id_ : 0;
  return Retry(*operation);
}

void Operations::Finish(Operation& operation) {
  operation.Report();
  Extension& extension = operation.extension();
  const uint32_t endpoint = EndpointTable::IndexOf(operation.endpoint_);
  const bool was_oldest = extension.outbound.front() == &operation;
  const bool was_oldest_access = extension.accesses.front() == &operation;
  if (operation.direction_ == Operation::Direction::kOutbound) {
    --operation.channel_.outbound_count;
  }
  all_.Take(operation.id_);
  if (was_oldest && !extension.outbound.empty()) {
    extension.outbound.front()->Wake();
  }
  if (was_oldest_access && !extension.accesses.empty()) {
    extension.accesses.front()->Wake();
  }
  worker_.connector.Settle(endpoint);
}

void Operations::Answer(const Request& request, const wire::Result& result, Bytes payload) {
  const std::unique_ptr<Operation>* found = all_.Find(request.operation);
  if (found == nullptr) {
    return;
  }
  Operation& operation = **found;
  uint32_t& asked = operation.asked_[static_cast<size_t>(request.server)];
  if (asked == 0) {
    return;  // It was given up.
  }
  --asked;
  const wharf_status_t status = StatusFromWire(result.status);
  operation.had_effect_ |= status == WHARF_OK || result.partly_done != 0;
  if (status != WHARF_OK) {
    // An endpoint's end is the cause of whatever fails after it.
    operation.Fail(operation.ending_ != WHARF_OK ? operation.ending_ : status);
  } else if (!operation.OnAnswer(request, payload)) {
    operation.Fail(WHARF_ERR_PROTOCOL);
  }
  operation.Wake();
}

std::vector<wharf_endpoint_t> Operations::EndpointsWith(Channel& channel, wharf_event_type_t type) {
  std::vector<wharf_endpoint_t> endpoints;
  for (Operation* operation = channel.operations.front(); operation != nullptr;
       operation = channel.operations.After(*operation)) {
    if (operation->type_ == type) {
      endpoints.push_back(operation->endpoint_);
    }
  }
  return endpoints;
}

void Operations::EndAllOn(Channel& channel) {
  for (Operation* operation = channel.operations.front(); operation != nullptr;
       operation = channel.operations.After(*operation)) {
    operation->channel_closed_ = true;
    operation->End(channel.broken());
  }
  channel.FailRequests(Server::kDaemon, channel.broken());
  channel.FailRequests(Server::kPeer, channel.broken());
  Run();
}

}  // namespace wharf::client
