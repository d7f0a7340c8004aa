#ifndef WHARF_DAEMON_DATA_PLANE_REPORT_PACER_H_
#define WHARF_DAEMON_DATA_PLANE_REPORT_PACER_H_

#include <mutex>
#include <thread>
#include <utility>

#include "absl/functional/function_ref.h"
#include "daemon/engine/report.h"
#include "transport/os/clock.h"

namespace wharf::daemon {

// Any user can ask for reports, and the engine makes them. This keeps them to a twentieth of its
// time. Those who wait share the next one, so none is older than its question. For any thread.
class ReportPacer {
 public:
  // `make` also says how much of the engine's time it took.
  Report Get(absl::FunctionRef<std::pair<Report, Duration>()> make) {
    const TimePoint asked_at = Clock::now();
    const std::scoped_lock lock(mutex_);
    if (begun_at_ <= asked_at) {
      std::this_thread::sleep_until(rested_at_);
      const TimePoint begun_at = Clock::now();
      auto [report, cost] = make();
      last_ = std::move(report);
      begun_at_ = begun_at;
      rested_at_ = Clock::now() + kRestPerCost * cost;
    }
    return last_;
  }

 private:
  static constexpr int kRestPerCost = 19;

  std::mutex mutex_;
  Report last_;
  TimePoint begun_at_;
  TimePoint rested_at_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_DATA_PLANE_REPORT_PACER_H_
