#ifndef WHARF_CLIENT_TOOLS_WHARFCTL_COMMANDS_H_
#define WHARF_CLIENT_TOOLS_WHARFCTL_COMMANDS_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/credentials/credentials.h"
#include "wharf/control.h"

namespace wharf::ctl {

struct Arguments {
  std::string runtime_dir;
  std::optional<std::string> remote;
  std::string credentials_dir;
  bool json = false;
  bool dry_run = false;
  std::optional<uint64_t> if_revision;
  std::optional<uint64_t> revision;
  std::vector<std::string> words;  // KEY or KEY=VALUE.
  std::string path;
  bool for_admin = false;
  uint64_t client = 0;
  std::string endpoints;  // CHANNEL[:ENDPOINT]
  std::string traffic_class;
  std::string peer;
  double interval = 1;  // In seconds.
  std::optional<uint64_t> count;
  std::string authority_dir;
  std::string node_name;
  int days = kDefaultValidDays;
};

ControlClient ClientFor(const Arguments& arguments,
                        std::chrono::seconds timeout = std::chrono::seconds(5));

// Each command returns what it has to print.
using Output = absl::StatusOr<std::string>;

Output ShowStatus(const Arguments& arguments);
Output ShowDevices(const Arguments& arguments);
Output ShowClients(const Arguments& arguments);
Output ShowPeers(const Arguments& arguments);
Output ShowLanes(const Arguments& arguments);
Output ShowStats(const Arguments& arguments);
Output ShowAhCache(const Arguments& arguments);
Output FlushAhCache(const Arguments& arguments);
Output ShowTenants(const Arguments& arguments);
Output ShowEndpoints(const Arguments& arguments);
// These print as they go.
Output WatchEvents(const Arguments& arguments);
Output ShowTop(const Arguments& arguments);
Output RunDoctor(const Arguments& arguments);

Output EvictClient(const Arguments& arguments);
Output CloseEndpoints(const Arguments& arguments);
Output MoveEndpoints(const Arguments& arguments);

Output ShowPolicy(const Arguments& arguments);
Output ShowPolicyHistory(const Arguments& arguments);
Output DiffPolicy(const Arguments& arguments);
Output SetPolicy(const Arguments& arguments);
Output UnsetPolicy(const Arguments& arguments);
Output ApplyPolicy(const Arguments& arguments);
Output RollBackPolicy(const Arguments& arguments);

Output WriteCredentials(const Arguments& arguments);
Output WriteAuthority(const Arguments& arguments);
Output WriteNodeCredentials(const Arguments& arguments);

}  // namespace wharf::ctl

#endif  // WHARF_CLIENT_TOOLS_WHARFCTL_COMMANDS_H_
