#ifndef WHARF_DAEMON_PEERS_RC_BUILDER_H_
#define WHARF_DAEMON_PEERS_RC_BUILDER_H_

#include <memory>
#include <string>

#include "daemon/peers/lane_builder.h"
#include "transport/verbs/fabric.h"

namespace wharf::daemon {

// If `listen_host` is the address of an RDMA port, lanes prefer that port.
std::unique_ptr<LaneBuilder> CreateRcBuilder(verbs::Fabric& fabric, const std::string& listen_host);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_RC_BUILDER_H_
