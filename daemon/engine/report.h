// What the engine tells about itself: plain copies, safe to read on any thread.
#ifndef WHARF_DAEMON_ENGINE_REPORT_H_
#define WHARF_DAEMON_ENGINE_REPORT_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/engine/dialer.h"
#include "daemon/engine/policy.h"
#include "transport/lane.h"

namespace wharf::daemon {

struct ClientReport {
  uint64_t id = 0;
  pid_t pid = 0;
  uid_t uid = 0;
  std::string command;  // Chosen by the client: any bytes.
  std::string tenant;
  uint64_t workers = 0;
  uint64_t channels = 0;
  uint64_t endpoints = 0;  // As its workers count them.
  uint64_t regions = 0;
  uint64_t region_bytes = 0;
  std::vector<std::string> listeners;
};

struct LinkReport {
  PeerIdentity peer;
  std::string traffic_class;
  bool up = false;
  std::optional<LaneDescription> lane;  // Absent while a new one is being dialled.
  uint32_t epoch = 0;
  uint8_t peer_dscp = 0;
  uint64_t channels = 0;
  uint64_t bytes_sent = 0;  // Frames and chunks.
  uint64_t bytes_received = 0;
  uint64_t unacknowledged_bytes = 0;
  std::string last_error;  // Why it is not up.
  // The class as each end defines it, where that is known.
  std::optional<TrafficClass> own_class{};
  std::optional<TrafficClass> peer_class{};
};

struct TenantReport {
  std::string name;
  PerResource<uint64_t> used{};
  PerResource<uint64_t> quotas{};
};

struct Report {
  std::vector<ClientReport> clients;
  std::vector<LinkReport> links;  // To other nodes.
  std::map<std::string, uint64_t> counters;
  std::vector<TenantReport> tenants{};
  std::set<std::string> classes_in_use{};  // By an endpoint, on this node or to another.
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_REPORT_H_
