// The two roles of the handshake that proto/peer/peer.proto describes. Both block.
#ifndef WHARF_DAEMON_PEERS_HANDSHAKE_H_
#define WHARF_DAEMON_PEERS_HANDSHAKE_H_

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "daemon/engine/dialer.h"
#include "daemon/peers/lane_builder.h"
#include "daemon/peers/local_node.h"
#include "daemon/peers/rpc.h"

namespace wharf::daemon {

struct HandshakeContext {
  LocalNode& local;
  const LaneBuilders& builders;
  const Credentials& credentials;
  std::stop_token stop;
};

DialResult DialPeer(const HandshakeContext& context, const std::string& address,
                    const std::string& class_name);

// Gives the lane to `accept` before the dialer gets its end, unless the dialer is this node.
// An error has been sent to the dialer too.
absl::Status AnswerPeer(const HandshakeContext& context, IncomingCall& call,
                        const std::function<void(EstablishedLane)>& accept);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_HANDSHAKE_H_
