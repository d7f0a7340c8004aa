#include "daemon/control/control_server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daemon/control/services.h"
#include "daemon/credentials/server_tls.h"
#include "proto/runtime_dir.h"
#include "transport/os/files/files.h"

namespace wharf::daemon {
namespace {

// Each socket has bounds of its own, so a flood on control.sock cannot lock the operator out.
constexpr int kMaxThreads = 64;
constexpr size_t kMaxBufferBytes = size_t{64} << 20;

// Without a deadline, shutting down would wait for streams such as a health watch.
struct StopServer {
  void operator()(grpc::Server* server) const {
    server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
    delete server;
  }
};

// One address, with services of its own.
class Server {
 public:
  bool Start(const ControlServer::Options& node, Audience audience, const std::string& address,
             const std::shared_ptr<grpc::ServerCredentials>& credentials) {
    services_.push_back(MakeControlService(node, audience));
    if (audience == Audience::kAdministrators) {
      services_.push_back(MakeAdminService(node));
    }
    credentials_ = credentials;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, credentials);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetResourceQuota(
        grpc::ResourceQuota().SetMaxThreads(kMaxThreads).Resize(kMaxBufferBytes));
    for (const std::unique_ptr<grpc::Service>& service : services_) {
      builder.RegisterService(service.get());
    }
    server_.reset(builder.BuildAndStart().release());
    return server_ != nullptr;
  }

 private:
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server, StopServer> server_;
};

// gRPC replaces a stale socket, and removes its own when it stops.
absl::Status ServeSocket(Server& server, const ControlServer::Options& node, Audience audience) {
  const bool for_all = audience == Audience::kAnyUser;
  const std::filesystem::path socket = node.runtime_dir / (for_all ? kControlSocket : kAdminSocket);
  const bool for_group = !for_all && node.admin_group.has_value();

  // The socket is born private, and opened up only once its group is right.
  const mode_t old_mask = umask(0177);
  const bool started =
      server.Start(node, audience, "unix:" + absl::StrReplaceAll(socket.native(), {{"%", "%25"}}),
                   grpc::InsecureServerCredentials());
  umask(old_mask);
  if (!started) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", socket.native()));
  }
  if (for_group && chown(socket.c_str(), static_cast<uid_t>(-1), *node.admin_group) != 0) {
    return FileError("give node.admin_group (which the daemon's user must be in) the socket",
                     socket);
  }
  const mode_t admin_mode = for_group ? 0660 : 0600;
  return chmod(socket.c_str(), for_all ? 0666 : admin_mode) == 0
             ? absl::OkStatus()
             : FileError("set the mode of", socket);
}

// A node's certificate is refused even if the same authority has issued it.
absl::Status ServeRemotely(Server& server, const ControlServer::Options& node) {
  const auto credentials =
      std::make_shared<ServerTls>(node.remote_credentials, kOperatorCertificateName);
  if (!server.Start(node, Audience::kAdministrators, node.remote_address, credentials)) {
    return absl::UnavailableError(absl::StrCat("node.admin_listen: cannot listen on ",
                                               node.remote_address, "; is the port in use?"));
  }
  return absl::OkStatus();
}

}  // namespace

// GCC takes this file for a header when it is compiled as part of a unit.
#pragma GCC diagnostic ignored "-Wsubobject-linkage"
struct ControlServer::Parts {
  Options options;
  Server remote{};
  Server admin{};
  Server control{};
};

ControlServer::ControlServer(Options options) : parts_(new Parts{.options = std::move(options)}) {}

ControlServer::~ControlServer() = default;

absl::StatusOr<std::unique_ptr<ControlServer>> ControlServer::Start(Options options) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();

  std::unique_ptr<ControlServer> server(new ControlServer(std::move(options)));
  Parts& parts = *server->parts_;
  absl::Status status = ServeSocket(parts.admin, parts.options, Audience::kAdministrators);
  if (status.ok() && !parts.options.remote_address.empty()) {
    status = ServeRemotely(parts.remote, parts.options);
  }
  if (status.ok()) {
    status = ServeSocket(parts.control, parts.options, Audience::kAnyUser);
  }
  if (!status.ok()) {
    return status;
  }
  return server;
}

}  // namespace wharf::daemon
