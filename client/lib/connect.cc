// How endpoints open: listeners, routes, and the Connect that Accept or Reject answers.
#include <utility>

#include "client/lib/connector.h"
#include "client/lib/worker.h"
#include "proto/address.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

static_assert(WHARF_MAX_NAME_BYTES == kMaxNameBytes);

constexpr size_t kMaxPendingConnects = wire::kMaxResolves;
constexpr size_t kMaxRoutes = 65536;
constexpr Duration kNameLifetime = std::chrono::milliseconds(1);

constexpr const char* kNameRule = "1 to 128 letters, digits and \"._-:\"";

// For a message that may reach a terminal or a log.
std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text.substr(0, kMaxNameBytes)) {
    quoted += c >= ' ' && c <= '~' ? c : '?';
  }
  return quoted + (text.size() > kMaxNameBytes ? "...\"" : "\"");
}

}  // namespace

wharf_listener_t Connector::Listen(const std::string& name, void* context) {
  if (!IsValidName(name)) {
    throw Failure(WHARF_ERR_BAD_ADDRESS, Quoted(name) + " is not a name: " + kNameRule);
  }
  const wharf_listener_t id = ++last_listener_;
  worker_.connection.Call(wire::Listen{id}, {.text = name});
  const Address address{.node = worker_.client.node_address(), .name = name};
  listeners_[id] = {name, address.ToString(), context};
  return id;
}

const char* Connector::ListenerAddress(wharf_listener_t listener) const {
  const auto entry = listeners_.find(listener);
  return entry == listeners_.end() ? nullptr : entry->second.address.c_str();
}

wharf_status_t Connector::Unlisten(wharf_listener_t listener) {
  const auto entry = listeners_.extract(listener);
  if (entry.empty()) {
    return WHARF_ERR_NOT_FOUND;
  }
  if (!entry.mapped().lost) {
    worker_.connection.Tell(wire::Unlisten{}, entry.mapped().name);
  }
  return WHARF_OK;
}

void Connector::UnlistenAll() {
  while (!listeners_.empty()) {
    Unlisten(listeners_.begin()->first);
  }
}

std::shared_ptr<Route> Connector::FindRoute(std::string_view address,
                                            std::string_view traffic_class) {
  std::string request = JoinFields(address, traffic_class);
  if (const auto entry = routes_.find(request); entry != routes_.end()) {
    return entry->second;
  }
  if (request.size() > kMaxPayloadBytes || !Address::Parse(address)) {
    throw Failure(WHARF_ERR_BAD_ADDRESS, Quoted(address) +
                                             " is not an address: write NAME or HOST[:PORT]/NAME, "
                                             "where NAME is " +
                                             kNameRule);
  }
  if (!IsValidName(traffic_class)) {
    throw Failure(WHARF_ERR_UNKNOWN_CLASS, Quoted(traffic_class) + " is not a class: " + kNameRule);
  }
  if (routes_.size() == kMaxRoutes) {
    routes_.clear();
  }
  auto route = std::make_shared<Route>(Route{request, std::string(traffic_class)});
  routes_.emplace(std::move(request), route);
  return route;
}

// Throws Failure.
uint32_t Connector::NewEndpoint(EndpointState state, void* context, bool may_exceed_quota) {
  if (worker_.endpoints.size() >=
      worker_.segment().endpoint_lease.load(std::memory_order_relaxed)) {
    try {
      worker_.connection.Call(wire::LeaseEndpoints{});
    } catch (const Failure& failure) {
      // Quotas end with the daemon.
      if (failure.status() != WHARF_ERR_DAEMON_LOST &&
          !(may_exceed_quota && failure.status() == WHARF_ERR_QUOTA)) {
        throw;
      }
    }
  }
  const uint32_t index = worker_.endpoints.Allocate(state, context);
  if (index == 0) {
    throw Failure(WHARF_ERR_LIMIT, "a worker can have 16,777,216 endpoints");
  }
  return index;
}

wharf_status_t Connector::Connect(std::string_view address, std::string_view traffic_class,
                                  void* context, wharf_endpoint_t& id, bool paired) {
  std::shared_ptr<Route> route = FindRoute(address, traffic_class);
  // A name can move to another worker, and its last owner may never answer again.
  if (route->listener != 0 && Clock::now() - route->resolved_at > kNameLifetime &&
      !worker_.daemon.lost()) {
    route->channel = 0;
  }
  const bool from_cache = worker_.channels.Find(route->channel) != nullptr;
  if (!from_cache && worker_.daemon.lost()) {
    return WHARF_ERR_DAEMON_LOST;
  }
  if (connects_pending_ == kMaxPendingConnects) {
    return WHARF_WOULD_BLOCK;
  }
  const uint32_t index = NewEndpoint(EndpointState::kConnecting, context);
  ++connects_pending_;
  worker_.endpoints[index].peer_index = paired ? wire::kPairedEndpoint : 0;
  worker_.endpoints.Extend(worker_.endpoints[index]).phase =
      Extension::Connecting{std::move(route), from_cache};
  id = worker_.endpoints.IdOf(index);
  Follow(index);
  return WHARF_PENDING;
}

// Sends the Connect, or first asks the daemon where to.
void Connector::Follow(uint32_t index) {
  const std::shared_ptr<Route> route =
      std::get<Extension::Connecting>(worker_.endpoints.Extend(worker_.endpoints[index]).phase)
          .route;
  if (Channel* channel = worker_.channels.Find(route->channel)) {
    SendConnect(index, *channel, *route);
  } else {
    Resolve(route, index);
  }
}

void Connector::Resolve(const std::shared_ptr<Route>& route, uint32_t index) {
  route->waiting.push_back(worker_.endpoints.IdOf(index));
  if (std::exchange(route->resolving, true)) {
    return;
  }
  if (worker_.daemon.lost()) {
    FinishResolving(*route, WHARF_ERR_DAEMON_LOST, "");
  } else if (resolving_.size() == wire::kMaxResolves) {
    FinishResolving(*route, WHARF_ERR_LIMIT, "4096 addresses are being looked up already");
  } else {
    const wire::Resolve resolve{resolving_.Insert(route)};
    worker_.daemon.Send(MakeRecord(0, resolve, BytesOf(std::string_view(route->request))));
  }
}

void Connector::SendConnect(uint32_t index, Channel& channel, const Route& route) {
  if (worker_.endpoints[index].peer_index == wire::kPairedEndpoint) {
    OpenPaired(index, channel);
    return;
  }
  worker_.endpoints.Attach(index, channel);
  channel.Send(wire::Connect{route.listener, index});
}

void Connector::OnResolved(const Record& record) {
  const auto resolved = record.As<wire::Resolved>();
  const std::optional<std::shared_ptr<Route>> route = resolving_.Take(resolved.request);
  Require(route.has_value(), "an address that nobody asked for is resolved");
  (*route)->channel = record.channel();
  (*route)->listener = resolved.listener;
  (*route)->resolved_at = Clock::now();
  FinishResolving(**route, StatusFromWire(resolved.status), record.TextAfter(resolved));
}

void Connector::FinishResolving(Route& route, wharf_status_t status, const std::string& cause) {
  route.resolving = false;
  Channel* channel = worker_.channels.Find(route.channel);
  const auto failure =
      std::make_shared<PeerInfo>(PeerInfo{.traffic_class = route.traffic_class, .error = cause});
  for (const wharf_endpoint_t id : std::exchange(route.waiting, {})) {
    const uint32_t index = EndpointTable::IndexOf(id);
    if (worker_.endpoints.Find(id) != nullptr) {
      OnMoveResolved(index, route, status);
    }
    if (StatusOf(id) != WHARF_PENDING) {
      continue;  // Moving, closed meanwhile, or paired from the other side.
    }
    if (channel != nullptr) {
      SendConnect(index, *channel, route);
    } else {
      RetryOrEnd(index, status == WHARF_OK ? WHARF_ERR_PEER_EXITED : status, failure);
    }
  }
}

// What was known of the name, or of its node, may have been out of date. Nothing has been sent on
// the endpoint yet, so one more try is safe.
void Connector::RetryOrEnd(uint32_t index, wharf_status_t status,
                           std::shared_ptr<const PeerInfo> peer) {
  auto& connecting =
      std::get<Extension::Connecting>(worker_.endpoints.Extend(worker_.endpoints[index]).phase);
  const bool moved = status == WHARF_ERR_UNKNOWN_NAME || status == WHARF_ERR_PEER_EXITED;
  if ((status == WHARF_ERR_PEER_DAEMON_LOST || (moved && connecting.from_cache)) &&
      !std::exchange(connecting.retried, true)) {
    connecting.route->channel = 0;
    Follow(index);
  } else {
    End(index, status, std::move(peer));
  }
}

void Connector::OnDaemonLost() {
  for (const uint64_t request : resolving_.ids()) {
    FinishResolving(**resolving_.Take(request), WHARF_ERR_DAEMON_LOST, "");
  }
}

void Connector::OnConnect(Channel& channel, const wire::Connect& connect) {
  Require(connect.from != 0 && connect.from != wire::kPairedEndpoint,
          "it connects with no endpoint");
  const auto listener = listeners_.find(connect.listener);
  if (connect.listener != 0 && listener == listeners_.end()) {
    channel.Send(wire::Reject{connect.from, WHARF_ERR_UNKNOWN_NAME});
    return;
  }
  if (worker_.inbox.is_overrun()) {
    channel.Send(wire::Reject{connect.from, WHARF_ERR_LIMIT});
    return;
  }
  uint32_t index = 0;
  try {
    index = NewEndpoint(EndpointState::kRequested, nullptr);
  } catch (const Failure& failure) {
    channel.Send(wire::Reject{connect.from, failure.status()});
    return;
  }
  worker_.endpoints[index].peer_index = connect.from;
  worker_.endpoints.Attach(index, channel);
  const wharf_endpoint_t id = worker_.endpoints.IdOf(index);
  if (connect.listener == 0) {
    Accept(id, nullptr);
    worker_.events.Push(MakeEvent(WHARF_EVENT_ACCEPTED, WHARF_OK, nullptr, id));
  } else {
    worker_.events.Push(
        MakeEvent(WHARF_EVENT_CONNECT_REQUEST, WHARF_OK, listener->second.context, id));
  }
}

wharf_status_t Connector::Accept(wharf_endpoint_t id, void* context) {
  Endpoint* endpoint = worker_.endpoints.Find(id);
  if (endpoint == nullptr || endpoint->state != EndpointState::kRequested) {
    const wharf_status_t status = StatusOf(id);
    return status < 0 ? status : WHARF_ERR_BAD_ENDPOINT;
  }
  worker_.channels.Of(*endpoint).Send(
      wire::Accept{endpoint->peer_index, EndpointTable::IndexOf(id)});
  endpoint->state = EndpointState::kOpen;
  endpoint->context = context;
  return WHARF_OK;
}

wharf_status_t Connector::Reject(wharf_endpoint_t id) {
  const Endpoint* endpoint = worker_.endpoints.Find(id);
  const bool unanswered = endpoint != nullptr && (endpoint->state == EndpointState::kRequested ||
                                                  endpoint->state == EndpointState::kEnded);
  return unanswered ? Close(id, /*force=*/true, nullptr) : WHARF_ERR_BAD_ENDPOINT;
}

// The endpoint whose Connect is being answered. If it was closed meanwhile, its Close is unsent.
Endpoint& Connector::AnsweredEndpoint(const Channel& channel, uint32_t index) {
  Endpoint* endpoint = worker_.endpoints.Find(index, channel.index());
  Require(endpoint != nullptr && endpoint->peer_index == 0 &&
              (endpoint->state == EndpointState::kConnecting ||
               endpoint->state == EndpointState::kClosing),
          "it answers a connect that was not made");
  return *endpoint;
}

void Connector::OnAccept(Channel& channel, const wire::Accept& accept) {
  Endpoint& endpoint = AnsweredEndpoint(channel, accept.endpoint);
  Require(accept.from != 0 && accept.from != wire::kPairedEndpoint, "it accepts with no endpoint");
  endpoint.peer_index = accept.from;
  if (endpoint.state == EndpointState::kConnecting) {
    FinishConnecting(accept.endpoint);
  }
  Settle(accept.endpoint);
}

void Connector::FinishConnecting(uint32_t index) {
  Endpoint& endpoint = worker_.endpoints[index];
  --connects_pending_;
  endpoint.state = EndpointState::kOpen;
  worker_.endpoints.FreeExtension(endpoint);
  worker_.events.Push(
      MakeEvent(WHARF_EVENT_CONNECTED, WHARF_OK, endpoint.context, worker_.endpoints.IdOf(index)));
}

void Connector::OnReject(Channel& channel, const wire::Reject& reject) {
  const bool wanted =
      AnsweredEndpoint(channel, reject.endpoint).state == EndpointState::kConnecting;
  const wharf_status_t status =
      reject.status == WHARF_OK ? WHARF_ERR_PROTOCOL : StatusFromWire(reject.status);
  worker_.endpoints.Detach(reject.endpoint, channel);
  if (wanted && status == WHARF_ERR_QUOTA) {
    End(reject.endpoint, status,
        channel.peer()->WithError("the listener's tenant would exceed its quota endpoints"));
  } else if (wanted) {
    RetryOrEnd(reject.endpoint, status, channel.peer());
  } else {
    Settle(reject.endpoint);
  }
}

}  // namespace wharf::client
