// The rules that the schema cannot state, and the defaults. Files and live changes both pass here.
#ifndef WHARF_DAEMON_CONFIG_VALIDATE_H_
#define WHARF_DAEMON_CONFIG_VALIDATE_H_

#include <optional>
#include <string>

#include "daemon/config/settings.h"
#include "daemon/engine/policy.h"
#include "proto/wharf/v1/config.pb.h"

namespace wharf::daemon {

struct Problem {
  Key key;  // From the message that was checked.
  std::string message;
};

// Each returns the first problem. None looks at this machine, so a file can be checked anywhere.
std::optional<Problem> Validate(const v1::Config& config);
std::optional<Problem> Validate(const v1::Policy& policy);

const Settings& DefaultPolicy();

// The entry of `tenants` that holds what the others leave unset.
inline constexpr const char* kDefaultTenant = "default";

v1::Policy WithDefaults(const v1::Policy& policy);
// A tenant of a policy with its defaults, and what it takes from kDefaultTenant.
v1::Tenant WithInherited(const v1::Policy& complete, const std::string& tenant);
// Takes a valid policy.
Policy ToEnginePolicy(const v1::Policy& policy);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONFIG_VALIDATE_H_
