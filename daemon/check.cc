// `wharfd --check-config`: the steps of a start that can fail, without their effects.
#include <unistd.h>

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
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

// A port that the running daemon holds will be free for its successor.
absl::Status CheckPortsAreFree(const Site& site, const std::filesystem::path& runtime_dir) {
  std::set<std::string> inherited;
  if (ConnectForPackets(runtime_dir / kAttachSocket)) {
    inherited = absl::StrSplit(ReadFile(runtime_dir / kPortsFile, 4096).value_or(""), '\n');
  }
  std::vector<Fd> held;  // So that two keys with one port are found too.
  for (const auto& [key, address] : site.Ports()) {
    if (inherited.erase(address.ToString()) != 0) {
      continue;
    }
    absl::StatusOr<Fd> socket = tcp::Listen(address.host, address.port);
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
  status.Update(
      CheckPortsAreFree(*site, flags.runtime_dir.empty() ? FindRuntimeDir() : flags.runtime_dir));
  return status;
}

}  // namespace wharf::daemon
