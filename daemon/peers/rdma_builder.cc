#include "daemon/peers/rdma_builder.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/peers/local_node.h"
#include "transport/verbs/rdma_lane.h"

namespace wharf::daemon {
namespace {

using verbs::Transport;

peer::RdmaAddress Encode(const verbs::Address& address) {
  peer::RdmaAddress message;
  message.set_gid(address.gid.bytes.data(), address.gid.bytes.size());
  message.set_lid(address.lid);
  message.set_mtu_bytes(address.mtu_bytes);
  message.set_efa(address.efa);
  return message;
}

verbs::Address Decode(const peer::RdmaAddress& message) {
  verbs::Address address{.gid = {},
                         .lid = static_cast<uint16_t>(message.lid()),
                         .mtu_bytes = std::clamp(message.mtu_bytes(), 256U, 4096U),
                         .efa = message.efa()};
  std::memcpy(address.gid.bytes.data(), message.gid().data(),
              std::min(message.gid().size(), address.gid.bytes.size()));
  return address;
}

peer::QueuePair Encode(const verbs::QpAddress& qp) {
  peer::QueuePair message;
  message.set_number(qp.qp_number);
  message.set_first_psn(qp.first_psn);
  message.set_max_reads(qp.max_reads);
  message.set_receive_tag(qp.receive_tag);
  message.set_key(qp.key);
  message.set_lane_tag(qp.lane_tag);
  message.set_pulse_address(qp.pulse_address);
  message.set_pulse_key(qp.pulse_key);
  return message;
}

LaneOrError Connect(std::unique_ptr<verbs::RdmaLane> lane, const peer::QueuePair& remote) {
  absl::Status connected = lane->Connect({.qp_number = remote.number(),
                                          .first_psn = remote.first_psn(),
                                          .max_reads = remote.max_reads(),
                                          .receive_tag = remote.receive_tag(),
                                          .key = remote.key(),
                                          .lane_tag = remote.lane_tag(),
                                          .pulse_address = remote.pulse_address(),
                                          .pulse_key = remote.pulse_key()});
  if (!connected.ok()) {
    return connected;
  }
  return lane;
}

std::string LinkName(const std::string& peer_address, const std::string& class_name) {
  return absl::StrCat(peer_address, " ", class_name);
}

class RdmaBuilder final : public LaneBuilder {
 public:
  RdmaBuilder(verbs::Fabric& fabric, std::vector<Transport> transports,
              const std::string& listen_host)
      : fabric_(fabric),
        host_(fabric.device(0).host()),
        transports_(std::move(transports)),
        preferred_(verbs::Gid::Parse(listen_host)) {}

  std::vector<std::string> names() const override {
    std::vector<std::string> names;
    std::ranges::transform(transports_, std::back_inserter(names), verbs::NameOf);
    return names;
  }

  std::shared_ptr<void> Advertise(peer::Hello& hello, const std::string& address) const override {
    std::vector<verbs::LocalAddress> locals = fabric_.Addresses();
    std::ranges::stable_partition(
        locals, [&](const verbs::LocalAddress& local) { return local.address.gid == preferred_; });
    for (const verbs::LocalAddress& local : locals) {
      peer::RdmaAddress& message = *hello.add_rdma_addresses() = Encode(local.address);
      for (const Transport transport : transports_) {
        if (fabric_.device(local.device_index).Supports(transport)) {
          message.add_transports(NameOf(transport));
        }
      }
    }
    const std::shared_ptr<verbs::RcSeat> seat =
        fabric_.rc_budget().Take(LinkName(address, hello.traffic_class()), host_.now());
    hello.set_has_rc_seat(seat != nullptr);
    return seat;
  }

  LaneOrError Dial(const peer::Welcome& welcome, const LaneTerms& terms,
                   OutgoingCall& call) override {
    const peer::RdmaOffer& offer = welcome.rdma();
    const verbs::Address chosen = Decode(offer.dialer_address());
    const std::vector<verbs::LocalAddress> locals = fabric_.Addresses();
    const auto local = std::ranges::find(locals, chosen, &verbs::LocalAddress::address);
    if (local == locals.end()) {
      return WithPorts(chosen.ToString() + " has just gone");
    }
    const Transport transport = *std::ranges::find(transports_, welcome.transport(), verbs::NameOf);
    verbs::RcClaim claim = ClaimFor(welcome.node(), terms, offer.movable());
    if (transport == Transport::kRc) {
      claim.seat = fabric_.rc_budget().Take(claim.link, host_.now(), /*reserved=*/true);
    }
    auto half = Create(transport, {*local, Decode(offer.acceptor_address())}, terms, claim);
    if (!half.ok()) {
      return half.status();
    }
    peer::DialerStep step;
    *step.mutable_queue_pair() = Encode((*half)->local());
    // The acceptor may send as soon as it has this step.
    LaneOrError lane = Connect(*std::move(half), offer.queue_pair());
    if (lane.ok()) {
      call.Send(step);
    }
    return lane;
  }

  LaneOrError Accept(const peer::Hello& hello, peer::AcceptorStep& step, const LaneTerms& terms,
                     IncomingCall& call) override {
    std::vector<verbs::Address> remotes;
    for (const peer::RdmaAddress& address : hello.rdma_addresses()) {
      remotes.push_back(Decode(address));
    }
    const absl::StatusOr<verbs::Path> path = verbs::ChoosePath(
        fabric_.Addresses(), remotes, [&](const verbs::Gid& to) { return host_.RouteSource(to); });
    if (!path.ok()) {
      return WithPorts(path.status().message());
    }
    const auto remote = std::ranges::find(remotes, path->remote) - remotes.begin();
    std::vector<Transport> common = InCommon(*path, hello.rdma_addresses(static_cast<int>(remote)));
    const bool has_rc = std::erase(common, Transport::kRc) > 0;
    verbs::RcClaim claim = ClaimFor(hello.node(), terms, has_rc && !common.empty());
    if (has_rc && hello.has_rc_seat()) {
      claim.seat = fabric_.rc_budget().Take(claim.link, host_.now());
    }
    if (!claim.seat && common.empty()) {
      return has_rc
                 ? absl::ResourceExhaustedError(absl::StrCat(
                       "node ", (hello.has_rc_seat() ? step.welcome().node() : hello.node()).name(),
                       " has reached rc.max_qps; raise it, or allow dc or ud in node.transports"))
                 : WithPorts("the two ports have no transport in common");
    }
    const Transport transport = claim.seat ? Transport::kRc : common.front();
    step.mutable_welcome()->set_transport(NameOf(transport));
    auto half = Create(transport, *path, terms, claim);
    if (!half.ok()) {
      return half.status();
    }
    peer::RdmaOffer& offer = *step.mutable_welcome()->mutable_rdma();
    *offer.mutable_acceptor_address() = Encode(path->local.address);
    *offer.mutable_dialer_address() = Encode(path->remote);
    *offer.mutable_queue_pair() = Encode((*half)->local());
    offer.set_movable(claim.budget != nullptr);
    peer::DialerStep answer;
    if (!call.Send(step) || !call.Receive(answer) || !answer.has_queue_pair()) {
      return DialerLeft();
    }
    return Connect(*std::move(half), answer.queue_pair());
  }

 private:
  std::vector<Transport> InCommon(const verbs::Path& path, const peer::RdmaAddress& remote) const {
    std::vector<Transport> common;
    std::ranges::copy_if(transports_, std::back_inserter(common), [&](Transport transport) {
      return fabric_.device(path.local.device_index).Supports(transport) &&
             std::ranges::count(remote.transports(), NameOf(transport)) > 0;
    });
    return common;
  }

  verbs::RcClaim ClaimFor(const peer::Node& peer, const LaneTerms& terms, bool movable) const {
    return {.budget = movable ? &fabric_.rc_budget() : nullptr,
            .link = LinkName(IdentityOf(peer).address, terms.class_name)};
  }

  absl::StatusOr<std::unique_ptr<verbs::RdmaLane>> Create(Transport transport,
                                                          const verbs::Path& path,
                                                          const LaneTerms& terms,
                                                          const verbs::RcClaim& claim) const {
    return verbs::RdmaLane::Create(
        {.transport = transport,
         .device = fabric_.device(path.local.device_index),
         .path = path,
         .marks = {terms.class_name, terms.traffic_class.dscp, terms.traffic_class.service_level},
         .claim = claim});
  }

  absl::Status WithPorts(absl::string_view problem) const {
    return absl::UnavailableError(absl::StrCat(problem,
                                               " (its own ports: ", fabric_.DescribePorts(),
                                               "; node.transports = [\"tcp\"] does without RDMA)"));
  }

  verbs::Fabric& fabric_;
  verbs::Host& host_;
  const std::vector<Transport> transports_;
  const std::optional<verbs::Gid> preferred_;
};

}  // namespace

std::unique_ptr<LaneBuilder> CreateRdmaBuilder(verbs::Fabric& fabric,
                                               std::vector<verbs::Transport> transports,
                                               const std::string& listen_host) {
  return std::make_unique<RdmaBuilder>(fabric, std::move(transports), listen_host);
}

}  // namespace wharf::daemon
