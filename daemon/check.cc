// `wharfd --check-config`: the steps of a start that can fail, without their effects.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "daemon/config/config_file.h"
#include "daemon/config/validate.h"
#include "daemon/control/live_policy.h"
#include "daemon/daemon.h"
#include "daemon/data_plane/members.h"
#include "daemon/directories.h"
#include "daemon/site.h"
#include "proto/runtime_dir.h"
#include "transport/os/files/files.h"
#include "transport/os/unix_socket.h"
#include "transport/tcp/socket.h"

namespace wharf::daemon {
namespace {

absl::Status CheckWritable(std::filesystem::path directory) {
  directory = std::filesystem::absolute(directory);
  while (access((directory / "").c_str(), W_OK | X_OK) != 0) {
    if (errno != ENOENT) {
      return FileError("write to", directory);
    }
    directory = directory.parent_path();
  }
  return absl::OkStatus();
}

absl::Status CheckDirectories(const Flags& flags, const v1::Policy& policy) {
  const absl::StatusOr<Directories> found = Directories::Find(flags.runtime_dir, flags.state_dir);
  if (!found.ok()) {
    // With no default for this user, whoever starts the daemon will have to name one.
    return absl::IsFailedPrecondition(found.status()) ? absl::OkStatus() : found.status();
  }
  absl::Status status = CheckWritable(found->runtime);
  status.Update(CheckWritable(found->state));
  status.Update(LivePolicy::Check(found->state, policy));
  return status;
}

absl::Status CheckPortsAreFree(const Site& site) {
  const auto address_of = [](const std::optional<Site::TlsPort>& port) {
    return port ? std::optional(port->address) : std::nullopt;
  };
  const bool has_tcp = site.transports.empty() || std::ranges::count(site.transports, "tcp") != 0;
  std::vector<Fd> held;  // So that two keys with one port are found too.
  for (const auto& [key, address] :
       {std::pair("node.listen", address_of(site.peers)),
        std::pair("node.tcp_port", has_tcp ? site.tcp_lanes : std::nullopt),
        std::pair("node.admin_listen", address_of(site.admin)),
        std::pair("node.metrics_listen", site.metrics)}) {
    absl::StatusOr<Fd> socket = address ? tcp::Listen(address->host, address->port) : Fd();
    if (!socket.ok()) {
      return {socket.status().code(), absl::StrCat(key, ": ", socket.status().message())};
    }
    held.push_back(*std::move(socket));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckConfig(const Flags& flags, bool on_this_machine) {
  const absl::StatusOr<v1::Config> config = LoadConfig(flags.config_file);
  if (!config.ok() || !on_this_machine) {
    return config.status();
  }
  RaiseSoftLimits();
  const absl::StatusOr<Site> site = Site::Resolve(config->node(), flags.config_file);
  if (!site.ok()) {
    return site.status();
  }
  const auto policy = std::make_shared<const Policy>(ToEnginePolicy(config->policy()));
  absl::Status status = Members(*policy).problem();
  status.Update(CheckDirectories(flags, config->policy()));
  if (site->peers) {
    status.Update(PeerService::Create(site->PeerOptions(/*node_id=*/1, policy)).status());
  }
  // A daemon that is running has the ports itself.
  const std::filesystem::path runtime_dir =
      flags.runtime_dir.empty() ? FindRuntimeDir() : flags.runtime_dir;
  if (!ConnectForPackets(runtime_dir / kAttachSocket)) {
    status.Update(CheckPortsAreFree(*site));
  }
  return status;
}

}  // namespace wharf::daemon
