// How an open endpoint changes class. wire::Move has the steps.
#include <memory>
#include <utility>

#include "client/lib/connector.h"
#include "client/lib/worker.h"
#include "proto/address.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

// Stays on the channel that an endpoint has left until all that it began there has reached the
// peer. Later flushes, notifications and a graceful close wait for it, as for any older operation.
class DrainOperation final : public Operation {
 public:
  DrainOperation(Worker& worker, wharf_endpoint_t endpoint)
      : Operation(worker, endpoint, Direction::kOutbound, WHARF_EVENT_MOVE, nullptr) {
    channel_.CountClassUse(1);
  }

 private:
  Outcome Step() override {
    if (!has_asked_ && ending_ == WHARF_OK) {
      if (!IsOldest()) {
        return State::kWaiting;
      }
      if (!CanAsk(Server::kPeer)) {
        return Obstacle::kPeer;
      }
      Ask({.server = Server::kPeer}, wire::Flush{0});
      has_asked_ = true;
    }
    return AwaitsAnswers() ? State::kWaiting : State::kDone;
  }

  void Report() override { channel_.CountClassUse(-1); }

  bool has_asked_ = false;
};

// Tells the two ends of an endpoint apart.
std::pair<uint64_t, uint32_t> Rank(const std::string& worker_address, uint32_t index) {
  return {Address::Parse(worker_address).value_or(Address()).worker_id, index};
}

}  // namespace

wharf_status_t Connector::Move(uint32_t index, std::string_view traffic_class, MoveAsker asker) {
  const Endpoint& endpoint = worker_.endpoints[index];
  if (endpoint.peer_index == wire::kPairedEndpoint) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, "a paired endpoint cannot move; pair in that class");
  }
  if (moves_.contains(index)) {
    return WHARF_ERR_BUSY;
  }
  if (worker_.channels.Of(endpoint).peer()->traffic_class == traffic_class) {
    return WHARF_OK;
  }
  BeginMove(index, PendingMove::Stage::kFindingChannel, traffic_class, std::move(asker));
  return WHARF_PENDING;
}

void Connector::BeginMove(uint32_t index, PendingMove::Stage stage, std::string_view traffic_class,
                          MoveAsker asker) {
  const std::shared_ptr<Route> route =
      FindRoute(worker_.channels.Of(worker_.endpoints[index]).peer()->address, traffic_class);
  moves_.emplace(index, PendingMove{stage, route, std::move(asker)});
  if (worker_.channels.Find(route->channel) != nullptr) {
    OnMoveResolved(index, *route, WHARF_OK);
  } else {
    Resolve(route, index);
  }
}

void Connector::OnMoveResolved(uint32_t index, const Route& route, wharf_status_t status) {
  using enum PendingMove::Stage;
  const auto entry = moves_.find(index);
  if (entry == moves_.end() || entry->second.route.get() != &route || entry->second.target != 0) {
    return;
  }
  PendingMove& move = entry->second;
  if (worker_.channels.Find(route.channel) == nullptr) {
    status = status == WHARF_OK ? WHARF_ERR_PEER_EXITED : status;
    if (move.stage == kFindingChannelToAnswer) {
      SendMove(index, wire::Move::Step::kRefuse, status);
    }
    FinishMove(index, status);
    return;
  }
  move.target = route.channel;
  if (move.stage == kFindingChannel) {
    move.stage = kProposed;
    SendMove(index, wire::Move::Step::kPropose, WHARF_OK, route.traffic_class);
  } else {
    move.stage = kAwaitingLast;
    worker_.endpoints[index].paused = 1;
    SendMove(index, wire::Move::Step::kLast);
  }
}

void Connector::SendMove(uint32_t index, wire::Move::Step step, wharf_status_t status,
                         std::string_view traffic_class) {
  const Endpoint& endpoint = worker_.endpoints[index];
  const wire::Move move{endpoint.peer_index, step, static_cast<int16_t>(status)};
  worker_.channels.Of(endpoint).Send(MakeRecord(0, move, BytesOf(traffic_class)));
}

void Connector::OnMove(Channel& channel, const Record& record) {
  using enum PendingMove::Stage;
  const auto step = record.As<wire::Move>();
  const uint32_t index = step.endpoint;
  const Endpoint* endpoint = worker_.endpoints.Find(index, channel.index());
  Require(endpoint != nullptr && endpoint->state >= EndpointState::kOpen &&
              endpoint->peer_index != 0 && endpoint->peer_index != wire::kPairedEndpoint,
          "it moves an endpoint that is not open");
  if (endpoint->state != EndpointState::kOpen &&
      std::get<Extension::Ending>(worker_.endpoints.FindExtension(*endpoint)->phase)
          .close_was_sent) {
    return;  // That ends the peer's move.
  }
  if (step.step == wire::Move::Step::kPropose) {
    OnProposal(index, record.TextAfter(step));
    return;
  }
  const auto entry = moves_.find(index);
  Require(entry != moves_.end(), "it goes on with a move that was not begun");
  PendingMove& move = entry->second;
  if (step.step == wire::Move::Step::kFirst) {
    Require(move.stage == kAwaitingFirst, "it moves out of turn");
    FinishMove(index, WHARF_OK);
  } else {
    Require(move.stage == kProposed || move.stage == kAwaitingLast, "it moves out of turn");
    if (step.step == wire::Move::Step::kLast) {
      OnLast(index, move);
    } else {
      FinishMove(index, step.status == WHARF_OK ? WHARF_ERR_PROTOCOL : StatusFromWire(step.status));
    }
  }
  Settle(index);
}

void Connector::OnProposal(uint32_t index, const std::string& traffic_class) {
  using enum PendingMove::Stage;
  const Endpoint& endpoint = worker_.endpoints[index];
  const PeerInfo& peer = *worker_.channels.Of(endpoint).peer();
  Require(IsValidName(traffic_class) && traffic_class != peer.traffic_class,
          "it moves to no other class");
  if (const auto own = moves_.find(index); own != moves_.end()) {
    const PendingMove::Stage stage = own->second.stage;
    Require(stage == kFindingChannel || stage == kProposed, "it moves out of turn");
    // Both sides see that two proposals have crossed, and the same one gives way.
    if (stage == kProposed &&
        Rank(worker_.address, index) > Rank(peer.address, endpoint.peer_index)) {
      return;
    }
    FinishMove(index, WHARF_ERR_BUSY);
  }
  BeginMove(index, kFindingChannelToAnswer, traffic_class, {});
}

void Connector::OnLast(uint32_t index, PendingMove& move) {
  Endpoint& endpoint = worker_.endpoints[index];
  Channel& old = worker_.channels.Of(endpoint);
  Channel* target = worker_.channels.Find(move.target);
  const bool proposer = move.stage == PendingMove::Stage::kProposed;
  if (target == nullptr || target->broken() != WHARF_OK) {
    if (proposer) {
      SendMove(index, wire::Move::Step::kRefuse, WHARF_ERR_UNREACHABLE);
      FinishMove(index, WHARF_ERR_UNREACHABLE);
    } else {
      // The proposer has switched, and ends with that channel.
      worker_.endpoints.Detach(index, old);
      End(index, WHARF_ERR_ABORTED, old.peer()->WithError("the channel that it moved to was cut"));
    }
    return;
  }
  if (proposer) {
    move.stage = PendingMove::Stage::kAwaitingFirst;
    endpoint.paused = 1;
    SendMove(index, wire::Move::Step::kLast);
  }
  worker_.operations.Add(std::make_unique<DrainOperation>(worker_, worker_.endpoints.IdOf(index)))
      .Wake();
  worker_.endpoints.Detach(index, old);
  worker_.endpoints.Attach(index, *target);
  endpoint.has_moved = 1;
  endpoint.blocked = 0;  // The end of the pause wakes it.
  if (!proposer) {
    SendMove(index, wire::Move::Step::kFirst);
    FinishMove(index, WHARF_OK);
  }
}

// Something of theirs may be lost, so they end before any later operation can report success. An
// exit ends them anyway.
void Connector::EndMovesFrom(Channel& cut) {
  if (cut.broken() == WHARF_ERR_PEER_EXITED || worker_.daemon.lost()) {
    return;
  }
  for (const wharf_endpoint_t id : Operations::EndpointsWith(cut, WHARF_EVENT_MOVE)) {
    const Endpoint* endpoint = worker_.endpoints.Find(id);
    if (endpoint == nullptr || endpoint->channel == 0 || endpoint->channel == cut.index()) {
      continue;
    }
    if (endpoint->paused != 0) {
      // The peer may not have switched. Ending the new channel is what both sides are sure to see.
      worker_.channels.Of(*endpoint).Break(
          WHARF_ERR_ABORTED, "an endpoint was moving here from a channel that has been cut");
    } else if (!IsDeaf(*endpoint)) {
      Abort(EndpointTable::IndexOf(id), cut.broken(), cut.peer());
    }
  }
}

// The move itself may have to go on.
void Connector::ReportMove(uint32_t index, wharf_status_t status) {
  const auto entry = moves_.find(index);
  if (entry == moves_.end()) {
    return;
  }
  const MoveAsker asker = std::exchange(entry->second.asker, {});
  if (asker.context) {
    worker_.events.Push(
        MakeEvent(WHARF_EVENT_MOVE, status, *asker.context, worker_.endpoints.IdOf(index)));
  } else if (asker.order) {
    CountMove(*asker.order, status, status == WHARF_OK ? 1 : 0);
  }
}

void Connector::FinishMove(uint32_t index, wharf_status_t status) {
  ReportMove(index, status);
  moves_.erase(index);
  Endpoint& endpoint = worker_.endpoints[index];
  if (endpoint.paused != 0 && endpoint.state == EndpointState::kOpen) {
    worker_.events.Push(
        MakeEvent(WHARF_EVENT_WRITABLE, WHARF_OK, endpoint.context, worker_.endpoints.IdOf(index)));
  }
  endpoint.paused = 0;
}

const Endpoint* Connector::FindOnOrMovedFrom(const Channel& channel, uint32_t index) {
  if (index >= worker_.endpoints.capacity() || worker_.endpoints[index].channel == 0) {
    return nullptr;
  }
  const Endpoint& endpoint = worker_.endpoints[index];
  const Channel& current = worker_.channels.Of(endpoint);
  const bool has_left =
      endpoint.has_moved != 0 && current.peer()->address == channel.peer()->address;
  return &current == &channel || has_left ? &endpoint : nullptr;
}

}  // namespace wharf::client
