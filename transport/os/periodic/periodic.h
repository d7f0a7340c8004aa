#ifndef WHARF_TRANSPORT_OS_PERIODIC_PERIODIC_H_
#define WHARF_TRANSPORT_OS_PERIODIC_PERIODIC_H_

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "transport/os/clock.h"

namespace wharf {

// Sleeps for `period` and then calls `work`, again and again. A stop ends the sleep at once.
void Periodically(const std::stop_token& stop, Duration period, auto work) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stopped.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) {
    work();
  }
}

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_PERIODIC_PERIODIC_H_
