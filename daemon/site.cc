#include "daemon/site.h"

#include <grp.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/config/listen.h"
#include "transport/verbs/fabric.h"

namespace wharf::daemon {
namespace {

std::string HostName() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

absl::Status ResolveAddress(const std::string& key, const std::string& listen,
                            NodeAddress& address) {
  const absl::StatusOr<NodeAddress> found = ListenSpec::Parse(listen)->Resolve();
  if (!found.ok()) {
    return {found.status().code(), absl::StrCat(key, ": ", found.status().message())};
  }
  address = *found;
  return absl::OkStatus();
}

// `prefix` completes the keys "listen" and "credentials".
absl::Status ResolvePort(const std::string& prefix, const std::string& listen,
                         const std::filesystem::path& directory, Site::TlsPort& port) {
  absl::Status status = ResolveAddress(prefix + "listen", listen, port.address);
  const auto credentials = LiveCredentials::Open(prefix + "credentials", directory);
  port.credentials = credentials.value_or(nullptr);
  status.Update(credentials.status());
  return status;
}

}  // namespace

absl::StatusOr<Site> Site::Resolve(const v1::Node& node, const std::string& config_file) {
  Site site;
  site.name = node.has_name() ? node.name() : HostName();
  site.transports.assign(node.transports().begin(), node.transports().end());
  site.devices.assign(node.devices().begin(), node.devices().end());
  if (node.has_admin_group()) {
    const group* admins = getgrnam(node.admin_group().c_str());
    if (admins == nullptr) {
      return absl::NotFoundError(
          absl::StrCat("node.admin_group: this machine has no group \"", node.admin_group(), "\""));
    }
    site.admin_group = admins->gr_gid;
    if (geteuid() != 0 && getegid() != admins->gr_gid && group_member(admins->gr_gid) == 0) {
      return absl::PermissionDeniedError(
          absl::StrCat("node.admin_group: the daemon's user is not in \"", node.admin_group(),
                       "\"; add it with usermod -aG"));
    }
  }

  absl::Status status;
  // Even if no lane would use them: whoever names devices expects RDMA.
  if (!site.devices.empty()) {
    status = verbs::Fabric::Open(site.devices).status();
  }
  const std::filesystem::path beside = std::filesystem::path(config_file).parent_path();
  if (node.has_listen()) {
    TlsPort& port = site.peers.emplace();
    status.Update(ResolvePort("node.", node.listen(), beside / node.credentials(), port));
    const uint32_t tcp_port = node.has_tcp_port() ? node.tcp_port() : port.address.port + 1U;
    site.tcp_lanes = {port.address.host, static_cast<uint16_t>(tcp_port)};
  }
  if (node.has_admin_listen()) {
    status.Update(ResolvePort("node.admin_", node.admin_listen(), beside / node.admin_credentials(),
                              site.admin.emplace()));
  }
  if (node.has_metrics_listen()) {
    status.Update(
        ResolveAddress("node.metrics_listen", node.metrics_listen(), site.metrics.emplace()));
  }
  if (!status.ok()) {
    return status;
  }
  return site;
}

PeerService::Options Site::PeerOptions(uint64_t node_id,
                                       std::shared_ptr<const Policy> policy) const {
  return {
      .node_id = node_id,
      .node_name = name,
      .listen_host = peers->address.host,
      .listen_port = peers->address.port,
      .tcp_lane_port = tcp_lanes->port,
      .credentials = peers->source(),
      .transports = transports,
      .devices = devices,
      .policy = std::move(policy),
  };
}

std::vector<std::pair<const char*, NodeAddress>> Site::Ports() const {
  std::vector<std::pair<const char*, NodeAddress>> ports;
  if (peers) {
    ports.emplace_back("node.listen", peers->address);
  }
  if (tcp_lanes && (transports.empty() || std::ranges::count(transports, "tcp") != 0)) {
    ports.emplace_back("node.tcp_port", *tcp_lanes);
  }
  if (admin) {
    ports.emplace_back("node.admin_listen", admin->address);
  }
  if (metrics) {
    ports.emplace_back("node.metrics_listen", *metrics);
  }
  return ports;
}

std::vector<CredentialsReport> Site::ReportCredentials() const {
  std::vector<CredentialsReport> reports;
  for (const std::optional<TlsPort>& port : {peers, admin}) {
    if (port) {
      reports.push_back(port->credentials->GetReport());
    }
  }
  return reports;
}

}  // namespace wharf::daemon
