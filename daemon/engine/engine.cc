#include "daemon/engine/engine.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>

#include "transport/os/spinner.h"

namespace wharf::daemon {
namespace {

// How long a stopping daemon waits for its peers to take what it has sent.
constexpr Duration kFarewell = std::chrono::milliseconds(250);

}  // namespace

Engine::Engine(std::shared_ptr<const Policy> policy, PeerIdentity self, Dialer* dialer, Drive drive)
    : drive_(drive), reactor_(std::move(policy), drive), node_(reactor_, std::move(self), dialer) {
  if (drive == Drive::kByThreads) {
    Resume();
  }
}

Engine::~Engine() {
  if (drive_ == Drive::kByCaller) {
    return;
  }
  reactor_.mailbox()->Post([this] {
    node_.SayGoodbye();
    stop_by_ = reactor_.now() + kFarewell;
  });
  thread_.join();
}

Node& Engine::Pause() {
  if (thread_.joinable()) {
    reactor_.mailbox()->Post([this] { paused_ = true; });
    thread_.join();
  }
  return node_;
}

void Engine::Resume() {
  paused_ = false;
  thread_ = std::thread([this] { Run(); });
}

void Engine::Run() {
  pthread_setname_np(pthread_self(), "wharf-engine");
  Spinner spinner;
  while (!paused_ && (stop_by_ == TimePoint::max() ||
                      (reactor_.now() < stop_by_ && !node_.AllAcknowledged()))) {
    if (Turn()) {
      spinner.Reset();
    } else if (!spinner.Spin(reactor_.policy().engine_spin)) {
      Sleep();
    }
  }
}

bool Engine::Turn() {
  bool worked = reactor_.duplexes().Poll();
  reactor_.Flush();
  worked |= reactor_.loop().Poll();
  worked |= reactor_.loop().Dispatch();
  reactor_.Flush();

  reactor_.set_now(Clock::now());
  if (reactor_.TakeTick()) {
    node_.Tick();
    reactor_.Flush();
  }
  reactor_.duplexes().ParkIdle(reactor_.now());
  return worked;
}

void Engine::Sleep() {
  const std::optional<TimePoint> look_again = reactor_.duplexes().Arm();
  if (look_again && reactor_.loop().Arm()) {
    reactor_.Flush();
    ++reactor_.counters().engine_sleeps;
    // Only waits: the next turn dispatches, with the clock brought up to date.
    Await(reactor_.loop().fd(), POLLIN, std::min({*look_again, reactor_.next_tick(), stop_by_}));
    reactor_.set_now(Clock::now());
  }
  reactor_.duplexes().Disarm();
}

}  // namespace wharf::daemon
