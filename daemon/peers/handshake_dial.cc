#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/engine/probe.h"
#include "daemon/peers/handshake.h"
#include "proto/version.h"

namespace wharf::daemon {
namespace {

DialResult Failed(wharf_status_t status, std::string error) {
  DialResult result;
  result.status = status;
  result.error = std::move(error);
  return result;
}

wharf_status_t StatusOf(peer::Refusal::Cause cause) {
  switch (cause) {
    case peer::Refusal::CAUSE_VERSION:
      return WHARF_ERR_VERSION;
    case peer::Refusal::CAUSE_UNKNOWN_CLASS:
      return WHARF_ERR_UNKNOWN_CLASS;
    default:
      return WHARF_ERR_UNREACHABLE;
  }
}

// Receives a step of the kind `expected`, or returns how the dial has failed.
std::optional<DialResult> Expect(OutgoingCall& call, peer::AcceptorStep::StepCase expected,
                                 peer::AcceptorStep& step) {
  if (!call.Receive(step)) {
    return call.Failure();
  }
  if (step.has_refusal()) {
    return Failed(StatusOf(step.refusal().cause()), step.refusal().text());
  }
  if (step.step_case() != expected) {
    return Failed(WHARF_ERR_PROTOCOL, "the peer's handshake is out of step");
  }
  return std::nullopt;
}

peer::DialerStep MakeHello(const HandshakeContext& context, const DialRequest& request,
                           const TrafficClass& traffic_class,
                           std::vector<std::shared_ptr<void>>& reservations) {
  peer::DialerStep step;
  peer::Hello& hello = *step.mutable_hello();
  hello.set_min_version(kPeerVersions.min);
  hello.set_max_version(kPeerVersions.max);
  hello.set_features(kPeerFeatures);
  *hello.mutable_node() = context.local.node();
  hello.set_traffic_class(request.traffic_class);
  hello.mutable_linked_nodes()->Assign(request.linked_nodes.begin(), request.linked_nodes.end());
  hello.set_dscp(traffic_class.dscp);
  hello.set_epoch(context.local.epoch());
  for (const auto& builder : context.builders) {
    for (const std::string& name : builder->names()) {
      hello.add_transports(name);
    }
    reservations.push_back(builder->Advertise(hello, request.address));
  }
  return step;
}

}  // namespace

DialResult DialPeer(const HandshakeContext& context, const DialRequest& request) {
  const auto& [address, link_name, linked_nodes] = request;
  const std::string class_name = ClassOfLink(link_name);
  const std::optional<NodeAddress> target = NodeAddress::Parse(address);
  if (!target) {
    return Failed(WHARF_ERR_BAD_ADDRESS, absl::StrCat("'", address, "' is not HOST[:PORT]"));
  }
  const absl::StatusOr<TrafficClass> traffic_class = context.local.FindClass(class_name);
  if (!traffic_class.ok()) {
    return Failed(WHARF_ERR_UNKNOWN_CLASS, std::string(traffic_class.status().message()));
  }
  const LaneTerms terms{class_name, *traffic_class, Clock::now() + kHandshakeTimeout, context.stop};

  std::vector<std::shared_ptr<void>> reservations;
  const peer::DialerStep hello = MakeHello(context, request, *traffic_class, reservations);
  const auto call = OutgoingCall::Start(*target, context.credentials(), context.stop);
  call->Send(hello);
  peer::AcceptorStep answer;
  if (auto failure = Expect(*call, peer::AcceptorStep::kWelcome, answer)) {
    return *std::move(failure);
  }
  const peer::Welcome& welcome = answer.welcome();
  DialResult result;
  result.established.peer = IdentityOf(welcome.node());
  if (!NeedsLane(hello.hello(), welcome.node().id())) {
    return result;
  }
  context.local.ObserveEpoch(welcome.epoch());

  const auto builder = std::ranges::find_if(context.builders, [&](const auto& candidate) {
    return std::ranges::count(candidate->names(), welcome.transport()) > 0;
  });
  if (builder == context.builders.end()) {
    return Failed(WHARF_ERR_PROTOCOL, "the peer chose a transport that was not offered");
  }
  LaneOrError lane = (*builder)->Dial(welcome, terms, *call);
  if (!lane.ok()) {
    return Failed(
        WHARF_ERR_UNREACHABLE,
        absl::StrCat("node ", welcome.node().name(), " answered at ", address, ", but no ",
                     welcome.transport(), " lane to it can be built: ", lane.status().message()));
  }
  peer::AcceptorStep ready;
  if (auto failure = Expect(*call, peer::AcceptorStep::kReady, ready)) {
    return *std::move(failure);
  }
  result.established.traffic_class = link_name;
  result.established.epoch = welcome.epoch();
  result.established.secret = welcome.secret();
  result.established.peer_dscp = static_cast<uint8_t>(welcome.dscp());
  result.established.lane = *std::move(lane);
  return result;
}

}  // namespace wharf::daemon
