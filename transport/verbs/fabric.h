#ifndef WHARF_TRANSPORT_VERBS_FABRIC_H_
#define WHARF_TRANSPORT_VERBS_FABRIC_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/lane.h"
#include "transport/verbs/device.h"
#include "transport/verbs/path.h"
#include "transport/verbs/rc_budget.h"

namespace wharf::verbs {

// The RDMA ports that this node uses. It outlives its lanes and registrations. Any thread.
class Fabric final : public MemoryRegistrar {
 public:
  // Each name is a device, "mlx5_0", or one port, "mlx5_0:1", and must exist. Without names, takes
  // every InfiniBand, RoCE and EFA device, of which there may be none. A port need not be up.
  static absl::StatusOr<std::unique_ptr<Fabric>> Open(const std::vector<std::string>& names);

  bool empty() const { return devices_.empty(); }
  Device& device(size_t index) const { return *devices_[index]; }
  // Whether any device does.
  bool Supports(Transport transport) const;
  RcBudget& rc_budget() { return rc_budget_; }
  void SetPolicy(const RdmaPolicy& policy);

  std::vector<AhReport> ListAhs() const;
  // Returns how many it has invalidated.
  size_t FlushAhs();

  // These two ask the kernel each time.
  std::vector<LocalAddress> Addresses() const;
  // For an error's text: "mlx5_0:1 is down, mlx5_1:1 is active at GID ::ffff:192.0.2.1".
  std::string DescribePorts() const;

  absl::StatusOr<std::unique_ptr<Registration>> Register(std::span<std::byte> memory) override;
  absl::StatusOr<std::unique_ptr<Registration>> RegisterDmaBuf(
      int dma_buf, std::span<std::byte> addresses) override;

  // Summed over the devices.
  std::map<std::string, uint64_t> ReadCounters();

 private:
  struct PortInUse {
    size_t device_index;
    uint8_t number;
  };

  absl::Status Add(ibv_device& device, const std::vector<std::string>& names);
  absl::StatusOr<Port> Query(PortInUse port) const;
  void WakeLanes();

  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<PortInUse> ports_;
  RcBudget rc_budget_{[this] { WakeLanes(); }};
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_FABRIC_H_
