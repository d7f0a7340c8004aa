#include "transport/verbs/device_report.h"

#include <net/if.h>

#include <array>

#include "transport/verbs/port.h"

namespace wharf::verbs {
namespace {

std::string TypeName(ibv_gid_type type) {
  if (type == IBV_GID_TYPE_IB) {
    return "IB";
  }
  return type == IBV_GID_TYPE_ROCE_V1 ? "RoCE v1" : "RoCE v2";
}

DeviceReport ReportFailure(const ibv_device& device, uint32_t port, const absl::Status& error) {
  DeviceReport report;
  report.device = device.name;
  report.port = port;
  report.error = std::string(error.message());
  return report;
}

DeviceReport ReportPort(const Port& port) {
  DeviceReport report;
  report.device = port.device;
  report.port = port.number;
  report.state = port.state_name();
  report.link_layer = port.ethernet ? "Ethernet" : "InfiniBand";
  if (port.efa) {
    report.link_layer = "EFA";
  }
  report.mtu_bytes = port.mtu_bytes;
  report.traffic_class_override = TrafficClassOverride(port.device, port.number);
  for (const GidEntry& entry : port.gids) {
    report.gids.push_back({entry.index, entry.gid.ToString(), TypeName(entry.type)});
  }
  std::array<char, IF_NAMESIZE> netdev{};
  if (!port.gids.empty() && if_indextoname(port.gids[0].interface_index, netdev.data())) {
    report.netdev = netdev.data();
  }
  return report;
}

}  // namespace

std::vector<DeviceReport> ListDevices() {
  std::vector<DeviceReport> reports;
  const DeviceList list;
  for (ibv_device* device : list.devices()) {
    const absl::StatusOr<OpenedDevice> opened = OpenDevice(*device);
    if (!opened.ok()) {
      reports.push_back(ReportFailure(*device, 0, opened.status()));
      continue;
    }
    for (uint32_t number = 1; number <= opened->attributes.phys_port_cnt; ++number) {
      const absl::StatusOr<Port> port = QueryPort(*opened->context, static_cast<uint8_t>(number));
      reports.push_back(port.ok() ? ReportPort(*port)
                                  : ReportFailure(*device, number, port.status()));
    }
  }
  return reports;
}

}  // namespace wharf::verbs
