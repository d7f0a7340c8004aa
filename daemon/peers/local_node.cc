#include "daemon/peers/local_node.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/address.h"

namespace wharf::daemon {

PeerIdentity IdentityOf(const peer::Node& node) {
  const NodeAddress address{.host = node.host(), .port = static_cast<uint16_t>(node.port())};
  return {.node_id = node.id(), .name = node.name(), .address = address.ToString()};
}

LocalNode::LocalNode(peer::Node node, std::shared_ptr<const Policy> policy)
    : node_(std::move(node)), policy_(std::move(policy)) {}

void LocalNode::SetPolicy(std::shared_ptr<const Policy> policy) {
  const std::lock_guard lock(mutex_);
  policy_ = std::move(policy);
}

absl::StatusOr<TrafficClass> LocalNode::FindClass(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = policy_->classes.find(name); found != policy_->classes.end()) {
    return found->second;
  }
  const auto append_name = [](std::string* text, const auto& entry) { *text += entry.first; };
  return absl::NotFoundError(
      absl::StrCat("node ", node_.name(), " has no class '", name,
                   "'; it has: ", absl::StrJoin(policy_->classes, ", ", append_name)));
}

uint32_t LocalNode::epoch() const {
  const std::lock_guard lock(mutex_);
  return epoch_;
}

void LocalNode::ObserveEpoch(uint32_t seen) {
  const std::lock_guard lock(mutex_);
  epoch_ = std::max(epoch_, seen);
}

uint32_t LocalNode::NextEpochAfter(uint32_t seen) {
  const std::lock_guard lock(mutex_);
  epoch_ = std::max(epoch_, seen) + 1;
  return epoch_;
}

}  // namespace wharf::daemon
