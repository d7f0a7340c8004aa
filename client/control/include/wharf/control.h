// libwharf_control: inspects and configures the node's wharfd. control.proto describes the
// messages.
//
// Unlike libwharf, it uses gRPC, which starts threads and does not survive fork().
#ifndef WHARF_CONTROL_H_
#define WHARF_CONTROL_H_

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "proto/wharf/v1/control.pb.h"

namespace wharf {

// Each call connects afresh, so an object outlives restarts of the daemon and is safe from any
// thread. Besides the daemon's own errors, a call can return:
//   kUnavailable       no daemon runs, or it stopped during the call
//   kPermissionDenied  this user may not use the socket
//   kDeadlineExceeded  the daemon did not answer in time
class ControlClient {
 public:
  // The default directory is $WHARF_RUNTIME_DIR, else /run/wharf, else $XDG_RUNTIME_DIR/wharf.
  explicit ControlClient(const std::string& runtime_dir = "",
                         std::chrono::milliseconds timeout = std::chrono::seconds(5));

  // For any local user.
  absl::StatusOr<v1::NodeStatus> GetStatus() const;
  absl::StatusOr<v1::DeviceList> ListDevices() const;
  absl::StatusOr<v1::PeerList> ListPeers() const;
  absl::StatusOr<v1::LaneList> ListLanes() const;
  absl::StatusOr<v1::Stats> GetStats() const;
  absl::StatusOr<v1::PolicyState> GetPolicy() const;
  absl::StatusOr<v1::PolicyHistory> GetPolicyHistory() const;

  // For the daemon's user and its admin group.
  absl::StatusOr<v1::ClientList> ListClients() const;
  // After kUnavailable or kDeadlineExceeded the change may have been made. With `expected_revision`
  // it is safe to try again.
  absl::StatusOr<v1::PolicyRevision> ChangePolicy(const v1::ChangePolicyRequest& request) const;

 private:
  std::string runtime_dir_;
  std::chrono::milliseconds timeout_;
};

}  // namespace wharf

#endif  // WHARF_CONTROL_H_
