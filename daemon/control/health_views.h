// What `wharfctl top` and `wharfctl doctor` ask for, as replies.
#ifndef WHARF_DAEMON_CONTROL_HEALTH_VIEWS_H_
#define WHARF_DAEMON_CONTROL_HEALTH_VIEWS_H_

#include "daemon/control/control_server.h"
#include "daemon/engine/probe.h"
#include "daemon/engine/traffic.h"
#include "proto/wharf/v1/control.pb.h"

namespace wharf::daemon {

// `discreet` leaves out tenants and clients.
v1::Traffic ViewTraffic(const TrafficReport& report, bool discreet);
v1::ProbeResult ViewProbe(const ProbeReport& report);
// Adds the devices, limits and credentials that the daemon runs with.
void DescribeSite(const ControlServer::Options& node, v1::NodeStatus& status);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONTROL_HEALTH_VIEWS_H_
