#include "client/tools/common/progress.h"

#include <unistd.h>

#include <chrono>
#include <iostream>
#include <utility>

#include "transport/os/periodic/periodic.h"

namespace wharf::tools {

std::jthread ShowProgress(std::function<std::string(double seconds)> describe) {
  if (isatty(STDERR_FILENO) == 0) {
    return {};
  }
  return std::jthread([describe = std::move(describe)](const std::stop_token& stop) {
    constexpr const char* kErase = "\r\033[K";
    const TimePoint start = Clock::now();
    bool shown = false;
    Periodically(stop, std::chrono::milliseconds(250), [&] {
      // A job in the background leaves the terminal to the one in front.
      if (tcgetpgrp(STDERR_FILENO) == getpgrp()) {
        std::cerr << kErase + describe(std::chrono::duration<double>(Clock::now() - start).count());
        shown = true;
      }
    });
    std::cerr << (shown ? kErase : "");
  });
}

}  // namespace wharf::tools
