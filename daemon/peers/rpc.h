// The handshake's gRPC call, with mutual TLS, behind an interface without gRPC's headers.
#ifndef WHARF_DAEMON_PEERS_RPC_H_
#define WHARF_DAEMON_PEERS_RPC_H_

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/credentials/credentials.h"
#include "daemon/engine/dialer.h"
#include "proto/address.h"
#include "proto/peer/peer.pb.h"
#include "transport/os/clock.h"

namespace wharf::daemon {

// How long a handshake, or a connection that never starts one, may take.
inline constexpr Duration kHandshakeTimeout = std::chrono::seconds(5);

// Methods block, at most until the dialer's deadline.
class OutgoingCall {
 public:
  // Each call has a connection of its own, so it inherits no other's failure or backoff.
  static std::unique_ptr<OutgoingCall> Start(const NodeAddress& address,
                                             const Credentials& credentials,
                                             const std::stop_token& stop);
  virtual ~OutgoingCall() = default;

  // If this fails, so does the next Receive().
  virtual void Send(const peer::DialerStep& step) = 0;
  virtual bool Receive(peer::AcceptorStep& step) = 0;
  // Why Receive() failed. Ends the call.
  virtual DialResult Failure() = 0;
};

class IncomingCall {
 public:
  virtual bool Send(const peer::AcceptorStep& step) = 0;
  virtual bool Receive(peer::DialerStep& step) = 0;

 protected:
  ~IncomingCall() = default;
};

class RpcServer {
 public:
  // Each call runs `handler` on a thread of its own.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      const NodeAddress& address, CredentialsSource credentials,
      std::function<void(IncomingCall&)> handler);
  // Cancels the calls, and waits for their handlers.
  virtual ~RpcServer() = default;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_RPC_H_
