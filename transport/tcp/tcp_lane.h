#ifndef WHARF_TRANSPORT_TCP_TCP_LANE_H_
#define WHARF_TRANSPORT_TCP_TCP_LANE_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "transport/lane.h"
#include "transport/os/fd.h"

namespace wharf::tcp {

// Makes a lane of a connected socket, and marks this end's packets with `dscp`.
absl::StatusOr<std::unique_ptr<Lane>> CreateLane(Fd socket, uint8_t dscp);

}  // namespace wharf::tcp

#endif  // WHARF_TRANSPORT_TCP_TCP_LANE_H_
