#include "daemon/peers/rpc.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "daemon/credentials/server_tls.h"
#include "proto/peer/peer.grpc.pb.h"
#include "transport/tcp/socket.h"

namespace wharf::daemon {
namespace {

constexpr int kTimeoutMilliseconds =
    std::chrono::duration_cast<std::chrono::milliseconds>(kHandshakeTimeout).count();

std::shared_ptr<grpc::Channel> OpenChannel(const NodeAddress& address,
                                           const Credentials& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetSslTargetNameOverride(kNodeCertificateName);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Names go to c-ares, gRPC's default: its look-ups can be cancelled, whereas the native
  // resolver's share a few threads that a dead name server would fill. It asks for addresses only.
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  // Before the call's own deadline, so that the error names DNS.
  arguments.SetInt(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, kTimeoutMilliseconds * 4 / 5);
  // With a scheme, so that a host called "unix" is a host.
  const std::string target = "dns:///" + absl::StrReplaceAll(address.ToString(), {{"%", "%25"}});
  return grpc::CreateCustomChannel(
      target,
      grpc::SslCredentials({.pem_root_certs = credentials.ca_pem,
                            .pem_private_key = credentials.private_key_pem,
                            .pem_cert_chain = credentials.certificate_pem}),
      arguments);
}

// gRPC gives every failure to connect the code UNAVAILABLE. Only the text tells them apart.
DialResult Explain(const grpc::Status& status, const NodeAddress& address) {
  const auto says = [&](const char* text) {
    return absl::StrContains(status.error_message(), text);
  };
  DialResult result;
  result.status = WHARF_ERR_UNREACHABLE;
  std::string cause;
  if (says("Connection refused")) {
    result.refused = true;
    cause = "connection refused: no wharfd listens there";
  } else if (says("Ssl handshake failed") || says("is not in peer certificate")) {
    result.status = WHARF_ERR_CREDENTIALS;
    cause = "the TLS handshake failed: its credentials differ from this node's (node.credentials)";
  } else if (says("Socket closed") || says("Broken pipe") || says("reset by peer")) {
    // In TLS 1.3, this is all that a client whose certificate is rejected gets to see.
    cause = "it hung up: it is stopping, is not a wharfd, or its credentials differ from ours";
  } else if (says("DNS resolution failed")) {
    cause = absl::StrCat("cannot resolve the host name '", address.host, "'");
  } else if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED) {
    cause = absl::StrCat("no answer within ", kTimeoutMilliseconds / 1000, " s");
  } else if (status.error_code() == grpc::StatusCode::CANCELLED || status.ok()) {
    cause = "the handshake was broken off";
  } else if (says("last error: ")) {
    cause = status.error_message().substr(status.error_message().rfind(": ") + 2);
  } else {
    cause = status.error_message();
  }
  result.error = absl::StrCat("cannot reach ", address.ToString(), ": ", cause);
  return result;
}

class GrpcOutgoingCall final : public OutgoingCall {
 public:
  GrpcOutgoingCall(NodeAddress address, const Credentials& credentials, const std::stop_token& stop)
      : address_(std::move(address)),
        stub_(OpenChannel(address_, credentials)),
        cancel_on_stop_(stop, [this] { context_.TryCancel(); }) {
    context_.set_deadline(std::chrono::system_clock::now() + kHandshakeTimeout);
    stream_ = stub_.Handshake(&context_);
  }

  ~GrpcOutgoingCall() override {
    if (!finished_) {
      context_.TryCancel();
      stream_->Finish();
    }
  }

  void Send(const peer::DialerStep& step) override { stream_->Write(step); }
  bool Receive(peer::AcceptorStep& step) override { return stream_->Read(&step); }

  DialResult Failure() override {
    finished_ = true;
    return Explain(stream_->Finish(), address_);
  }

 private:
  const NodeAddress address_;
  peer::Peer::Stub stub_;
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> cancel_on_stop_;
  std::unique_ptr<grpc::ClientReaderWriter<peer::DialerStep, peer::AcceptorStep>> stream_;
  bool finished_ = false;
};

using ServerStream = grpc::ServerReaderWriter<peer::AcceptorStep, peer::DialerStep>;

class GrpcIncomingCall final : public IncomingCall {
 public:
  explicit GrpcIncomingCall(ServerStream& stream) : stream_(stream) {}

  bool Send(const peer::AcceptorStep& step) override { return stream_.Write(step); }
  bool Receive(peer::DialerStep& step) override { return stream_.Read(&step); }

 private:
  ServerStream& stream_;
};

class GrpcServer final : public RpcServer, peer::Peer::Service {
 public:
  explicit GrpcServer(std::function<void(IncomingCall&)> handler) : handler_(std::move(handler)) {}

  ~GrpcServer() override {
    if (server_) {
      server_->Shutdown(std::chrono::system_clock::now());
    }
  }

  bool Listen(const NodeAddress& address, CredentialsSource credentials) {
    tls_ = std::make_shared<ServerTls>(std::move(credentials), kNodeCertificateName);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address.ToString(), tls_);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kTimeoutMilliseconds);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kTimeoutMilliseconds);
    builder.RegisterService(this);
    server_ = builder.BuildAndStart();
    return server_ != nullptr;
  }

 private:
  grpc::Status Handshake(grpc::ServerContext*, ServerStream* stream) override {
    GrpcIncomingCall call(*stream);
    handler_(call);
    return grpc::Status::OK;
  }

  const std::function<void(IncomingCall&)> handler_;
  std::shared_ptr<ServerTls> tls_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

std::unique_ptr<OutgoingCall> OutgoingCall::Start(const NodeAddress& address,
                                                  const Credentials& credentials,
                                                  const std::stop_token& stop) {
  return std::make_unique<GrpcOutgoingCall>(address, credentials, stop);
}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    const NodeAddress& address, CredentialsSource credentials,
    std::function<void(IncomingCall&)> handler) {
  // gRPC does not say why it cannot listen, so try the port first.
  if (absl::Status free = tcp::Listen(address.host, address.port).status(); !free.ok()) {
    return free;
  }
  auto server = std::make_unique<GrpcServer>(std::move(handler));
  if (!server->Listen(address, std::move(credentials))) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve TLS on ", address.ToString(), ": check node.credentials"));
  }
  return server;
}

}  // namespace wharf::daemon
