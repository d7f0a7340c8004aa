#include "daemon/watchdog.h"

#include <systemd/sd-daemon.h>

#include <chrono>
#include <cstdint>
#include <utility>

#include "transport/os/periodic/periodic.h"

namespace wharf::daemon {

std::jthread StartWatchdog(std::function<void()> check) {
  uint64_t timeout_us = 0;
  if (sd_watchdog_enabled(/*unset_environment=*/0, &timeout_us) <= 0) {
    return {};
  }
  const auto period = std::chrono::microseconds(static_cast<int64_t>(timeout_us)) / 4;
  return std::jthread([period, check = std::move(check)](const std::stop_token& stop) {
    Periodically(stop, period, [&] {
      check();
      sd_notify(0, "WATCHDOG=1");
    });
  });
}

}  // namespace wharf::daemon
