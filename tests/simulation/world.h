#ifndef WHARF_TESTS_SIMULATION_WORLD_H_
#define WHARF_TESTS_SIMULATION_WORLD_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "tests/simulation/fake_system.h"
#include "tests/simulation/stepped_daemon.h"
#include "tests/softnic/softnic.h"
#include "transport/verbs/fabric.h"
#include "transport/verbs/transport.h"

namespace wharf::test {

// Daemons on the software NIC, and the clock. Only the gRPC handshake is not the real one.
class World {
 public:
  static constexpr size_t kNodes = 3;

  class Machine final : private daemon::Dialer {
   public:
    Machine(World& world, size_t index);

    const std::string nic;
    std::unique_ptr<verbs::Fabric> fabric;
    std::optional<TimePoint> unplugged_until;
    SteppedDaemon daemon;

   private:
    void Dial(daemon::DialRequest request, std::function<void(daemon::DialResult)> done) override;
    MemoryRegistrar* OpenDevices();

    World& world_;
  };

  // A misuse of a verb, or a leak of a NIC's object, fails the test.
  World(uint64_t seed, verbs::Transport transport);

  verbs::Transport transport() const { return transport_; }
  softnic::Network& network() { return network_; }
  Machine& machine(size_t index) { return machines_[index]; }

  void Unplug(size_t index, Duration duration);
  // Gives each daemon a turn. If none has work, moves the clock to when one may.
  void Step();

 private:
  struct PendingDial {
    Machine* from;
    daemon::DialRequest request;
    std::function<void(daemon::DialResult)> done;
    TimePoint due;
  };

  daemon::DialResult ShakeHands(Machine& from, const daemon::DialRequest& request);

  FakeSystem system_;
  const verbs::Transport transport_;
  softnic::Network network_;
  std::list<PendingDial> dials_;
  uint32_t epoch_ = 0;
  std::deque<Machine> machines_;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_SIMULATION_WORLD_H_
