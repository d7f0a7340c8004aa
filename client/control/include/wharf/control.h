// libwharf_control: inspects and configures the node's wharfd. control.proto describes the
// messages.
//
// Unlike libwharf, it uses gRPC, which starts threads and does not survive fork().
#ifndef WHARF_CONTROL_H_
#define WHARF_CONTROL_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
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

  // A daemon's node.admin_listen, as HOST:PORT, with the "operator" directory that
  // `wharfctl credentials create --admin` makes.
  static ControlClient Remote(const std::string& address, const std::string& credentials_dir,
                              std::chrono::milliseconds timeout = std::chrono::seconds(5));

  // For any local user. Only administrators see named tenants, and events about clients.
  absl::StatusOr<v1::NodeStatus> GetStatus() const;
  absl::StatusOr<v1::DeviceList> ListDevices() const;
  absl::StatusOr<v1::PeerList> ListPeers() const;
  absl::StatusOr<v1::LaneList> ListLanes() const;
  absl::StatusOr<v1::AddressHandleList> ListAddressHandles() const;
  absl::StatusOr<v1::Stats> GetStats() const;
  // With tenants and clients for an administrator.
  absl::StatusOr<v1::Traffic> GetTraffic() const;
  absl::StatusOr<v1::PolicyState> GetPolicy() const;
  absl::StatusOr<v1::PolicyHistory> GetPolicyHistory() const;
  // Blocks, and calls `on_event` until that returns false. The timeout does not apply.
  absl::Status Watch(const std::function<bool(const v1::Event&)>& on_event) const;

  // For the daemon's user and its admin group.
  absl::StatusOr<v1::ClientList> ListClients() const;
  // On a broken path this takes longer than the default timeout.
  absl::StatusOr<v1::ProbeResult> Probe(const std::string& address,
                                        const std::string& traffic_class) const;
  absl::Status EvictClient(uint64_t client) const;
  absl::StatusOr<v1::AddressHandleFlush> FlushAddressHandles() const;
  absl::StatusOr<v1::TenantList> ListTenants() const;
  // Of one client, or of all.
  absl::StatusOr<v1::EndpointList> ListEndpoints(uint64_t client = 0) const;
  absl::Status CloseEndpoints(const v1::EndpointChoice& choice) const;
  absl::StatusOr<v1::MoveResult> MoveEndpoints(const v1::EndpointChoice& choice,
                                               const std::string& traffic_class) const;
  // After kUnavailable or kDeadlineExceeded the change may have been made. With `expected_revision`
  // it is safe to try again.
  absl::StatusOr<v1::PolicyRevision> ChangePolicy(const v1::ChangePolicyRequest& request) const;

 private:
  class Connection;

  std::string runtime_dir_;
  std::optional<std::string> remote_address_;
  std::string credentials_dir_;
  std::chrono::milliseconds timeout_;
};

}  // namespace wharf

#endif  // WHARF_CONTROL_H_
