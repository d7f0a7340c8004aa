#ifndef WHARF_DAEMON_ENGINE_GRANTS_H_
#define WHARF_DAEMON_ENGINE_GRANTS_H_

#include <string>

#include "daemon/engine/policy.h"

namespace wharf::daemon {

// Throws Failure unless this node lets `tenant` talk to `peer_tenant` in this class. The other
// tenant's node has its own say.
void CheckGranted(const Policy& policy, const std::string& tenant, const std::string& traffic_class,
                  const std::string& peer_tenant);

bool Consents(const Policy& policy, const std::string& tenant, const std::string& peer_tenant);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_GRANTS_H_
