#include "daemon/engine/grants.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/status.h"

namespace wharf::daemon {

bool Consents(const Policy& policy, const std::string& tenant, const std::string& peer_tenant) {
  return tenant == peer_tenant || Grants(policy.Tenant(tenant).peers, peer_tenant);
}

void CheckGranted(const Policy& policy, const std::string& tenant, const std::string& traffic_class,
                  const std::string& peer_tenant) {
  if (!policy.classes.contains(traffic_class)) {
    const auto just_name = [](std::string* out, const auto& entry) { out->append(entry.first); };
    throw Failure(WHARF_ERR_UNKNOWN_CLASS,
                  absl::StrCat("this node has no class \"", traffic_class, "\"; it has ",
                               absl::StrJoin(policy.classes, ", ", just_name)));
  }
  if (const auto& allowed = policy.Tenant(tenant).classes; !Grants(allowed, traffic_class)) {
    throw Failure(WHARF_ERR_ACCESS_DENIED,
                  absl::StrCat("tenant ", tenant, " may not use class \"", traffic_class,
                               "\"; its classes are ", absl::StrJoin(allowed, ", ")));
  }
  if (!Consents(policy, tenant, peer_tenant)) {
    throw Failure(WHARF_ERR_ACCESS_DENIED,
                  absl::StrCat("tenant ", tenant, " may not talk to tenant ", peer_tenant,
                               "; each must name the other among its peers"));
  }
}

}  // namespace wharf::daemon
