#include "daemon/peers/rc_builder.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "transport/verbs/rc_lane.h"

namespace wharf::daemon {
namespace {

peer::RdmaAddress Encode(const verbs::Address& address) {
  peer::RdmaAddress message;
  message.set_gid(address.gid.bytes.data(), address.gid.bytes.size());
  message.set_lid(address.lid);
  message.set_mtu_bytes(address.mtu_bytes);
  return message;
}

verbs::Address Decode(const peer::RdmaAddress& message) {
  verbs::Address address{
      .gid = {}, .lid = static_cast<uint16_t>(message.lid()), .mtu_bytes = message.mtu_bytes()};
  std::memcpy(address.gid.bytes.data(), message.gid().data(),
              std::min(message.gid().size(), address.gid.bytes.size()));
  return address;
}

peer::QueuePair Encode(const verbs::RcEndpoint& endpoint) {
  peer::QueuePair message;
  message.set_number(endpoint.qp_number);
  message.set_first_psn(endpoint.first_psn);
  message.set_max_reads(endpoint.max_reads);
  message.set_receive_tag(endpoint.receive_tag);
  return message;
}

LaneOrError Connect(verbs::RcQueuePair pair, const peer::QueuePair& remote,
                    const LaneTerms& terms) {
  absl::Status connected =
      pair.Connect({.qp_number = remote.number(),
                    .first_psn = remote.first_psn(),
                    .max_reads = remote.max_reads(),
                    .receive_tag = remote.receive_tag()},
                   terms.traffic_class.dscp, terms.traffic_class.service_level);
  if (!connected.ok()) {
    return connected;
  }
  return verbs::CreateRcLane(std::move(pair));
}

class RcBuilder final : public LaneBuilder {
 public:
  RcBuilder(verbs::Fabric& fabric, const std::string& listen_host)
      : fabric_(fabric), preferred_(verbs::Gid::Parse(listen_host)) {}

  std::string name() const override { return "rc"; }

  void Advertise(peer::Hello& hello) const override {
    std::vector<verbs::LocalAddress> locals = fabric_.Addresses();
    std::ranges::stable_partition(
        locals, [&](const verbs::LocalAddress& local) { return local.address.gid == preferred_; });
    for (const verbs::LocalAddress& local : locals) {
      *hello.add_rdma_addresses() = Encode(local.address);
    }
  }

  LaneOrError Dial(const peer::Welcome& welcome, const LaneTerms& terms,
                   OutgoingCall& call) override {
    const peer::RcOffer& offer = welcome.rc();
    const verbs::Address chosen = Decode(offer.dialer_address());
    const std::vector<verbs::LocalAddress> locals = fabric_.Addresses();
    const auto local = std::ranges::find(locals, chosen, &verbs::LocalAddress::address);
    if (local == locals.end()) {
      return WithPorts(chosen.ToString() + " has just gone");
    }
    absl::StatusOr<verbs::RcQueuePair> pair =
        CreatePair({*local, Decode(offer.acceptor_address())});
    if (!pair.ok()) {
      return pair.status();
    }
    peer::DialerStep step;
    *step.mutable_queue_pair() = Encode(pair->local());
    // The acceptor may send as soon as it has this step.
    LaneOrError lane = Connect(*std::move(pair), offer.queue_pair(), terms);
    if (lane.ok()) {
      call.Send(step);
    }
    return lane;
  }

  LaneOrError Accept(const peer::Hello& hello, peer::AcceptorStep step, const LaneTerms& terms,
                     IncomingCall& call) override {
    std::vector<verbs::Address> remotes;
    for (const peer::RdmaAddress& address : hello.rdma_addresses()) {
      remotes.push_back(Decode(address));
    }
    const absl::StatusOr<verbs::Path> path =
        verbs::ChoosePath(fabric_.Addresses(), remotes, verbs::RouteSource);
    if (!path.ok()) {
      return WithPorts(path.status().message());
    }
    absl::StatusOr<verbs::RcQueuePair> pair = CreatePair(*path);
    if (!pair.ok()) {
      return pair.status();
    }
    peer::RcOffer& offer = *step.mutable_welcome()->mutable_rc();
    *offer.mutable_acceptor_address() = Encode(path->local.address);
    *offer.mutable_dialer_address() = Encode(path->remote);
    *offer.mutable_queue_pair() = Encode(pair->local());
    peer::DialerStep answer;
    if (!call.Send(step) || !call.Receive(answer) || !answer.has_queue_pair()) {
      return DialerLeft();
    }
    return Connect(*std::move(pair), answer.queue_pair(), terms);
  }

 private:
  absl::StatusOr<verbs::RcQueuePair> CreatePair(const verbs::Path& path) const {
    return verbs::RcQueuePair::Create(fabric_.device(path.local.device_index), path);
  }

  absl::Status WithPorts(absl::string_view problem) const {
    return absl::UnavailableError(absl::StrCat(problem,
                                               " (its own ports: ", fabric_.DescribePorts(),
                                               "; node.transports = [\"tcp\"] does without RDMA)"));
  }

  verbs::Fabric& fabric_;
  const std::optional<verbs::Gid> preferred_;
};

}  // namespace

std::unique_ptr<LaneBuilder> CreateRcBuilder(verbs::Fabric& fabric,
                                             const std::string& listen_host) {
  return std::make_unique<RcBuilder>(fabric, listen_host);
}

}  // namespace wharf::daemon
