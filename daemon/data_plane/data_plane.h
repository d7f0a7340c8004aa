#ifndef WHARF_DAEMON_DATA_PLANE_DATA_PLANE_H_
#define WHARF_DAEMON_DATA_PLANE_DATA_PLANE_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/data_plane/report_pacer.h"
#include "daemon/engine/administration.h"
#include "daemon/engine/dialer.h"
#include "daemon/engine/policy.h"
#include "daemon/engine/report.h"
#include "transport/lane.h"

namespace wharf::daemon {

class AttachServer;
class Engine;
class Meters;

// The half of wharfd that needs no gRPC: the attach socket and the engine, on threads of their own.
// Every method is safe from any other thread.
class DataPlane final : public Administration {
 public:
  struct Options {
    // Where attach.sock goes. The caller holds this directory's lock, so a socket there is stale.
    std::filesystem::path runtime_dir;
    uint64_t node_id = 0;
    // HOST:PORT at which peers reach this node. Empty if it has no network port.
    std::string address;
    std::shared_ptr<const Policy> policy;
    // Both outlive the data plane. Null without a network port, and without an RDMA device.
    Dialer* dialer = nullptr;
    MemoryRegistrar* registrar = nullptr;
    // It stands still, and opens no socket, until a handover has filled it.
    bool inherits = false;
    // For the records that wait in the daemon. Zero for an eighth of the machine's memory.
    uint64_t buffer_bytes = 0;
  };

  // Clients can attach once this returns.
  static absl::StatusOr<std::unique_ptr<DataPlane>> Start(const Options& options);
  // Destroys every lane, then drops the clients. Dials that finish later are ignored.
  ~DataPlane();

  // Takes a lane that a peer dialled.
  void AcceptLane(EstablishedLane established);
  // Whether this machine has what the policy names.
  absl::Status Check(const Policy& policy) const;
  // Links whose class is now marked differently get a new lane. One thread at a time.
  void SetPolicy(std::shared_ptr<const Policy> policy);
  Report GetReport();
  // Returns once the engine has taken a turn.
  void Ping();

  Journal& journal() const override { return *journal_; }
  absl::StatusOr<ChannelReports> ListEndpoints(uint64_t client) override;
  absl::Status CloseEndpoints(EndpointChoice choice) override;
  absl::StatusOr<uint64_t> MoveEndpoints(EndpointChoice choice,
                                         const std::string& traffic_class) override;
  absl::Status EvictClient(uint64_t client) override;
  TrafficReport GetTraffic() override;
  ProbeReport Probe(const std::string& address, const std::string& traffic_class,
                    const std::function<bool()>& cancelled) override;

 private:
  friend struct Handover;

  DataPlane() = default;

  std::unique_ptr<Engine> engine_;
  Journal* journal_ = nullptr;  // These two are the engine's.
  Meters* meters_ = nullptr;
  std::unique_ptr<AttachServer> attach_server_;
  ReportPacer reports_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_DATA_PLANE_DATA_PLANE_H_
