#include "daemon/control/services.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <semaphore>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/control/health_views.h"
#include "daemon/control/live_policy.h"
#include "daemon/control/views.h"
#include "proto/text/printable.h"
#include "proto/version.h"
#include "proto/wharf/v1/control.grpc.pb.h"

namespace wharf::daemon {
namespace {

using Context = grpc::ServerContext;
using Options = ControlServer::Options;

// Each takes one of its socket's threads.
constexpr int kMaxWatchers = 32;
// Nothing wakes a synchronous call when its caller has gone.
constexpr Duration kCancellationPoll = std::chrono::milliseconds(250);

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), Printable(std::string(status.message()))};
}

template <typename Message>
grpc::Status Answer(Message* reply, Message answer) {
  *reply = std::move(answer);
  return grpc::Status::OK;
}

class ControlService final : public v1::Control::Service {
 public:
  ControlService(const Options& node, Audience audience)
      : node_(node), discreet_(audience == Audience::kAnyUser) {}

  grpc::Status GetStatus(Context*, const v1::Query*, v1::NodeStatus* reply) override {
    const Report report = node_.report();
    reply->set_name(Printable(node_.node_name));
    reply->set_node_id(NodeId());
    reply->set_version(std::string(kRelease));
    reply->set_pid(static_cast<uint32_t>(getpid()));
    reply->mutable_uptime()->set_seconds((Clock::now() - started_) / std::chrono::seconds(1));
    reply->set_address(node_.address);
    reply->set_config_file(Printable(node_.config_file));
    reply->set_policy_revision(node_.policy->Get().revision());
    reply->set_clients(static_cast<uint32_t>(report.clients.size()));
    reply->set_peers(static_cast<uint32_t>(ViewPeers(report).peers_size()));
    reply->set_lanes(static_cast<uint32_t>(std::ranges::count_if(report.links, &LinkReport::up)));
    DescribeSite(node_, *reply);
    return grpc::Status::OK;
  }
  grpc::Status ListDevices(Context*, const v1::Query*, v1::DeviceList* reply) override {
    return Answer(reply, ViewDevices(node_.devices()));
  }
  grpc::Status ListPeers(Context*, const v1::Query*, v1::PeerList* reply) override {
    return Answer(reply, ViewPeers(node_.report()));
  }
  grpc::Status ListLanes(Context*, const v1::Query*, v1::LaneList* reply) override {
    return Answer(reply, ViewLanes(node_.report()));
  }
  grpc::Status ListAddressHandles(Context*, const v1::Query*,
                                  v1::AddressHandleList* reply) override {
    return Answer(reply, ViewAddressHandles(node_.address_handles()));
  }
  grpc::Status GetStats(Context*, const v1::Query*, v1::Stats* reply) override {
    const Report report = node_.report();
    reply->mutable_counters()->insert(report.counters.begin(), report.counters.end());
    return grpc::Status::OK;
  }
  grpc::Status GetTraffic(Context*, const v1::Query*, v1::Traffic* reply) override {
    *reply = ViewTraffic(node_.administration->GetTraffic(), discreet_);
    reply->set_uptime_seconds(std::chrono::duration<double>(Clock::now() - started_).count());
    reply->set_node_name(Printable(node_.node_name));
    reply->set_node_id(NodeId());
    const Report report = node_.report();
    reply->mutable_counters()->insert(report.counters.begin(), report.counters.end());
    return grpc::Status::OK;
  }
  grpc::Status GetPolicy(Context*, const v1::Query*, v1::PolicyState* reply) override {
    *reply = node_.policy->Get();
    if (discreet_) {
      HideTenants(*reply);
    }
    return grpc::Status::OK;
  }
  grpc::Status GetPolicyHistory(Context*, const v1::Query*, v1::PolicyHistory* reply) override {
    return Answer(reply, History());
  }
  grpc::Status Watch(Context* context, const v1::Query*,
                     grpc::ServerWriter<v1::Event>* writer) override {
    if (!watchers_.try_acquire()) {
      return {grpc::StatusCode::RESOURCE_EXHAUSTED,
              absl::StrCat("this socket has ", kMaxWatchers, " watchers already")};
    }
    grpc::Status status = Follow(*context, *writer);
    watchers_.release();
    return status;
  }

 private:
  std::string NodeId() const { return absl::StrCat(absl::Hex(node_.node_id, absl::kZeroPad16)); }

  v1::PolicyHistory History() const {
    v1::PolicyHistory history = node_.policy->History();
    for (v1::PolicyRevision& revision : *history.mutable_revisions()) {
      if (discreet_) {
        HideTenants(revision);
      }
    }
    return history;
  }

  v1::Event EventOf(const JournalEntry& entry) const {
    v1::Event event = ViewEvent(entry);
    if (entry.revision != 0) {
      const v1::PolicyHistory history = History();
      const auto found =
          std::ranges::find(history.revisions(), entry.revision, &v1::PolicyRevision::revision);
      if (found != history.revisions().end()) {
        *event.mutable_revision() = *found;
      }
    }
    return event;
  }

  grpc::Status Follow(const Context& context, grpc::ServerWriter<v1::Event>& writer) const {
    const Journal& journal = node_.administration->journal();
    uint64_t position = journal.end();
    bool open = writer.Write(ViewEvent(
        {JournalEntry::Topic::kPolicy, "watching", absl::StrCat(node_.policy->Get().revision())}));
    while (open && !context.IsCancelled()) {
      const auto entries = journal.Read(position, kCancellationPoll);
      if (!entries) {
        return {grpc::StatusCode::DATA_LOSS, "events were lost, since they were read too slowly"};
      }
      for (const JournalEntry& entry : *entries) {
        if (!discreet_ || entry.topic != JournalEntry::Topic::kClient) {
          open = open && writer.Write(EventOf(entry));
        }
      }
    }
    return grpc::Status::CANCELLED;
  }

  const Options& node_;
  const bool discreet_;
  std::counting_semaphore<kMaxWatchers> watchers_{kMaxWatchers};
  const TimePoint started_ = Clock::now();
};

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(const Options& node) : node_(node) {}

  grpc::Status ListClients(Context*, const v1::Query*, v1::ClientList* reply) override {
    return Answer(reply, ViewClients(node_.report()));
  }
  grpc::Status ChangePolicy(Context*, const v1::ChangePolicyRequest* request,
                            v1::PolicyRevision* reply) override {
    absl::StatusOr<v1::PolicyRevision> revision = node_.policy->Change(*request);
    return revision.ok() ? Answer(reply, *std::move(revision)) : ToGrpc(revision.status());
  }
  grpc::Status EvictClient(Context*, const v1::ClientChoice* choice, v1::Done*) override {
    return ToGrpc(node_.administration->EvictClient(choice->client()));
  }
  grpc::Status FlushAddressHandles(Context*, const v1::Query*,
                                   v1::AddressHandleFlush* reply) override {
    reply->set_invalidated(static_cast<uint32_t>(node_.flush_address_handles()));
    return grpc::Status::OK;
  }
  grpc::Status Probe(Context* context, const v1::ProbeRequest* request,
                     v1::ProbeResult* reply) override {
    const auto cancelled = [context] { return context->IsCancelled(); };
    return Answer(reply, ViewProbe(node_.administration->Probe(
                             request->address(), request->traffic_class(), cancelled)));
  }
  grpc::Status ListTenants(Context*, const v1::Query*, v1::TenantList* reply) override {
    return Answer(reply, ViewTenants(node_.report()));
  }
  grpc::Status ListEndpoints(Context*, const v1::ClientChoice* choice,
                             v1::EndpointList* reply) override {
    const auto reports = node_.administration->ListEndpoints(choice->client());
    return reports.ok() ? Answer(reply, ViewEndpoints(*reports)) : ToGrpc(reports.status());
  }
  grpc::Status CloseEndpoints(Context*, const v1::EndpointChoice* choice, v1::Done*) override {
    return ToGrpc(node_.administration->CloseEndpoints({choice->channel(), choice->endpoint()}));
  }
  grpc::Status MoveEndpoints(Context*, const v1::MoveRequest* request,
                             v1::MoveResult* reply) override {
    const v1::EndpointChoice& choice = request->endpoints();
    const absl::StatusOr<uint64_t> moved = node_.administration->MoveEndpoints(
        {choice.channel(), choice.endpoint()}, request->traffic_class());
    reply->set_moved(moved.value_or(0));
    return ToGrpc(moved.status());
  }

 private:
  const Options& node_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeControlService(const Options& node, Audience audience) {
  return std::make_unique<ControlService>(node, audience);
}

std::unique_ptr<grpc::Service> MakeAdminService(const Options& node) {
  return std::make_unique<AdminService>(node);
}

}  // namespace wharf::daemon
