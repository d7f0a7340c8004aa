// Finding devices, and reading the present state of their ports.
#ifndef WHARF_TRANSPORT_VERBS_PORT_H_
#define WHARF_TRANSPORT_VERBS_PORT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/verbs/gid.h"
#include "transport/verbs/handles.h"

namespace wharf::verbs {

// Empty where the kernel has no RDMA.
class DeviceList {
 public:
  DeviceList();

  std::span<ibv_device*> devices() const { return {list_.get(), static_cast<size_t>(count_)}; }

 private:
  int count_ = 0;
  Owned<ibv_device*> list_;
};

struct OpenedDevice {
  Owned<ibv_context> context;
  ibv_device_attr attributes;
};

absl::StatusOr<OpenedDevice> OpenDevice(ibv_device& device);

// Amazon's Elastic Fabric Adapter, which has SRD but no RC, SRQ or traffic classes.
bool IsEfa(ibv_context& context);

struct GidEntry {
  uint32_t index = 0;
  Gid gid;
  ibv_gid_type type = IBV_GID_TYPE_IB;
  uint32_t interface_index = 0;  // Of the netdev; zero on InfiniBand.
};

struct Port {
  std::string device;
  uint8_t number = 0;
  ibv_port_state state = IBV_PORT_DOWN;
  bool ethernet = false;
  bool efa = false;
  bool requires_grh = false;
  uint16_t lid = 0;
  uint32_t mtu_bytes = 0;
  std::vector<GidEntry> gids;  // Without the table's holes.

  // "mlx5_0:1"
  std::string name() const;
  std::string state_name() const;
};

absl::StatusOr<Port> QueryPort(ibv_context& context, uint8_t number);

// The ToS byte that NVIDIA's own driver, if so set, puts on all of the port's packets.
std::optional<uint8_t> TrafficClassOverride(const std::string& device, uint8_t port);

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_PORT_H_
