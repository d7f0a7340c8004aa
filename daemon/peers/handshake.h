// The two roles of the handshake that proto/peer/peer.proto describes. Both block.
#ifndef WHARF_DAEMON_PEERS_HANDSHAKE_H_
#define WHARF_DAEMON_PEERS_HANDSHAKE_H_

#include <algorithm>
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
  const CredentialsSource& credentials;
  std::stop_token stop;
};

DialResult DialPeer(const HandshakeContext& context, const DialRequest& request);

// Gives the lane to `accept` before the dialer gets its end, unless the dialer is this node.
// An error has been sent to the dialer too.
absl::Status AnswerPeer(const HandshakeContext& context, IncomingCall& call,
                        const std::function<void(EstablishedLane)>& accept);

// If not, the Welcome only names the acceptor, and ends the handshake.
inline bool NeedsLane(const peer::Hello& hello, uint64_t acceptor) {
  return acceptor != hello.node().id() && std::ranges::count(hello.linked_nodes(), acceptor) == 0;
}

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_HANDSHAKE_H_
