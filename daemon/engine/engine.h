#ifndef WHARF_DAEMON_ENGINE_ENGINE_H_
#define WHARF_DAEMON_ENGINE_ENGINE_H_

#include <future>
#include <memory>
#include <thread>
#include <type_traits>
#include <utility>

#include "daemon/engine/node.h"
#include "daemon/engine/reactor.h"

namespace wharf::daemon {

// The thread that drives a Node. It polls while there is work, spins a little, then sleeps.
class Engine {
 public:
  // Throws Failure.
  Engine(std::shared_ptr<const Policy> policy, PeerIdentity self, Dialer* dialer,
         Drive drive = Drive::kByThreads);
  ~Engine();

  // Runs `function(node)` on the engine and waits. Its result or exception comes back.
  template <typename Function>
  std::invoke_result_t<Function, Node&> Call(Function function) {
    if (drive_ == Drive::kByCaller) {
      return function(node_);
    }
    std::packaged_task<std::invoke_result_t<Function, Node&>()> task(
        [&] { return function(node_); });
    auto result = task.get_future();
    reactor_.mailbox()->Post(std::move(task));
    return result.get();
  }

  // Ends the thread between two turns, and lends the node to the caller. Calls wait meanwhile.
  Node& Pause();
  void Resume();

  // For a caller that drives it. Turn() returns whether there was work.
  bool Turn();
  TimePoint next_tick() const { return reactor_.next_tick(); }

 private:
  void Run();
  void Sleep();

  const Drive drive_;
  Reactor reactor_;
  Node node_;
  TimePoint stop_by_ = TimePoint::max();
  bool paused_ = false;
  std::thread thread_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_ENGINE_H_
