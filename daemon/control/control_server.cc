#include "daemon/control/control_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daemon/control/live_policy.h"
#include "daemon/control/views.h"
#include "proto/runtime_dir.h"
#include "proto/text/printable.h"
#include "proto/version.h"
#include "proto/wharf/v1/control.grpc.pb.h"
#include "transport/os/files/files.h"

namespace wharf::daemon {
namespace {

using Context = grpc::ServerContext;
using Options = ControlServer::Options;

// Each socket has bounds of its own, so a flood on control.sock cannot lock the operator out.
constexpr int kMaxThreads = 64;
constexpr size_t kMaxBufferBytes = size_t{64} << 20;

template <typename Message>
grpc::Status Answer(Message* reply, Message answer) {
  *reply = std::move(answer);
  return grpc::Status::OK;
}

class ControlService final : public v1::Control::Service {
 public:
  explicit ControlService(const Options& node) : node_(node) {}

  grpc::Status GetStatus(Context*, const v1::Query*, v1::NodeStatus* reply) override {
    const Report report = node_.report();
    reply->set_name(Printable(node_.node_name));
    reply->set_node_id(absl::StrCat(absl::Hex(node_.node_id, absl::kZeroPad16)));
    reply->set_version(std::string(kRelease));
    reply->set_pid(static_cast<uint32_t>(getpid()));
    reply->mutable_uptime()->set_seconds((Clock::now() - started_) / std::chrono::seconds(1));
    reply->set_address(node_.address);
    reply->set_config_file(Printable(node_.config_file));
    reply->set_policy_revision(node_.policy->Get().revision());
    reply->set_clients(static_cast<uint32_t>(report.clients.size()));
    reply->set_peers(static_cast<uint32_t>(ViewPeers(report).peers_size()));
    reply->set_lanes(static_cast<uint32_t>(std::ranges::count_if(report.links, &LinkReport::up)));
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
  grpc::Status GetStats(Context*, const v1::Query*, v1::Stats* reply) override {
    const Report report = node_.report();
    reply->mutable_counters()->insert(report.counters.begin(), report.counters.end());
    return grpc::Status::OK;
  }
  grpc::Status GetPolicy(Context*, const v1::Query*, v1::PolicyState* reply) override {
    return Answer(reply, node_.policy->Get());
  }
  grpc::Status GetPolicyHistory(Context*, const v1::Query*, v1::PolicyHistory* reply) override {
    return Answer(reply, node_.policy->History());
  }

 private:
  const Options& node_;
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
    if (!revision.ok()) {
      return {static_cast<grpc::StatusCode>(revision.status().code()),
              Printable(std::string(revision.status().message()))};
    }
    return Answer(reply, *std::move(revision));
  }

 private:
  const Options& node_;
};

// Without a deadline, shutting down would wait for streams such as a health watch.
struct StopServer {
  void operator()(grpc::Server* server) const {
    server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
    delete server;
  }
};
using Server = std::unique_ptr<grpc::Server, StopServer>;

// gRPC replaces a stale socket, and removes its own when it stops.
absl::Status Serve(Server& server, const std::filesystem::path& socket, mode_t mode,
                   std::optional<gid_t> group, std::initializer_list<grpc::Service*> services) {
  grpc::ServerBuilder builder;
  builder.AddListeningPort("unix:" + absl::StrReplaceAll(socket.native(), {{"%", "%25"}}),
                           grpc::InsecureServerCredentials());
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxThreads).Resize(kMaxBufferBytes));
  for (grpc::Service* service : services) {
    builder.RegisterService(service);
  }

  // The socket is born private, and opened up only once its group is right.
  const mode_t old_mask = umask(0177);
  server.reset(builder.BuildAndStart().release());
  umask(old_mask);
  if (!server) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", socket.native()));
  }
  if (group && chown(socket.c_str(), static_cast<uid_t>(-1), *group) != 0) {
    return FileError("give node.admin_group (which the daemon's user must be in) the socket",
                     socket);
  }
  return chmod(socket.c_str(), mode) == 0 ? absl::OkStatus() : FileError("set the mode of", socket);
}

}  // namespace

// Destroyed bottom-up, so the servers stop before their services go.
// GCC takes this file for a header when it is compiled as part of a unit.
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
struct ControlServer::Parts {
  Options options;
  ControlService control_for_all{options};
  ControlService control_for_admins{options};
  AdminService admin{options};
  Server admin_server{};
  Server control_server{};
};

ControlServer::ControlServer(Options options) : parts_(new Parts{.options = std::move(options)}) {}

ControlServer::~ControlServer() = default;

absl::StatusOr<std::unique_ptr<ControlServer>> ControlServer::Start(Options options) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  std::unique_ptr<ControlServer> server(new ControlServer(std::move(options)));
  Parts& parts = *server->parts_;
  const std::filesystem::path& directory = parts.options.runtime_dir;
  const std::optional<gid_t> group = parts.options.admin_group;
  absl::Status status = Serve(parts.admin_server, directory / kAdminSocket, group ? 0660 : 0600,
                              group, {&parts.control_for_admins, &parts.admin});
  if (status.ok()) {
    status = Serve(parts.control_server, directory / kControlSocket, 0666, std::nullopt,
                   {&parts.control_for_all});
  }
  if (!status.ok()) {
    return status;
  }
  return server;
}

}  // namespace wharf::daemon
