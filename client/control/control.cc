#include "wharf/control.h"

#include <fcntl.h>
#include <grpcpp/channel.h>
#include <grpcpp/create_channel_posix.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "proto/runtime_dir.h"
#include "proto/wharf/v1/control.grpc.pb.h"
#include "transport/os/fd.h"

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

template <typename Stub, typename Request, typename Reply>
absl::StatusOr<Reply> Call(const std::string& runtime_dir, std::chrono::milliseconds timeout,
                           grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                        Reply*),
                           const Request& request = {}) {
  const std::string path = absl::StrCat(
      runtime_dir, "/", std::is_same_v<Stub, v1::Admin::Stub> ? kAdminSocket : kControlSocket);
  const absl::StatusOr<std::shared_ptr<grpc::Channel>> channel = Connect(path);
  if (!channel.ok()) {
    return channel.status();
  }
  Stub stub(*channel);
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  Reply reply;
  const grpc::Status status = (stub.*method)(&context, request, &reply);
  switch (status.error_code()) {
    case grpc::StatusCode::OK:
      return reply;
    case grpc::StatusCode::DEADLINE_EXCEEDED:
      return absl::DeadlineExceededError(absl::StrCat(
          "wharfd at ", path, " did not answer within ",
          absl::FormatDuration(absl::FromChrono(timeout)), "; it may be stopped or hung"));
    case grpc::StatusCode::UNAVAILABLE:
      return absl::UnavailableError(
          absl::StrCat("lost the connection to wharfd at ", path, ": ", status.error_message()));
    default:
      return absl::Status(static_cast<absl::StatusCode>(status.error_code()),
                          status.error_message());
  }
}

}  // namespace

ControlClient::ControlClient(const std::string& runtime_dir, std::chrono::milliseconds timeout)
    : runtime_dir_(runtime_dir.empty() ? FindRuntimeDir() : runtime_dir), timeout_(timeout) {}

absl::StatusOr<v1::NodeStatus> ControlClient::GetStatus() const {
  return Call(runtime_dir_, timeout_, &v1::Control::Stub::GetStatus);
}

absl::StatusOr<v1::DeviceList> ControlClient::ListDevices() const {
  return Call(runtime_dir_, timeout_, &v1::Control::Stub::ListDevices);
}

absl::StatusOr<v1::PeerList> ControlClient::ListPeers() const {
  return Call(runtime_dir_, timeout_, &v1::Control::Stub::ListPeers);
}

absl::StatusOr<v1::LaneList> ControlClient::ListLanes() const {
  return Call(runtime_dir_, timeout_, &v1::Control::Stub::ListLanes);
}

absl::StatusOr<v1::Stats> ControlClient::GetStats() const {
  return Call(runtime_dir_, timeout_, &v1::Control::Stub::GetStats);
}

absl::StatusOr<v1::PolicyState> ControlClient::GetPolicy() const {
  return Call(runtime_dir_, timeout_, &v1::Control::Stub::GetPolicy);
}

absl::StatusOr<v1::PolicyHistory> ControlClient::GetPolicyHistory() const {
  return Call(runtime_dir_, timeout_, &v1::Control::Stub::GetPolicyHistory);
}

absl::StatusOr<v1::ClientList> ControlClient::ListClients() const {
  return Call(runtime_dir_, timeout_, &v1::Admin::Stub::ListClients);
}

absl::StatusOr<v1::PolicyRevision> ControlClient::ChangePolicy(
    const v1::ChangePolicyRequest& request) const {
  return Call(runtime_dir_, timeout_, &v1::Admin::Stub::ChangePolicy, request);
}

}  // namespace wharf
