#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daemon/engine/probe.h"
#include "daemon/peers/handshake.h"
#include "proto/version.h"
#include "transport/os/random.h"

namespace wharf::daemon {
namespace {

absl::Status Refuse(IncomingCall& call, const std::string& text,
                    peer::Refusal::Cause cause = peer::Refusal::CAUSE_UNSPECIFIED) {
  peer::AcceptorStep step;
  step.mutable_refusal()->set_cause(cause);
  step.mutable_refusal()->set_text(text);
  call.Send(step);
  return absl::FailedPreconditionError(text);
}

// Only what both nodes have decides. If that transport then fails, no other is tried.
absl::StatusOr<LaneBuilder*> ChooseTransport(const HandshakeContext& context,
                                             const peer::Hello& hello, peer::Welcome& welcome) {
  std::vector<std::string> ours;
  for (const auto& builder : context.builders) {
    for (const std::string& name : builder->names()) {
      ours.push_back(name);
      if (std::ranges::count(hello.transports(), name) > 0) {
        welcome.set_transport(name);
        return builder.get();
      }
    }
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "no transport in common: node ", hello.node().name(), " has ",
      absl::StrJoin(hello.transports(), ", "), ", and node ", context.local.node().name(), " has ",
      absl::StrJoin(ours, ", "), " (see node.transports and node.devices)"));
}

}  // namespace

absl::Status AnswerPeer(const HandshakeContext& context, IncomingCall& call,
                        const std::function<void(EstablishedLane)>& accept) {
  const TimePoint deadline = Clock::now() + kHandshakeTimeout;
  const peer::Node& self = context.local.node();
  peer::DialerStep first;
  if (!call.Receive(first)) {
    return DialerLeft();
  }
  const peer::Hello& hello = first.hello();
  const VersionRange their_versions{.min = hello.min_version(), .max = hello.max_version()};
  const std::optional<uint32_t> version = kPeerVersions.HighestInCommon(their_versions);
  if (!version) {
    return Refuse(call,
                  absl::StrCat("no protocol version in common: node ", hello.node().name(),
                               " speaks ", their_versions.ToString(), ", and node ", self.name(),
                               " speaks ", kPeerVersions.ToString()),
                  peer::Refusal::CAUSE_VERSION);
  }

  peer::AcceptorStep step;
  peer::Welcome& welcome = *step.mutable_welcome();
  *welcome.mutable_node() = self;
  if (!NeedsLane(hello, self.id())) {
    return call.Send(step) ? absl::OkStatus() : DialerLeft();
  }
  const std::string class_name = ClassOfLink(hello.traffic_class());
  const absl::StatusOr<TrafficClass> traffic_class = context.local.FindClass(class_name);
  if (!traffic_class.ok()) {
    return Refuse(call, std::string(traffic_class.status().message()),
                  peer::Refusal::CAUSE_UNKNOWN_CLASS);
  }
  const absl::StatusOr<LaneBuilder*> builder = ChooseTransport(context, hello, welcome);
  if (!builder.ok()) {
    return Refuse(call, std::string(builder.status().message()));
  }
  welcome.set_version(*version);
  welcome.set_features(kPeerFeatures & hello.features());
  welcome.set_dscp(traffic_class->dscp);
  welcome.set_epoch(context.local.NextEpochAfter(hello.epoch()));
  welcome.set_secret(RandomId());

  LaneOrError lane =
      (*builder)->Accept(hello, step, {class_name, *traffic_class, deadline, context.stop}, call);
  if (!lane.ok()) {
    return Refuse(
        call, absl::StrCat("node ", self.name(), " can build no ", welcome.transport(),
                           " lane to node ", hello.node().name(), ": ", lane.status().message()));
  }
  accept({.peer = IdentityOf(hello.node()),
          .traffic_class = hello.traffic_class(),
          .epoch = welcome.epoch(),
          .secret = welcome.secret(),
          .peer_dscp = static_cast<uint8_t>(hello.dscp()),
          .lane = *std::move(lane)});
  step.mutable_ready();
  return call.Send(step) ? absl::OkStatus() : DialerLeft();
}

}  // namespace wharf::daemon
