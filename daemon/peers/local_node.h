#ifndef WHARF_DAEMON_PEERS_LOCAL_NODE_H_
#define WHARF_DAEMON_PEERS_LOCAL_NODE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/engine/dialer.h"
#include "daemon/engine/policy.h"
#include "proto/peer/peer.pb.h"

namespace wharf::daemon {

PeerIdentity IdentityOf(const peer::Node& node);

// What this node brings to a handshake, in either role. Safe from any thread.
class LocalNode {
 public:
  LocalNode(peer::Node node, std::shared_ptr<const Policy> policy);

  const peer::Node& node() const { return node_; }

  void SetPolicy(std::shared_ptr<const Policy> policy);
  // The error names this node and the classes that it has.
  absl::StatusOr<TrafficClass> FindClass(const std::string& name) const;

  // Epochs are a Lamport clock.
  uint32_t epoch() const;
  void ObserveEpoch(uint32_t seen);
  uint32_t NextEpochAfter(uint32_t seen);

 private:
  const peer::Node node_;

  mutable std::mutex mutex_;
  std::shared_ptr<const Policy> policy_;
  uint32_t epoch_ = 0;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_LOCAL_NODE_H_
