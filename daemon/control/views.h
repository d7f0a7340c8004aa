// The daemon's reports as the control services' messages.
#ifndef WHARF_DAEMON_CONTROL_VIEWS_H_
#define WHARF_DAEMON_CONTROL_VIEWS_H_

#include <vector>

#include "daemon/engine/administration.h"
#include "daemon/engine/journal.h"
#include "daemon/engine/report.h"
#include "proto/wharf/v1/control.pb.h"
#include "transport/verbs/device_report.h"

namespace wharf::daemon {

v1::DeviceList ViewDevices(const std::vector<verbs::DeviceReport>& devices);
v1::AddressHandleList ViewAddressHandles(const std::vector<verbs::AhReport>& handles);
v1::ClientList ViewClients(const Report& report);
v1::PeerList ViewPeers(const Report& report);
v1::LaneList ViewLanes(const Report& report);
v1::TenantList ViewTenants(const Report& report);
v1::EndpointList ViewEndpoints(const ChannelReports& reports);
v1::Event ViewEvent(const JournalEntry& entry);

// For any local user: these take out all that concerns a named tenant.
void HideTenants(v1::PolicyState& state);
void HideTenants(v1::PolicyRevision& revision);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONTROL_VIEWS_H_
