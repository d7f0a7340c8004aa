#ifndef WHARF_DAEMON_SITE_H_
#define WHARF_DAEMON_SITE_H_

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/credentials/credentials.h"
#include "daemon/peers/peer_service.h"
#include "proto/address.h"
#include "proto/wharf/v1/config.pb.h"

namespace wharf::daemon {

// In the runtime directory: the addresses that the running daemon holds, one to a line.
inline constexpr const char* kPortsFile = "ports";

// What the config's [node] means on this machine.
struct Site {
  struct TlsPort {
    NodeAddress address;
    std::shared_ptr<LiveCredentials> credentials;

    CredentialsSource source() const { return std::bind_front(&LiveCredentials::Get, credentials); }
  };

  // Each error names its key. Binds no port.
  static absl::StatusOr<Site> Resolve(const v1::Node& node, const std::string& config_file);

  // For a site with `peers`.
  PeerService::Options PeerOptions(uint64_t node_id, std::shared_ptr<const Policy> policy) const;
  std::vector<CredentialsReport> ReportCredentials() const;
  // Where the daemon listens, each with its key.
  std::vector<std::pair<const char*, NodeAddress>> Ports() const;

  std::string name;
  std::optional<gid_t> admin_group;
  std::optional<TlsPort> peers;
  std::optional<TlsPort> admin;
  std::optional<NodeAddress> tcp_lanes;
  std::optional<NodeAddress> metrics;
  std::vector<std::string> transports;
  std::vector<std::string> devices;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_SITE_H_
