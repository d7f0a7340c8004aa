#ifndef WHARF_DAEMON_PEERS_LANE_BUILDER_H_
#define WHARF_DAEMON_PEERS_LANE_BUILDER_H_

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/engine/policy.h"
#include "daemon/peers/rpc.h"
#include "proto/peer/peer.pb.h"
#include "transport/lane.h"

namespace wharf::daemon {

using LaneOrError = absl::StatusOr<std::unique_ptr<Lane>>;

inline absl::Status DialerLeft() {
  return absl::AbortedError("the dialer broke off the handshake");
}

// What one end of a handshake has settled by the time that a transport takes over.
struct LaneTerms {
  std::string class_name;
  TrafficClass traffic_class;  // This end's definition.
  TimePoint deadline;
  std::stop_token stop;
};

// One family of transports' part of the handshake. Methods block, and many handshakes call them at
// once.
class LaneBuilder {
 public:
  virtual ~LaneBuilder() = default;

  // Best first.
  virtual std::vector<std::string> names() const = 0;
  // Opens what peers connect to, if anything, before the first Accept().
  virtual absl::Status Listen() { return absl::OkStatus(); }
  virtual void StopListening() {}

  // The dialer: adds what the acceptor needs to know, and then builds the lane that it chose.
  // What Advertise() returns is kept until the handshake ends.
  virtual std::shared_ptr<void> Advertise(peer::Hello& hello, const std::string& address) const = 0;
  virtual LaneOrError Dial(const peer::Welcome& welcome, const LaneTerms& terms,
                           OutgoingCall& call) = 0;

  // The acceptor: completes the Welcome in `step`, sends it, and then waits for the dialer's half.
  // It may change the transport there to another of its own.
  virtual LaneOrError Accept(const peer::Hello& hello, peer::AcceptorStep& step,
                             const LaneTerms& terms, IncomingCall& call) = 0;
};

// The transports that a node can and may use, best first.
using LaneBuilders = std::vector<std::unique_ptr<LaneBuilder>>;

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_LANE_BUILDER_H_
