#ifndef WHARF_DAEMON_PEERS_PEER_SERVICE_H_
#define WHARF_DAEMON_PEERS_PEER_SERVICE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/credentials/credentials.h"
#include "daemon/engine/dialer.h"
#include "daemon/engine/policy.h"
#include "transport/lane.h"
#include "transport/verbs/device_report.h"

namespace wharf::daemon {

using verbs::AhReport;
using verbs::DeviceReport;
using verbs::GidReport;
using verbs::ListDevices;

// Shakes hands with other nodes, in both directions, and builds the lanes to them. It must outlive
// those lanes and every Registration. One thread calls Serve() and Shutdown(); any may call the
// rest.
class PeerService final : public Dialer {
 public:
  struct Options {
    uint64_t node_id = 0;
    std::string node_name;
    std::string listen_host;  // An IP literal, never a wildcard.
    uint16_t listen_port = 0;
    uint16_t tcp_lane_port = 0;
    CredentialsSource credentials;
    // Of "rc", "dc", "srd", "ud" and "tcp". Empty: all.
    std::vector<std::string> transports;
    // Each "mlx5_0" or "mlx5_0:1". Empty: all.
    std::vector<std::string> devices;
    std::shared_ptr<const Policy> policy;
  };

  // Opens the RDMA devices.
  static absl::StatusOr<std::unique_ptr<PeerService>> Create(Options options);
  ~PeerService();

  // Opens the ports. `accept` gets each lane that a peer dials, on any thread.
  absl::Status Serve(std::function<void(EstablishedLane)> accept);
  // Closes the ports and fails the dials in progress. No callback runs once this has returned.
  void Shutdown();
  // After Shutdown(): dials work again, and Serve() may follow.
  void Resume();

  // A successor must go on from the last epoch.
  uint32_t epoch() const;
  void ObserveEpoch(uint32_t seen);

  // After Shutdown(), does nothing.
  void Dial(DialRequest request, std::function<void(DialResult)> done) override;

  // Its classes are for lanes built from now on.
  void SetPolicy(std::shared_ptr<const Policy> policy);
  std::vector<AhReport> ListAhs() const;
  // Returns how many it has invalidated.
  size_t FlushAhs();
  // Null with no RDMA device in use.
  MemoryRegistrar* registrar();
  std::map<std::string, uint64_t> Counters() const;

 private:
  struct Parts;

  explicit PeerService(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_PEER_SERVICE_H_
