#ifndef WHARF_TRANSPORT_VERBS_RC_LANE_H_
#define WHARF_TRANSPORT_VERBS_RC_LANE_H_

#include <memory>

#include "transport/verbs/rdma_lane.h"

namespace wharf::verbs {

// RdmaLane::Create() for RC.
absl::StatusOr<std::unique_ptr<RdmaLane>> CreateRcLane(LaneSetup setup);

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_RC_LANE_H_
