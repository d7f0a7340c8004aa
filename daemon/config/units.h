// Rates and sizes as people write them. What could mean two things is refused.
#ifndef WHARF_DAEMON_CONFIG_UNITS_H_
#define WHARF_DAEMON_CONFIG_UNITS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/engine/policy.h"

namespace wharf::daemon {

// In bytes per second, or zero for "unlimited".
absl::StatusOr<uint64_t> ParseRate(const std::string& text);
// Exact, and in a form that ParseRate() takes.
std::string FormatRate(uint64_t bytes_per_second);

// A size in bytes, or a percentage.
absl::StatusOr<Quota> ParseMemory(const std::string& text);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONFIG_UNITS_H_
