#include "wharf/control.h"

#include <fcntl.h>
#include <grpcpp/channel.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/security/credentials.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "proto/credentials/credentials.h"
#include "proto/runtime_dir.h"
#include "proto/wharf/v1/control.grpc.pb.h"
#include "transport/os/fd.h"
#include "transport/os/files/files.h"

namespace wharf {
namespace {

// Left to itself, gRPC would report every failure to connect as one and the same.
absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError(absl::StrCat("the socket path ", path, " is too long"));
  }
  path.copy(address.sun_path, path.size());

  const Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd && connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    // The channel closes the copy.
    if (const int copy = fcntl(fd.get(), F_DUPFD_CLOEXEC, 0); copy >= 0) {
      return grpc::CreateInsecureChannelFromFd("localhost", copy);
    }
  }
  switch (const int cause = errno) {
    case ENOENT:
    case ECONNREFUSED:
      return absl::UnavailableError(
          absl::StrCat("no wharfd is running at ", path,
                       "; start it, or set WHARF_RUNTIME_DIR to its directory"));
    case EACCES:
      return absl::PermissionDeniedError(absl::StrCat(
          "permission denied on ", path,
          path.ends_with(kAdminSocket) ? ": this needs the daemon's user or node.admin_group"
                                       : ""));
    case EAGAIN:
      return absl::DeadlineExceededError(
          absl::StrCat("wharfd at ", path, " accepts no connections; it may be stopped or hung"));
    default:
      return absl::ErrnoToStatus(cause, absl::StrCat("cannot connect to ", path));
  }
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> ConnectRemotely(
    const std::string& address, const std::filesystem::path& credentials_dir) {
  grpc::SslCredentialsOptions tls;
  for (const auto& [name, pem] : {std::pair(kCaFile, &tls.pem_root_certs),
                                  std::pair(kOperatorCertificateFile, &tls.pem_cert_chain),
                                  std::pair(kOperatorKeyFile, &tls.pem_private_key)}) {
    const absl::StatusOr<std::string> content = ReadFile(credentials_dir / name, kMaxPemBytes);
    if (!content.ok()) {
      return absl::Status(content.status().code(),
                          absl::StrCat(content.status().message(),
                                       "; `wharfctl credentials create --admin DIR` puts it in "
                                       "DIR/operator"));
    }
    *pem = *content;
  }
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(kNodeCertificateName);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel("dns:///" + address, grpc::SslCredentials(tls), arguments);
}

enum class Access { kAnyUser, kAdminIfAllowed, kAdmin };

v1::ClientChoice ChoiceOf(uint64_t client) {
  v1::ClientChoice choice;
  choice.set_client(client);
  return choice;
}

}  // namespace

// For one call.
class ControlClient::Connection {
 public:
  Connection(const ControlClient& client, Access access) : timeout_(client.timeout_) {
    if (client.remote_address_) {
      place_ = *client.remote_address_;
      channel_ = ConnectRemotely(place_, client.credentials_dir_);
      return;
    }
    if (access != Access::kAnyUser) {
      place_ = absl::StrCat(client.runtime_dir_, "/", kAdminSocket);
      channel_ = Connect(place_);
    }
    if (access != Access::kAdmin && !channel_.ok()) {
      place_ = absl::StrCat(client.runtime_dir_, "/", kControlSocket);
      channel_ = Connect(place_);
    }
  }

  template <typename Stub, typename Request, typename Reply>
  absl::StatusOr<Reply> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                          Reply*),
                             const Request& request = {}) const {
    if (!channel_.ok()) {
      return channel_.status();
    }
    Stub stub(*channel_);
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + timeout_);
    Reply reply;
    if (const grpc::Status status = (stub.*method)(&context, request, &reply); !status.ok()) {
      return Explain(status);
    }
    return reply;
  }

  absl::Status Watch(const std::function<bool(const v1::Event&)>& on_event) const {
    if (!channel_.ok()) {
      return channel_.status();
    }
    v1::Control::Stub stub(*channel_);
    grpc::ClientContext context;
    const auto stream = stub.Watch(&context, {});
    for (v1::Event event; stream->Read(&event);) {
      if (!on_event(event)) {
        context.TryCancel();
        stream->Finish();
        return absl::OkStatus();
      }
    }
    return Explain(stream->Finish());
  }

 private:
  absl::Status Explain(const grpc::Status& status) const {
    switch (status.error_code()) {
      case grpc::StatusCode::DEADLINE_EXCEEDED:
        return absl::DeadlineExceededError(absl::StrCat(
            "wharfd at ", place_, " did not answer within ",
            absl::FormatDuration(absl::FromChrono(timeout_)), "; it may be stopped or hung"));
      case grpc::StatusCode::UNAVAILABLE:
      case grpc::StatusCode::CANCELLED:
        return absl::UnavailableError(
            absl::StrCat("no connection to wharfd at ", place_, ": ", status.error_message()));
      default:
        return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
    }
  }

  std::chrono::milliseconds timeout_;
  std::string place_;
  absl::StatusOr<std::shared_ptr<grpc::Channel>> channel_;
};

ControlClient::ControlClient(const std::string& runtime_dir, std::chrono::milliseconds timeout)
    : runtime_dir_(runtime_dir.empty() ? FindRuntimeDir() : runtime_dir), timeout_(timeout) {}

ControlClient ControlClient::Remote(const std::string& address, const std::string& credentials_dir,
                                    std::chrono::milliseconds timeout) {
  ControlClient client("", timeout);
  client.remote_address_ = address;
  client.credentials_dir_ = credentials_dir;
  return client;
}

absl::Status ControlClient::Watch(const std::function<bool(const v1::Event&)>& on_event) const {
  return Connection(*this, Access::kAdminIfAllowed).Watch(on_event);
}

absl::StatusOr<v1::NodeStatus> ControlClient::GetStatus() const {
  return Connection(*this, Access::kAnyUser).Call(&v1::Control::Stub::GetStatus);
}

absl::StatusOr<v1::DeviceList> ControlClient::ListDevices() const {
  return Connection(*this, Access::kAnyUser).Call(&v1::Control::Stub::ListDevices);
}

absl::StatusOr<v1::PeerList> ControlClient::ListPeers() const {
  return Connection(*this, Access::kAnyUser).Call(&v1::Control::Stub::ListPeers);
}

absl::StatusOr<v1::LaneList> ControlClient::ListLanes() const {
  return Connection(*this, Access::kAnyUser).Call(&v1::Control::Stub::ListLanes);
}

absl::StatusOr<v1::Stats> ControlClient::GetStats() const {
  return Connection(*this, Access::kAnyUser).Call(&v1::Control::Stub::GetStats);
}

absl::StatusOr<v1::Traffic> ControlClient::GetTraffic() const {
  return Connection(*this, Access::kAdminIfAllowed).Call(&v1::Control::Stub::GetTraffic);
}

absl::StatusOr<v1::ProbeResult> ControlClient::Probe(const std::string& address,
                                                     const std::string& traffic_class) const {
  v1::ProbeRequest request;
  request.set_address(address);
  request.set_traffic_class(traffic_class);
  return Connection(*this, Access::kAdmin).Call(&v1::Admin::Stub::Probe, request);
}

absl::StatusOr<v1::PolicyState> ControlClient::GetPolicy() const {
  return Connection(*this, Access::kAdminIfAllowed).Call(&v1::Control::Stub::GetPolicy);
}

absl::StatusOr<v1::PolicyHistory> ControlClient::GetPolicyHistory() const {
  return Connection(*this, Access::kAdminIfAllowed).Call(&v1::Control::Stub::GetPolicyHistory);
}

absl::StatusOr<v1::ClientList> ControlClient::ListClients() const {
  return Connection(*this, Access::kAdmin).Call(&v1::Admin::Stub::ListClients);
}

absl::Status ControlClient::EvictClient(uint64_t client) const {
  return Connection(*this, Access::kAdmin)
      .Call(&v1::Admin::Stub::EvictClient, ChoiceOf(client))
      .status();
}

absl::StatusOr<v1::AddressHandleList> ControlClient::ListAddressHandles() const {
  return Connection(*this, Access::kAnyUser).Call(&v1::Control::Stub::ListAddressHandles);
}

absl::StatusOr<v1::AddressHandleFlush> ControlClient::FlushAddressHandles() const {
  return Connection(*this, Access::kAdmin).Call(&v1::Admin::Stub::FlushAddressHandles);
}

absl::StatusOr<v1::TenantList> ControlClient::ListTenants() const {
  return Connection(*this, Access::kAdmin).Call(&v1::Admin::Stub::ListTenants);
}

absl::StatusOr<v1::EndpointList> ControlClient::ListEndpoints(uint64_t client) const {
  return Connection(*this, Access::kAdmin).Call(&v1::Admin::Stub::ListEndpoints, ChoiceOf(client));
}

absl::Status ControlClient::CloseEndpoints(const v1::EndpointChoice& choice) const {
  return Connection(*this, Access::kAdmin).Call(&v1::Admin::Stub::CloseEndpoints, choice).status();
}

absl::StatusOr<v1::MoveResult> ControlClient::MoveEndpoints(
    const v1::EndpointChoice& choice, const std::string& traffic_class) const {
  v1::MoveRequest request;
  *request.mutable_endpoints() = choice;
  request.set_traffic_class(traffic_class);
  return Connection(*this, Access::kAdmin).Call(&v1::Admin::Stub::MoveEndpoints, request);
}

absl::StatusOr<v1::PolicyRevision> ControlClient::ChangePolicy(
    const v1::ChangePolicyRequest& request) const {
  return Connection(*this, Access::kAdmin).Call(&v1::Admin::Stub::ChangePolicy, request);
}

}  // namespace wharf
