#ifndef WHARF_DAEMON_DAEMON_H_
#define WHARF_DAEMON_DAEMON_H_

#include <string>

#include "absl/status/status.h"

namespace wharf::daemon {

struct Flags {
  std::string config_file;  // Empty for none.
  std::string runtime_dir;  // These two are empty for the default.
  std::string state_dir;
  bool take_over = false;
};

// Each client costs descriptors, and each region locked memory.
void RaiseSoftLimits();

// Checks the config file by itself or, `on_this_machine`, finds all that would stop Run(), but for
// another daemon in the same directories. It changes nothing.
absl::Status CheckConfig(const Flags& flags, bool on_this_machine);

// Serves until SIGTERM or SIGINT, and rereads the config file on SIGHUP. After a handover, to a
// successor or on SIGUSR2 to systemd, it exits the process. No other thread may exist yet, since it
// would take those signals.
absl::Status Run(const Flags& flags);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_DAEMON_H_
