#ifndef WHARF_DAEMON_PEERS_TCP_BUILDER_H_
#define WHARF_DAEMON_PEERS_TCP_BUILDER_H_

#include <memory>

#include "daemon/peers/lane_builder.h"
#include "proto/address.h"

namespace wharf::daemon {

std::unique_ptr<LaneBuilder> CreateTcpBuilder(NodeAddress lane_address);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_PEERS_TCP_BUILDER_H_
