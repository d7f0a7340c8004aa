// How endpoints end. A record is reused only when three things are over: the application has
// closed it, its operations have reported, and the peer can no longer name it.
#include <utility>

#include "client/lib/connector.h"
#include "client/lib/receive.h"
#include "client/lib/worker.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

void EndEach(const List<Operation, InEndpoint>& operations, wharf_status_t status) {
  for (Operation* operation = operations.front(); operation != nullptr;
       operation = operations.After(*operation)) {
    operation->End(status);
  }
}

}  // namespace

Extension::Ending& Connector::BeginEnding(Endpoint& endpoint) {
  auto& phase = worker_.endpoints.Extend(endpoint).phase;
  if (std::holds_alternative<Extension::Connecting>(phase)) {
    --connects_pending_;
  }
  if (!std::holds_alternative<Extension::Ending>(phase)) {
    phase = Extension::Ending{};
  }
  return std::get<Extension::Ending>(phase);
}

void Connector::EndOperations(Extension& extension, wharf_status_t status) {
  EndEach(extension.outbound, status);
  EndEach(extension.inbound, status);
}

void Connector::SendClose(uint32_t index, Extension::Ending& ending) {
  const Endpoint& endpoint = worker_.endpoints[index];
  // One that was closed while connecting has nobody to tell until it is accepted.
  if (endpoint.channel != 0 && endpoint.peer_index != 0 && endpoint.paused == 0 &&
      !std::exchange(ending.close_was_sent, true)) {
    FinishMove(index, WHARF_ERR_CANCELLED);
    worker_.channels.Of(endpoint).Send(
        wire::Close{endpoint.peer_index, /*is_answer=*/0, ending.deaf});
  }
}

wharf_status_t Connector::Close(wharf_endpoint_t id, bool force, void* context) {
  Endpoint* endpoint = worker_.endpoints.Find(id);
  if (endpoint == nullptr || endpoint->state == EndpointState::kFree) {
    return WHARF_ERR_BAD_ENDPOINT;
  }
  if (endpoint->peer_index == wire::kPairedEndpoint) {
    if (StatusOf(id) >= WHARF_OK) {
      return WHARF_ERR_BUSY;
    }
    ForgetPair(id);
  }
  const uint32_t index = EndpointTable::IndexOf(id);
  const EndpointState before = endpoint->state;
  Extension::Ending& ending = BeginEnding(*endpoint);
  Extension& extension = worker_.endpoints.Extend(*endpoint);
  if (before == EndpointState::kClosing && (!force || ending.forced || !ending.owes_event)) {
    return WHARF_ERR_BAD_ENDPOINT;
  }
  ReportMove(index, WHARF_ERR_CANCELLED);
  endpoint->state = EndpointState::kClosing;
  ending.forced = force || before != EndpointState::kOpen;
  ending.deaf |= ending.forced && !ending.close_was_sent;
  if (before == EndpointState::kClosing) {
    ending.status = ending.status == WHARF_OK ? WHARF_ERR_CANCELLED : ending.status;
  } else {
    ending.status = WHARF_OK;
    ending.close_context = context;
    ending.owes_event = !ending.forced || extension.has_operations();
  }
  const bool pending = ending.owes_event && before != EndpointState::kClosing;

  if (before == EndpointState::kRequested) {
    Channel& channel = worker_.channels.Of(*endpoint);
    channel.Send(wire::Reject{endpoint->peer_index, WHARF_ERR_REJECTED});
    worker_.endpoints.Detach(index, channel);
  }
  worker_.inbox.FailReceives(id, WHARF_ERR_CANCELLED);
  if (force && before == EndpointState::kOpen) {
    worker_.inbox.DiscardFrom(id);
  }
  if (ending.forced) {
    EndOperations(extension, WHARF_ERR_CANCELLED);
  }
  for (Operation* operation = extension.inbound.front(); operation != nullptr;
       operation = extension.inbound.After(*operation)) {
    static_cast<ReceiveOperation*>(operation)->RefuseIfUnmatched(WHARF_ERR_CLOSED);
  }
  Settle(index);
  worker_.operations.Run();
  return pending ? WHARF_PENDING : WHARF_OK;
}

void Connector::OnClose(Channel& channel, const wire::Close& close) {
  Endpoint* endpoint = worker_.endpoints.Find(close.endpoint, channel.index());
  Require(endpoint != nullptr && endpoint->peer_index != 0 &&
              endpoint->peer_index != wire::kPairedEndpoint &&
              endpoint->state != EndpointState::kRequested,
          "it closes an endpoint that is not open");
  Extension::Ending& ending = BeginEnding(*endpoint);
  const uint32_t index = close.endpoint;
  if (close.is_answer != 0) {
    Require(ending.close_was_sent, "it answers a close that was not made");
  } else {
    channel.Send(wire::Close{endpoint->peer_index, /*is_answer=*/1, ending.deaf});
  }
  if (!ending.close_was_sent) {
    worker_.endpoints.Detach(index, channel);
    End(index, close.forced != 0 ? WHARF_ERR_ABORTED : WHARF_ERR_CLOSED, channel.peer());
    return;
  }
  if (close.forced != 0 && !std::exchange(ending.forced, true)) {
    ending.status = WHARF_ERR_ABORTED;
  }
  if (close.is_answer != 0) {
    worker_.endpoints.Detach(index, channel);
  }
  Settle(index);
}

void Connector::OnChannelClosed(Channel& channel) {
  while (const uint32_t index = channel.first_endpoint) {
    worker_.endpoints.Detach(index, channel);
    if (worker_.endpoints[index].state == EndpointState::kConnecting) {
      RetryOrEnd(index, channel.broken(), channel.peer());
    } else {
      End(index, channel.broken(), channel.peer());
    }
  }
}

// The application sees it end, and the peer sees it forced closed. It is not paused.
void Connector::Abort(uint32_t index, wharf_status_t status, std::shared_ptr<const PeerInfo> peer) {
  Extension::Ending& ending = BeginEnding(worker_.endpoints[index]);
  ending.status = status;
  ending.forced = ending.deaf = true;
  SendClose(index, ending);
  End(index, status, std::move(peer));
}

// The endpoint is on no channel any more, unless it was aborted.
void Connector::End(uint32_t index, wharf_status_t status, std::shared_ptr<const PeerInfo> peer) {
  Endpoint& endpoint = worker_.endpoints[index];
  const wharf_endpoint_t id = worker_.endpoints.IdOf(index);
  if (endpoint.state == EndpointState::kEnded) {
    return;
  }
  endpoint.paused = 0;
  FinishMove(index, status);
  Extension::Ending& ending = BeginEnding(endpoint);
  ending.peer = std::move(peer);
  if (!ending.forced) {
    ending.status = status;
  }
  Extension& extension = worker_.endpoints.Extend(endpoint);
  // What an exited peer sent before a move may still be on its way, on the old channel.
  if (status == WHARF_ERR_PEER_EXITED) {
    EndEach(extension.outbound, status);
  } else {
    EndOperations(extension, status);
  }
  if (endpoint.state == EndpointState::kClosing) {
    Settle(index);
    worker_.operations.Run();
    return;
  }
  endpoint.state = EndpointState::kEnded;
  void* context = endpoint.context;
  worker_.operations.Run();
  worker_.inbox.FailReceives(id, status);
  worker_.events.Push(MakeEvent(WHARF_EVENT_ENDED, status, context, id));
}

void Connector::Settle(uint32_t index) {
  Endpoint& endpoint = worker_.endpoints[index];
  Extension* extension = worker_.endpoints.FindExtension(endpoint);
  if (endpoint.state != EndpointState::kClosing) {
    if (endpoint.state == EndpointState::kOpen && extension != nullptr &&
        !extension->has_operations()) {
      worker_.endpoints.FreeExtension(endpoint);
    }
    return;
  }
  auto& ending = std::get<Extension::Ending>(extension->phase);
  if (ending.forced || !extension->has_operations()) {
    SendClose(index, ending);
  }
  if (extension->has_operations()) {
    return;
  }
  if ((ending.forced || endpoint.channel == 0) && std::exchange(ending.owes_event, false)) {
    wharf_event_t event = MakeEvent(WHARF_EVENT_CLOSE, ending.status, ending.close_context,
                                    worker_.endpoints.IdOf(index));
    event.flags = ending.status == WHARF_OK ? 0 : WHARF_EVENT_OUTCOME_UNKNOWN;
    worker_.events.Push(event);
  }
  if (endpoint.channel == 0) {
    worker_.endpoints.Free(index);
  }
}

bool Connector::IsDeaf(const Endpoint& endpoint) {
  return endpoint.state > EndpointState::kOpen &&
         std::get<Extension::Ending>(worker_.endpoints.FindExtension(endpoint)->phase).deaf;
}

wharf_status_t Connector::StatusOf(wharf_endpoint_t id) {
  const Endpoint* endpoint = worker_.endpoints.Find(id);
  switch (endpoint == nullptr ? EndpointState::kFree : endpoint->state) {
    case EndpointState::kOpen:
      return WHARF_OK;
    case EndpointState::kConnecting:
    case EndpointState::kRequested:
      return WHARF_PENDING;
    case EndpointState::kEnded:
      return std::get<Extension::Ending>(worker_.endpoints.FindExtension(*endpoint)->phase).status;
    default:
      return WHARF_ERR_BAD_ENDPOINT;
  }
}

wharf_status_t Connector::Query(wharf_endpoint_t id, wharf_endpoint_info_t& info) {
  info.status = StatusOf(id);
  if (info.status == WHARF_ERR_BAD_ENDPOINT) {
    return info.status;
  }
  const Endpoint& endpoint = *worker_.endpoints.Find(id);
  const Extension* extension = worker_.endpoints.FindExtension(endpoint);
  info.context = endpoint.context;
  info.transport = info.peer_address = info.error = "";
  if (endpoint.state == EndpointState::kConnecting) {
    info.traffic_class =
        std::get<Extension::Connecting>(extension->phase).route->traffic_class.c_str();
    return WHARF_OK;
  }
  const bool ended = endpoint.state == EndpointState::kEnded;
  const PeerInfo& peer = ended ? *std::get<Extension::Ending>(extension->phase).peer
                               : *worker_.channels.Of(endpoint).peer();
  info.shares_memory = peer.shares_memory ? 1 : 0;
  info.transport = peer.transport.c_str();
  info.traffic_class = peer.traffic_class.c_str();
  info.peer_address = peer.address.c_str();
  if (ended) {
    info.error = peer.error.empty() ? StatusString(info.status) : peer.error.c_str();
  }
  return WHARF_OK;
}

}  // namespace wharf::client
