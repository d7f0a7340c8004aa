#include "transport/verbs/path.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace wharf::verbs {
namespace {

constexpr size_t kSubnetPrefixBytes = 8;
constexpr uint8_t kHopLimit = 64;

bool InSameSubnet(const Address& a, const Address& b) {
  return !a.is_roce() && !b.is_roce() && a.efa == b.efa &&
         std::ranges::equal(std::span(a.gid.bytes).first<kSubnetPrefixBytes>(),
                            std::span(b.gid.bytes).first<kSubnetPrefixBytes>());
}

}  // namespace

std::string Address::ToString() const {
  return lid == 0 ? "GID " + gid.ToString() : absl::StrCat("LID ", lid);
}

absl::Status PathError(const Path& path, const std::string& what) {
  return absl::UnavailableError(absl::StrCat("RDMA from ", path.local.address.ToString(), " to ",
                                             path.remote.ToString(), ": ", what));
}

std::string ResolutionErrorText(int cause) {
  return cause == ETIMEDOUT ? "the next hop does not answer ARP or neighbour discovery"
                            : std::generic_category().message(cause);
}

std::vector<LocalAddress> UsableAddresses(const Port& port, size_t device_index) {
  std::vector<LocalAddress> addresses;
  for (const GidEntry& entry : port.gids) {
    const bool usable = port.ethernet
                            ? entry.type == IBV_GID_TYPE_ROCE_V2 && !entry.gid.is_link_local()
                            : entry.index == 0 && (port.lid != 0 || port.efa);
    if (usable && port.state == IBV_PORT_ACTIVE) {
      addresses.push_back({
          .address = {entry.gid, port.ethernet || port.efa ? uint16_t{0} : port.lid, port.mtu_bytes,
                      port.efa},
          .device_index = device_index,
          .port = port.number,
          .gid_index = static_cast<uint8_t>(entry.index),
          .requires_grh = port.ethernet || port.requires_grh,
      });
    }
  }
  return addresses;
}

absl::StatusOr<Path> ChoosePath(std::span<const LocalAddress> locals,
                                std::span<const Address> remotes,
                                absl::FunctionRef<std::optional<Gid>(const Gid&)> route_source) {
  if (remotes.empty()) {
    return absl::UnavailableError("the other node has no active RDMA port with an address");
  }
  std::vector<std::string> reasons;
  for (const Address& remote : remotes) {
    const std::optional<Gid> source = remote.is_roce() ? route_source(remote.gid) : std::nullopt;
    const auto local = std::ranges::find_if(locals, [&](const LocalAddress& candidate) {
      return candidate.address.is_roce() ? candidate.address.gid == source
                                         : InSameSubnet(candidate.address, remote);
    });
    if (local != locals.end()) {
      return Path{*local, remote};
    }
    if (!remote.is_roce()) {
      reasons.push_back(absl::StrCat("no active ", remote.efa ? "EFA" : "InfiniBand",
                                     " port is in the subnet of ", remote.ToString()));
    } else if (!source) {
      reasons.push_back("there is no route to " + remote.ToString());
    } else {
      reasons.push_back(absl::StrCat("the route to ", remote.ToString(), " leaves from ",
                                     source->ToString(),
                                     ", which is no RoCE v2 GID of an active port"));
    }
  }
  return absl::UnavailableError(absl::StrJoin(reasons, "; "));
}

ibv_ah_attr AddressVector(const Path& path, uint8_t dscp, uint8_t service_level) {
  ibv_ah_attr vector{};
  vector.port_num = path.local.port;
  vector.dlid = path.remote.lid;
  vector.sl = service_level;
  if (path.local.requires_grh) {
    vector.is_global = 1;
    std::ranges::copy(path.remote.gid.bytes, vector.grh.dgid.raw);
    vector.grh.sgid_index = path.local.gid_index;
    vector.grh.hop_limit = kHopLimit;
    vector.grh.traffic_class = static_cast<uint8_t>(dscp << 2);  // The whole ToS byte.
  }
  return vector;
}

}  // namespace wharf::verbs
