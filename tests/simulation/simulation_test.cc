// Real engines and clients on the software NIC, driven by one seed through every kind of fault.
//
//   WHARF_SIMULATION_SEEDS=FIRST-LAST   default: 1-32
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "spdlog/spdlog.h"
#include "tests/simulation/world.h"
#include "tests/support/bytes.h"
#include "tests/support/traffic.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t kStreams = 3;
constexpr int kFaults = 10;
constexpr size_t kLargeBytes = 80 * kKiB;
constexpr std::array kClasses = {"default", "gold"};

// Two clients, and checked traffic from one to the other.
struct Stream {
  struct Side {
    Side(Driver& driver, World& world, size_t node)
        : node(node),
          client(world.machine(node).daemon.runtime_dir()),
          worker(std::in_place, driver, client) {}

    size_t node;
    TestClient client;
    std::optional<TestWorker> worker;
  };

  Side from;
  Side to;
  std::optional<Connection> connection{};
  std::optional<Traffic> traffic{};  // Absent from a kill until the stream is repaired.
};

class Simulation {
 public:
  explicit Simulation(uint64_t seed)
      : random_(seed), world_(seed, verbs::kTransports[seed % verbs::kTransports.size()]) {
    driver_.set_patience(10min);
    // No fault lasts this long, so only a kill may fail an operation.
    policy_.peer_timeout = 1min;
    for (const char* name : kClasses) {
      policy_.classes[name] = {};
    }
  }

  // Returns a summary, which the same seed must repeat.
  std::string Run() {
    for (size_t node = 0; node < World::kNodes; ++node) {
      world_.machine(node).daemon.Start(std::make_shared<const daemon::Policy>(policy_));
    }
    for (size_t i = 0; i < kStreams; ++i) {
      Open(streams_.emplace_back(new Stream{{driver_, world_, Below(World::kNodes)},
                                            {driver_, world_, Below(World::kNodes)}}));
    }
    for (int i = 0; i < kFaults && !testing::Test::HasFailure(); ++i) {
      RunFor(5 + Below(60));
      (this->*kFaultKinds[Below(kFaultKinds.size())])(Below(World::kNodes));
    }
    return Finish();
  }

 private:
  uint64_t Below(uint64_t bound) { return random_() % bound; }

  void Open(const std::unique_ptr<Stream>& stream) {
    const ConnectOptions options{.traffic_class = kClasses[Below(kClasses.size())]};
    // A try can meet an unplugged NIC, or a peer's link to the daemon that was killed.
    for (int tries = 1;; ++tries) {
      const TestEndpoint out =
          StartConnect(*stream->from.worker, (*stream->to.worker)->address(), options);
      if (out.AwaitConnected() == WHARF_OK) {
        stream->connection = {out, AwaitAccepted(*stream->to.worker)};
        break;
      }
      Rest(100ms);
      if (tries == 100) {
        throw std::runtime_error(absl::StrCat("cannot connect: ", out.ref().Query().error));
      }
    }
    stream->traffic.emplace(*stream->connection, stream->from.client, stream->to.client,
                            kLargeBytes, random_());
  }

  void RunFor(uint64_t steps) {
    for (; steps > 0; --steps) {
      for (const auto& stream : streams_) {
        if (stream->traffic) {
          stream->traffic->Step();
        }
      }
      world_.Step();
    }
    CheckCredit(/*at_rest=*/false);
  }

  // What a sender has, and what its receiver has not given back, is at most the window. Once
  // nothing is on its way, it is the whole window.
  void CheckCredit(bool at_rest) {
    // By node, the node of its peer, and its id.
    std::map<std::tuple<uint64_t, uint64_t, ChannelId>, daemon::saved::Channel> halves;
    for (size_t node = 0; node < World::kNodes; ++node) {
      SteppedDaemon& daemon = world_.machine(node).daemon;
      const daemon::saved::State state =
          daemon.running() ? daemon.Inspect() : daemon::saved::State();
      for (const daemon::saved::Channel& half : state.channels) {
        if (half.link) {
          halves[{daemon.identity().node_id, state.links[*half.link].node_id, half.id}] = half;
        }
      }
    }
    for (const auto& [key, sender] : halves) {
      const auto receiver = halves.find({std::get<1>(key), std::get<0>(key), sender.peer_id});
      if (receiver != halves.end()) {
        const CreditWindow::Amounts window = receiver->second.receive_window;
        const uint64_t accounted = sender.send_credit + window.spent;
        if (at_rest ? accounted != window.size : accounted > window.size) {
          throw std::runtime_error(absl::StrCat("credit is not conserved: ", accounted,
                                                " bytes of a window of ", window.size));
        }
      }
    }
  }

  // ---- Faults.

  void Degrade(size_t /*node*/) {
    const auto share = [this](uint64_t most) { return static_cast<double>(Below(most)) / 100; };
    world_.network().SetFaults(
        {.loss = share(6), .duplication = share(10), .reordering = share(20)});
  }

  void FailQp(size_t node) {
    World::Machine& machine = world_.machine(node);
    for (const daemon::LinkReport& link : machine.daemon.node().GetReport().links) {
      if (link.lane && Below(2) == 0) {
        const std::string& local = link.lane->local;
        world_.network().FailQp(machine.nic,
                                static_cast<uint32_t>(std::stoul(local.substr(local.rfind(' ')))));
        return;
      }
    }
  }

  void ChangeMac(size_t node) {
    // EFA addresses have no MAC behind them.
    if (world_.transport() != verbs::Transport::kSrd) {
      world_.network().ChangeMac(world_.machine(node).nic, /*announce=*/Below(2) == 0);
    }
  }

  // From a millisecond to four seconds.
  void Flap(size_t node) { world_.Unplug(node, 1ms * (1 << Below(13))); }

  void ChangePolicy(size_t node) {
    daemon::TrafficClass& changed = policy_.classes[kClasses[Below(kClasses.size())]];
    changed.dscp = static_cast<uint8_t>(Below(64));
    changed.priority = static_cast<uint8_t>(Below(3));
    changed.bytes_per_second = Below(3) == 0 ? 100'000'000 : 0;
    World::Machine& machine = world_.machine(node);
    machine.daemon.node().SetPolicy(std::make_shared<const daemon::Policy>(policy_));
    machine.fabric->FlushAhs();
  }

  void Restart(size_t node) { world_.machine(node).daemon.HandOver(); }

  void Crash(size_t node) {
    std::vector<const std::unique_ptr<Stream>*> hit;
    for (const auto& stream : streams_) {
      if (stream->from.node == node || stream->to.node == node) {
        hit.push_back(&stream);
        stream->traffic.reset();
      }
    }
    SteppedDaemon& daemon = world_.machine(node).daemon;
    daemon.Kill();
    RunFor(Below(20));
    daemon.Start(std::make_shared<const daemon::Policy>(policy_));
    for (const auto* stream : hit) {
      for (Stream::Side* side : {&(*stream)->from, &(*stream)->to}) {
        if (side->node == node) {
          side->worker->AwaitNews(WHARF_EVENT_DAEMON_BACK);
        }
      }
      (*stream)->connection->out.Close(WHARF_CLOSE_FORCE);
      (*stream)->connection->in.Close(WHARF_CLOSE_FORCE);
      Open(*stream);
    }
  }

  void EndWorker(size_t /*node*/) {
    const std::unique_ptr<Stream>& stream = streams_[Below(kStreams)];
    const bool sender = Below(2) == 0;
    Stream::Side& side = sender ? stream->from : stream->to;
    stream->traffic.reset();
    side.worker.emplace(driver_, side.client);
    const Status end = (sender ? stream->connection->in : stream->connection->out).AwaitEnd();
    EXPECT_EQ(end, WHARF_ERR_PEER_EXITED);
    Open(stream);
  }

  static constexpr std::array kFaultKinds = {
      &Simulation::Degrade,      &Simulation::FailQp,  &Simulation::ChangeMac,
      &Simulation::Flap,         &Simulation::Restart, &Simulation::Restart,
      &Simulation::ChangePolicy, &Simulation::Crash,   &Simulation::EndWorker};

  // ---- The end.

  uint64_t Total(const char* counter) {
    uint64_t total = 0;
    for (size_t node = 0; node < World::kNodes; ++node) {
      total += world_.machine(node).daemon.node().GetReport().counters.at(counter);
    }
    return total;
  }

  void Rest(Duration duration) {
    const TimePoint end = Clock::now() + duration;
    while (Clock::now() < end) {
      driver_.Turn();
      world_.Step();
    }
  }

  bool AllAcknowledged() {
    for (size_t node = 0; node < World::kNodes; ++node) {
      for (const daemon::LinkReport& link : world_.machine(node).daemon.node().GetReport().links) {
        if (link.channels != 0 && link.unacknowledged_bytes != 0) {
          return false;
        }
      }
    }
    return true;
  }

  std::string Finish() {
    world_.network().SetFaults({});
    std::string summary;
    for (const auto& stream : streams_) {
      stream->traffic->Finish();
      absl::StrAppend(&summary, stream->traffic->rounds(), " rounds, ");
    }
    driver_.AwaitAllResults();
    do {
      Rest(20ms);
    } while (!AllAcknowledged());
    CheckCredit(/*at_rest=*/true);
    absl::StrAppend(&summary, Total("frames_sent"), " frames, by ",
                    Clock::now().time_since_epoch().count());

    streams_.clear();
    Rest(100ms);
    for (const char* gauge : {"clients", "workers", "regions", "handles"}) {
      EXPECT_EQ(Total(gauge), 0U) << gauge;
    }
    driver_.Until([&] {
      world_.Step();
      return Total("channels") == 0;
    });
    return summary;
  }

  std::mt19937_64 random_;
  daemon::Policy policy_;
  World world_;
  Driver driver_;
  std::vector<std::unique_ptr<Stream>> streams_;
};

ptrdiff_t CountDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::string Simulate(uint64_t seed) {
  SCOPED_TRACE(absl::StrCat("replay with WHARF_SIMULATION_SEEDS=", seed, "-", seed));
  const ptrdiff_t descriptors = CountDescriptors();
  std::string summary;
  EXPECT_NO_THROW(summary = Simulation(seed).Run());
  EXPECT_EQ(CountDescriptors(), descriptors);
  return summary;
}

TEST(Simulation, LosesRepeatsAndLeaksNothing) {
  const char* wanted = std::getenv("WHARF_SIMULATION_SEEDS");
  const std::pair<std::string, std::string> range =
      absl::StrSplit(wanted != nullptr ? wanted : "1-32", '-');
  spdlog::set_level(range.first == range.second ? spdlog::level::info : spdlog::level::off);
  for (uint64_t seed = std::stoull(range.first); seed <= std::stoull(range.second) && !HasFailure();
       ++seed) {
    // A crash prints no trace.
    std::fprintf(stderr, "seed %lu\r", seed);
    Simulate(seed);
  }
}

TEST(Simulation, RepeatsItself) {
  spdlog::set_level(spdlog::level::off);
  for (uint64_t seed = 1; seed <= 2; ++seed) {
    EXPECT_EQ(Simulate(seed), Simulate(seed));
  }
}

}  // namespace
}  // namespace wharf::test
