// Which of this node's RDMA addresses reaches which of a peer's.
#ifndef WHARF_TRANSPORT_VERBS_PATH_H_
#define WHARF_TRANSPORT_VERBS_PATH_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "transport/verbs/gid.h"
#include "transport/verbs/port.h"

namespace wharf::verbs {

// What a peer must know to send to a port.
struct Address {
  Gid gid;
  uint16_t lid = 0;  // Zero but on InfiniBand.
  uint32_t mtu_bytes = 0;
  bool efa = false;

  bool is_roce() const { return lid == 0 && !efa; }
  std::string ToString() const;

  bool operator==(const Address&) const = default;
};

// A GID's index can change whenever the interface's addresses do, so these are never kept.
struct LocalAddress {
  Address address;
  size_t device_index = 0;
  uint8_t port = 0;
  uint8_t gid_index = 0;
  bool requires_grh = false;
};

struct Path {
  LocalAddress local;
  Address remote;
};

// This end's definition of a traffic class.
struct TrafficMarks {
  std::string name{};
  uint8_t dscp = 0;
  uint8_t service_level = 0;
};

absl::Status PathError(const Path& path, const std::string& what);
// For the errno of a verb that looks up a MAC.
std::string ResolutionErrorText(int cause);

// None unless the port is active. On Ethernet, each RoCE v2 GID that can be routed to.
std::vector<LocalAddress> UsableAddresses(const Port& port, size_t device_index);

// Takes the first remote address that can be reached. On RoCE, that is from the GID that is the
// source of the route to it; on InfiniBand, from the first port in its subnet; on EFA,
// from the first EFA port. The error says why
// each cannot.
absl::StatusOr<Path> ChoosePath(std::span<const LocalAddress> locals,
                                std::span<const Address> remotes,
                                absl::FunctionRef<std::optional<Gid>(const Gid&)> route_source);

// How this end addresses and marks its packets on `path`.
ibv_ah_attr AddressVector(const Path& path, uint8_t dscp, uint8_t service_level);

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_PATH_H_
