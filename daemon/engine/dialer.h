// What the engine needs from the code that shakes hands with other nodes.
#ifndef WHARF_DAEMON_ENGINE_DIALER_H_
#define WHARF_DAEMON_ENGINE_DIALER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "transport/lane.h"
#include "wharf/status.h"

namespace wharf::daemon {

struct PeerIdentity {
  uint64_t node_id = 0;  // Random at each start of a daemon.
  std::string name;
  std::string address;  // HOST:PORT, at which it can be dialled.
};

// One end of a lane. Both ends get the same epoch and secret. The epoch is higher than that of any
// lane that either node had finished when the handshake began. Of two lanes for one link, each
// engine keeps the one with the higher (epoch, secret), so crossing dials need no arbitration.
struct EstablishedLane {
  PeerIdentity peer;
  std::string traffic_class;
  uint32_t epoch = 0;
  uint64_t secret = 0;
  uint8_t peer_dscp = 0;
  std::unique_ptr<Lane> lane;
};

struct DialResult {
  wharf_status_t status = WHARF_OK;
  std::string error;  // Names the cause, for the client that asked.
  // The host answered, but no daemon listens there.
  bool refused = false;
  // If the address is this node's own or a linked node's, only `peer` is set.
  EstablishedLane established;
};

struct DialRequest {
  std::string address;
  std::string traffic_class;
  // Nodes that need no lane, since this is only another address of theirs.
  std::vector<uint64_t> linked_nodes{};
};

class Dialer {
 public:
  // Never blocks. Calls `done` once, on any thread, within a bounded time. A dial that hangs
  // delays no other.
  virtual void Dial(DialRequest request, std::function<void(DialResult)> done) = 0;

 protected:
  ~Dialer() = default;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_DIALER_H_
