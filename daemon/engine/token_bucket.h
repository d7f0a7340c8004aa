#ifndef WHARF_DAEMON_ENGINE_TOKEN_BUCKET_H_
#define WHARF_DAEMON_ENGINE_TOKEN_BUCKET_H_

#include <algorithm>
#include <chrono>

#include "transport/os/clock.h"

namespace wharf::daemon {

// Starts full, and can go into debt. The rate is an argument, since it can change at any time.
class TokenBucket {
 public:
  // Returns the tokens there are now. It holds what accrues in `depth`.
  double Fill(TimePoint now, double per_second, Duration depth) {
    using Seconds = std::chrono::duration<double>;
    const double accrued =
        filled_at_ == TimePoint() ? kPlenty : Seconds(now - filled_at_).count() * per_second;
    tokens_ = std::min(tokens_ + accrued, Seconds(depth).count() * per_second);
    filled_at_ = now;
    return tokens_;
  }
  void Take(double tokens) { tokens_ -= tokens; }
  TimePoint filled_at() const { return filled_at_; }

 private:
  static constexpr double kPlenty = 1e18;

  double tokens_ = 0;
  TimePoint filled_at_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_TOKEN_BUCKET_H_
