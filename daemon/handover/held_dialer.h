#ifndef WHARF_DAEMON_HANDOVER_HELD_DIALER_H_
#define WHARF_DAEMON_HANDOVER_HELD_DIALER_H_

#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "daemon/engine/dialer.h"

namespace wharf::daemon {

// While it is held, no dial starts or ends. So closing the ports for a handover fails nobody's
// connect: the successor dials again, or Release() does.
class HeldDialer final : public Dialer {
 public:
  explicit HeldDialer(Dialer& dialer) : dialer_(dialer) {}

  void Dial(DialRequest request, std::function<void(DialResult)> done) override {
    const std::scoped_lock lock(mutex_);
    if (held_) {
      waiting_.emplace_back(std::move(request), std::move(done));
      return;
    }
    dialer_.Dial(request, [this, request, done = std::move(done)](DialResult result) {
      const std::scoped_lock lock_again(mutex_);
      if (held_) {
        waiting_.emplace_back(request, done);
      } else {
        done(std::move(result));
      }
    });
  }

  void Hold() {
    const std::scoped_lock lock(mutex_);
    held_ = true;
  }
  void Release() {
    const std::scoped_lock lock(mutex_);
    held_ = false;
    for (auto& [request, done] : std::exchange(waiting_, {})) {
      Dial(std::move(request), std::move(done));
    }
  }

 private:
  Dialer& dialer_;
  std::recursive_mutex mutex_;  // A dial may end inside the call that starts it.
  bool held_ = false;
  std::vector<std::pair<DialRequest, std::function<void(DialResult)>>> waiting_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_HANDOVER_HELD_DIALER_H_
