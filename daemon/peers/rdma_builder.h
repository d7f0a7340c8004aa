#ifndef WHARF_DAEMON_PEERS_RDMA_BUILDER_H_
#define WHARF_DAEMON_PEERS_RDMA_BUILDER_H_

#include <memory>
#include <string>
#include <vector>

#include "daemon/peers/lane_builder.h"
#include "transport/verbs/fabric.h"

namespace wharf::daemon {

// Builds an RC lane while both nodes' budgets have room, and else the best other that the path has.
// If `listen_host` is the address of an RDMA port, lanes prefer that port.
std::unique_ptr<LaneBuilder> CreateRdmaBuilder(verbs::Fabric& fabric,
                                               std::vector<verbs::Transport> transports,
                                               const std::string& listen_host);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_RDMA_BUILDER_H_
