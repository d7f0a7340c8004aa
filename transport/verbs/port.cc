#include "transport/verbs/port.h"

#include <infiniband/efadv.h>

#include <algorithm>
#include <fstream>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace wharf::verbs {

DeviceList::DeviceList() : list_(ibv_get_device_list(&count_)) {}

absl::StatusOr<OpenedDevice> OpenDevice(ibv_device& device) {
  OpenedDevice opened{.context = Owned<ibv_context>(ibv_open_device(&device)), .attributes = {}};
  const int cause =
      opened.context ? ibv_query_device(opened.context.get(), &opened.attributes) : errno;
  if (!opened.context || cause != 0) {
    return absl::UnavailableError(absl::StrCat("cannot open ", device.name, " (/dev/infiniband/",
                                               device.dev_name,
                                               "): ", std::generic_category().message(cause)));
  }
  return opened;
}

bool IsEfa(ibv_context& context) {
  efadv_device_attr attributes{};
  return context.device->transport_type == IBV_TRANSPORT_UNSPECIFIED &&
         efadv_query_device(&context, &attributes, sizeof attributes) == 0;
}

std::string Port::name() const { return absl::StrCat(device, ":", number); }

std::string Port::state_name() const { return absl::AsciiStrToLower(ibv_port_state_str(state)); }

absl::StatusOr<Port> QueryPort(ibv_context& context, uint8_t number) {
  Port port;
  port.device = context.device->name;
  port.number = number;
  ibv_port_attr attributes{};
  if (const int cause = ibv_query_port(&context, number, &attributes); cause != 0) {
    return absl::ErrnoToStatus(cause, "cannot query " + port.name());
  }
  port.state = attributes.state;
  port.ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
  port.efa = IsEfa(context);
  port.requires_grh = port.efa || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
  port.lid = attributes.lid;
  port.mtu_bytes = uint32_t{128} << attributes.active_mtu;

  // A path's source GID index has eight bits.
  const auto usable_entries = static_cast<uint32_t>(std::min(attributes.gid_tbl_len, 256));
  for (uint32_t index = 0; index < usable_entries; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(&context, number, index, &entry, 0) == 0) {
      port.gids.push_back({.index = index,
                           .gid = {std::to_array(entry.gid.raw)},
                           .type = static_cast<ibv_gid_type>(entry.gid_type),
                           .interface_index = entry.ndev_ifindex});
    }
  }
  return port;
}

std::optional<uint8_t> TrafficClassOverride(const std::string& device, uint8_t port) {
  std::ifstream file(
      absl::StrCat("/sys/class/infiniband/", device, "/tc/", port, "/traffic_class"));
  for (std::string line; std::getline(file, line);) {
    absl::string_view value = line;
    uint32_t tos = 0;
    if (absl::ConsumePrefix(&value, "Global tclass=") && absl::SimpleAtoi(value, &tos)) {
      return static_cast<uint8_t>(tos);
    }
  }
  return std::nullopt;
}

}  // namespace wharf::verbs
