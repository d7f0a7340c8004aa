#ifndef WHARF_DAEMON_METRICS_METRICS_SERVER_H_
#define WHARF_DAEMON_METRICS_METRICS_SERVER_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/credentials/credentials.h"
#include "daemon/engine/report.h"
#include "daemon/engine/traffic.h"
#include "proto/address.h"

namespace wharf::daemon {

// Serves /metrics for Prometheus, over HTTP, on threads of its own.
class MetricsServer {
 public:
  // However often it is scraped, it calls these at most once a second, until it is destroyed.
  struct Sources {
    std::function<Report()> report;
    std::function<TrafficReport()> traffic;
    std::function<std::vector<CredentialsReport>()> credentials;
  };

  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const NodeAddress& address,
                                                              Sources sources);
  virtual ~MetricsServer() = default;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_METRICS_METRICS_SERVER_H_
