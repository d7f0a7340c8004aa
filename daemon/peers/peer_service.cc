#include "daemon/peers/peer_service.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daemon/peers/handshake.h"
#include "daemon/peers/rdma_builder.h"
#include "daemon/peers/tcp_builder.h"
#include "daemon/peers/thread_group.h"

namespace wharf::daemon {
namespace {

peer::Node NodeOf(const PeerService::Options& options) {
  peer::Node node;
  node.set_id(options.node_id);
  node.set_name(options.node_name);
  node.set_host(options.listen_host);
  node.set_port(options.listen_port);
  return node;
}

}  // namespace

struct PeerService::Parts {
  Parts(const Options& options, CredentialsSource secrets)
      : address{options.listen_host, options.listen_port},
        credentials(std::move(secrets)),
        local(NodeOf(options), options.policy) {}

  absl::Status OpenTransports(const Options& options);
  HandshakeContext context() { return {local, builders, credentials, stop.get_token()}; }

  const NodeAddress address;
  const CredentialsSource credentials;
  LocalNode local;
  std::unique_ptr<verbs::Fabric> fabric = std::make_unique<verbs::Fabric>();
  LaneBuilders builders;

  std::atomic<uint64_t> dials = 0;
  std::atomic<uint64_t> dial_failures = 0;
  std::atomic<uint64_t> handshakes_accepted = 0;
  std::atomic<uint64_t> handshakes_refused = 0;

  std::stop_source stop;
  ThreadGroup dial_threads;
  std::unique_ptr<RpcServer> server;
};

absl::Status PeerService::Parts::OpenTransports(const Options& options) {
  const auto allows = [&](const char* transport) {
    return options.transports.empty() || std::ranges::count(options.transports, transport) > 0;
  };
  std::vector<verbs::Transport> rdma;
  std::ranges::copy_if(verbs::kTransports, std::back_inserter(rdma),
                       [&](verbs::Transport transport) { return allows(NameOf(transport)); });
  if (!rdma.empty()) {
    absl::StatusOr<std::unique_ptr<verbs::Fabric>> opened = verbs::Fabric::Open(options.devices);
    if (!opened.ok()) {
      return opened.status();
    }
    fabric = *std::move(opened);
  }
  std::erase_if(rdma, [&](verbs::Transport transport) { return !fabric->Supports(transport); });
  if (!rdma.empty()) {
    fabric->SetPolicy(options.policy->rdma);
    builders.push_back(CreateRdmaBuilder(*fabric, rdma, options.listen_host));
    spdlog::info("RDMA ports, for {}: {}", absl::StrJoin(builders.back()->names(), ", "),
                 fabric->DescribePorts());
  }
  if (allows("tcp")) {
    builders.push_back(CreateTcpBuilder({options.listen_host, options.tcp_lane_port}));
  }
  if (builders.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "node.transports allows only ", absl::StrJoin(options.transports, ", "), ", but ",
        fabric->empty() ? "no InfiniBand, RoCE or EFA device was found"
                        : "no device has that: dc needs mlx5, and EFA has only srd"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<PeerService>> PeerService::Create(Options options) {
  auto parts = std::make_unique<Parts>(options, std::move(options.credentials));
  if (absl::Status opened = parts->OpenTransports(options); !opened.ok()) {
    return opened;
  }
  return std::unique_ptr<PeerService>(new PeerService(std::move(parts)));
}

PeerService::PeerService(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

PeerService::~PeerService() { Shutdown(); }

absl::Status PeerService::Serve(std::function<void(EstablishedLane)> accept) {
  for (const auto& builder : parts_->builders) {
    if (absl::Status listening = builder->Listen(); !listening.ok()) {
      return listening;
    }
  }
  auto count_and_accept = [this, accept = std::move(accept)](EstablishedLane established) {
    ++parts_->handshakes_accepted;
    accept(std::move(established));
  };
  auto answer = [this, count_and_accept = std::move(count_and_accept)](IncomingCall& call) {
    const absl::Status answered = AnswerPeer(parts_->context(), call, count_and_accept);
    if (!answered.ok() && !parts_->stop.stop_requested()) {
      ++parts_->handshakes_refused;
      spdlog::warn("refused a peer: {}", std::string(answered.message()));
    }
  };
  auto server = RpcServer::Start(parts_->address, parts_->credentials, std::move(answer));
  if (!server.ok()) {
    return server.status();
  }
  parts_->server = *std::move(server);
  return absl::OkStatus();
}

void PeerService::Shutdown() {
  parts_->stop.request_stop();
  parts_->dial_threads.Close();
  parts_->server.reset();
  for (const auto& builder : parts_->builders) {
    builder->StopListening();
  }
}

void PeerService::Resume() {
  parts_->stop = std::stop_source();
  parts_->dial_threads.Reopen();
}

uint32_t PeerService::epoch() const { return parts_->local.epoch(); }

void PeerService::ObserveEpoch(uint32_t seen) { parts_->local.ObserveEpoch(seen); }

void PeerService::Dial(DialRequest request, std::function<void(DialResult)> done) {
  auto dial = [this, request = std::move(request), done] {
    ++parts_->dials;
    DialResult result = DialPeer(parts_->context(), request);
    if (result.status != WHARF_OK) {
      ++parts_->dial_failures;
    }
    done(std::move(result));
  };
  if (!parts_->dial_threads.Run(std::move(dial))) {
    done({.status = WHARF_ERR_SYSTEM,
          .error = "wharfd cannot start a thread to dial on",
          .established = {}});
  }
}

void PeerService::SetPolicy(std::shared_ptr<const Policy> policy) {
  parts_->fabric->SetPolicy(policy->rdma);
  parts_->local.SetPolicy(std::move(policy));
}

std::vector<AhReport> PeerService::ListAhs() const { return parts_->fabric->ListAhs(); }

size_t PeerService::FlushAhs() { return parts_->fabric->FlushAhs(); }

MemoryRegistrar* PeerService::registrar() {
  return parts_->fabric->empty() ? nullptr : parts_->fabric.get();
}

std::map<std::string, uint64_t> PeerService::Counters() const {
  std::map<std::string, uint64_t> counters = parts_->fabric->ReadCounters();
  counters.insert({
      {"dials", parts_->dials},
      {"dial_failures", parts_->dial_failures},
      {"handshakes_accepted", parts_->handshakes_accepted},
      {"handshakes_refused", parts_->handshakes_refused},
  });
  return counters;
}

}  // namespace wharf::daemon
