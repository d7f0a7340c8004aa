#include "tests/simulation/world.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "transport/verbs/rdma_lane.h"

namespace wharf::test {
namespace {

constexpr Duration kMaxHandshake = std::chrono::milliseconds(2);
// Clients have timers too, which the world does not see.
constexpr Duration kMaxLeap = std::chrono::milliseconds(50);
constexpr Duration kTurn = std::chrono::microseconds(5);

std::string IpOf(size_t index) { return "192.0.2." + std::to_string(index + 1); }

}  // namespace

World::Machine::Machine(World& world, size_t index)
    : nic(world.network_.AddNic({.kind = world.transport_ == verbs::Transport::kSrd
                                             ? softnic::Kind::kEfa
                                             : softnic::Kind::kMlx5,
                                 .addresses = {IpOf(index)}})),
      daemon(IpOf(index) + ":7420", this, [this] { return OpenDevices(); }),
      world_(world) {}

MemoryRegistrar* World::Machine::OpenDevices() {
  std::erase_if(world_.dials_, [this](const PendingDial& dial) { return dial.from == this; });
  fabric.reset();
  fabric = verbs::Fabric::Open({nic}).value();
  return fabric.get();
}

void World::Machine::Dial(daemon::DialRequest request,
                          std::function<void(daemon::DialResult)> done) {
  const Duration takes(RandomId() % kMaxHandshake.count());
  world_.dials_.push_back({this, std::move(request), std::move(done), Clock::now() + takes});
}

World::World(uint64_t seed, verbs::Transport transport)
    : system_(seed, [this] { Step(); }),
      transport_(transport),
      network_(
          {.seed = seed, .on_violation = [](const std::string& what) { ADD_FAILURE() << what; }}) {
  for (size_t index = 0; index < kNodes; ++index) {
    machines_.emplace_back(*this, index);
  }
}

daemon::DialResult World::ShakeHands(Machine& from, const daemon::DialRequest& request) {
  Machine& to = *std::ranges::find_if(machines_, [&](const Machine& machine) {
    return machine.daemon.identity().address == request.address;
  });
  const auto failure = [&](std::string error) {
    return daemon::DialResult{WHARF_ERR_UNREACHABLE, std::move(error), !to.daemon.running(), {}};
  };
  if (from.unplugged_until || to.unplugged_until || !to.daemon.running()) {
    return failure("no answer");
  }
  const auto create = [&](Machine& own, Machine& other) {
    const daemon::TrafficClass& marks =
        own.daemon.node().policy().classes.at(request.traffic_class);
    return verbs::RdmaLane::Create(
        {transport_,
         own.fabric->device(0),
         {own.fabric->Addresses().at(0), other.fabric->Addresses().at(0).address},
         {request.traffic_class, marks.dscp, marks.service_level}});
  };
  auto near = create(from, to);
  auto far = create(to, from);
  if (!near.ok() || !far.ok() || !(*near)->Connect((*far)->local()).ok() ||
      !(*far)->Connect((*near)->local()).ok()) {
    return failure("no lane");
  }
  const auto end = [&, epoch = ++epoch_, secret = RandomId()](const Machine& peer, auto& lane) {
    return daemon::EstablishedLane{peer.daemon.identity(), request.traffic_class, epoch, secret, 0,
                                   *std::move(lane)};
  };
  to.daemon.node().router().Install(end(from, far));
  return {.error = "", .established = end(to, near)};
}

void World::Unplug(size_t index, Duration duration) {
  network_.SetPlugged(machines_[index].nic, false);
  machines_[index].unplugged_until = Clock::now() + duration;
}

void World::Step() {
  Duration leap = kMaxLeap;
  const TimePoint now = Clock::now();
  for (auto dial = dials_.begin(); dial != dials_.end();) {
    leap = std::min(leap, dial->due - now);
    if (dial->due <= now && dial->from->daemon.running()) {
      dial->done(ShakeHands(*dial->from, dial->request));
    }
    dial = dial->due <= now ? dials_.erase(dial) : std::next(dial);
  }
  for (Machine& machine : machines_) {
    if (machine.unplugged_until && *machine.unplugged_until <= now) {
      machine.unplugged_until.reset();
      network_.SetPlugged(machine.nic, true);
    }
    if (machine.daemon.Turn()) {
      leap = kTurn;
    } else if (machine.daemon.running()) {
      leap = std::min({leap, machine.daemon.next_tick() - now,
                       machine.fabric->device(0).dispatcher().next_deadline() - network_.now()});
    }
  }
  leap = std::max(std::min(leap, network_.next_event() - network_.now()), kTurn);
  network_.Advance(leap);
  system_.Advance(leap);
}

}  // namespace wharf::test
