// What this node's RDMA ports look like, as plain data.
#ifndef WHARF_TRANSPORT_VERBS_DEVICE_REPORT_H_
#define WHARF_TRANSPORT_VERBS_DEVICE_REPORT_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace wharf::verbs {

struct GidReport {
  uint32_t index = 0;
  std::string gid;   // As an IPv6 address: "::ffff:192.0.2.1".
  std::string type;  // "IB", "RoCE v1", "RoCE v2"
};

// One port, or a device that could not be opened.
struct DeviceReport {
  std::string device;
  uint32_t port = 0;
  std::string state;       // "active", "down", ...
  std::string link_layer;  // "Ethernet", "InfiniBand"
  uint32_t mtu_bytes = 0;
  std::string netdev;
  std::vector<GidReport> gids;
  // A ToS byte that the driver puts on every packet, whatever the class asks for.
  std::optional<uint8_t> traffic_class_override;
  std::string error;  // If set, only `device` and perhaps `port` are.
};

// One address handle.
struct AhReport {
  std::string device;  // "mlx5_0:1"
  std::string peer;
  std::vector<std::string> classes;  // Those that have used it.
  uint8_t dscp = 0;
  uint8_t service_level = 0;
  std::chrono::nanoseconds age{};
  uint32_t users = 0;  // Lanes.
  std::string state;   // "cached", "pinned", "private" or "stale"
};

// Opens every device for a moment. Blocks; any thread.
std::vector<DeviceReport> ListDevices();

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DEVICE_REPORT_H_
