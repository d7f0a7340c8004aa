#ifndef WHARF_DAEMON_ENGINE_LOOPBACK_LANE_H_
#define WHARF_DAEMON_ENGINE_LOOPBACK_LANE_H_

#include <memory>

#include "transport/lane.h"

namespace wharf::daemon {

// A lane whose far end is itself, and whose reads are copies by the engine. It opens the channels
// within a node, and serves one-sided requests between clients that may not share memory.
std::unique_ptr<Lane> MakeLoopbackLane();

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_LOOPBACK_LANE_H_
