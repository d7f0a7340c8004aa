#ifndef WHARF_TRANSPORT_VERBS_RC_LANE_H_
#define WHARF_TRANSPORT_VERBS_RC_LANE_H_

#include <memory>

#include "transport/lane.h"
#include "transport/verbs/rc_queue_pair.h"

namespace wharf::verbs {

// Makes a lane of a connected QP. All lanes of a device run on one event loop.
std::unique_ptr<Lane> CreateRcLane(RcQueuePair connected);

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_RC_LANE_H_
