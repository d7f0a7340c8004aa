#ifndef WHARF_DAEMON_WATCHDOG_H_
#define WHARF_DAEMON_WATCHDOG_H_

#include <functional>
#include <thread>

namespace wharf::daemon {

// If systemd asks for it, reports that the daemon is alive whenever `check` has returned. So a
// check that hangs gets the daemon restarted.
std::jthread StartWatchdog(std::function<void()> check);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_WATCHDOG_H_
