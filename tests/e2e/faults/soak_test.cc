// Long and timed runs, which are off by default. docs/faults.md has their commands.
#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/e2e/faults/children.h"
#include "tests/support/bytes.h"
#include "tests/support/system_call.h"
#include "tests/support/traffic.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;

std::string Setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

// The longest that a round trip takes while a daemon with 100 connected clients is replaced.
TEST(Blackout, DISABLED_OfATakeOver) {
  NodePair nodes;
  Driver driver;
  Application server(driver, nodes.second());
  std::deque<Application> clients;
  std::vector<Connection> connections;
  for (int i = 0; i < 100; ++i) {
    Application& client = clients.emplace_back(driver, nodes.first());
    client.client.Zeroed(kMiB, Memory::kRegion);
    connections.push_back(Connect(client.worker, server.worker));
    client.worker.set_away(i != 0);
  }
  std::vector<double> gaps;
  for (int i = 0; i < 20; ++i) {
    Process successor = nodes.first().StartSuccessor();
    Duration longest{};
    for (int after = 0; after < 200; after += nodes.first().has_exited() ? 1 : 0) {
      const TimePoint start = Clock::now();
      ASSERT_EQ(connections[0].out.Flush().Result(), WHARF_OK);
      longest = std::max(longest, Clock::now() - start);
    }
    nodes.first().AwaitTakeOver(std::move(successor));
    gaps.push_back(std::chrono::duration<double, std::milli>(longest).count());
  }
  for (const Connection& connection : connections) {
    connection.out.worker().set_away(false);
    EXPECT_TRUE(CarriesMessages(connection));
  }
  std::ranges::sort(gaps);
  std::cout << "blackout: median " << gaps[gaps.size() / 2] << " ms, longest " << gaps.back()
            << " ms\n";
}

void SetLoopback(const char* state) {
  ASSERT_EQ(RunProgram({"ip", "link", "set", "lo", state}).status, 0);
}

// Two daemons in a network namespace of their own, with checked traffic both ways.
class Soak : public testing::Test {
 protected:
  using Usage = std::map<std::string, uint64_t>;

  static NodeOptions Isolate() {
    CheckCall(unshare(CLONE_NEWNET), "unshare");
    SetLoopback("up");
    NodeOptions options;
    options.transport = Setting("WHARF_TEST_TRANSPORT", "tcp");
    options.softnic = options.transport == "tcp" ? "" : "mlx5";
    return options;
  }

  Node& node(size_t index) { return index == 0 ? nodes_.first() : nodes_.second(); }
  uint64_t Below(uint64_t bound) { return random_() % bound; }

  Connection Open(TestWorker& from, TestWorker& to) {
    for (;;) {
      const TestEndpoint out = StartConnect(from, to->address(), {.traffic_class = "gold"});
      if (out.AwaitConnected() == WHARF_OK) {
        return {out, AwaitAccepted(to)};
      }
    }
  }

  void StartTraffic() {
    for (size_t i = 0; i < 2; ++i) {
      applications_[i].emplace(driver_, node(i));
    }
    for (size_t i = 0; i < 2; ++i) {
      Application& from = *applications_[i];
      Application& to = *applications_[1 - i];
      traffic_[i].emplace(Open(from.worker, to.worker), from.client, to.client, 300 * kKiB,
                          random_());
    }
  }

  void StopTraffic() {
    for (size_t i = 0; i < 2; ++i) {
      rounds_ += traffic_[i]->rounds();
      traffic_[i].reset();
    }
    for (std::optional<Application>& application : applications_) {
      application.reset();
    }
  }

  void RunFor(Duration duration) {
    for (const TimePoint end = Clock::now() + duration; Clock::now() < end;) {
      traffic_[0]->Step();
      traffic_[1]->Step();
      driver_.Until(
          [&] { return traffic_[0]->is_due() || traffic_[1]->is_due() || Clock::now() >= end; });
    }
  }
  void RunAWhile() { RunFor(std::chrono::milliseconds(Below(300))); }

  // It shares the link, and dies with puts under way.
  void KillAClient(size_t at) {
    Application& target = *applications_[1 - at];
    const Handle handle = target.worker.Export(target.client.Zeroed(kMiB, Memory::kRegion));
    Process victim =
        ForkApplication(node(at), [&, to = target.worker->address()](Application& self) {
          const TestEndpoint out = Connect(self.worker, to, {.traffic_class = "gold"});
          for (const Bytes data = self.client.Filled(kMiB, Memory::kRegion);;) {
            out.Put(data, handle).Await();
          }
        });
    const TestEndpoint in = AwaitAccepted(target.worker);
    RunAWhile();
    victim.Pause();
    RunAWhile();
    victim.Kill();
    EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_PEER_EXITED);
  }

  void KillADaemon(size_t at) {
    node(at).Kill();
    node(at).Start();
    applications_[at]->worker.AwaitNews(WHARF_EVENT_DAEMON_BACK);
    // Its dial tells the other node, whose operations then end.
    Open(applications_[at]->worker, applications_[1 - at]->worker);
    StopTraffic();
    StartTraffic();
  }

  void CauseAFault(bool may_replace_daemons) {
    const size_t at = Below(2);
    switch (Below(may_replace_daemons ? 7 : 4)) {
      case 0:
        return KillAClient(at);
      case 1:
        node(at).Pause();
        RunAWhile();
        return node(at).Resume();
      case 2:
        SetLoopback("down");
        RunAWhile();
        return SetLoopback("up");
      case 3:
        ASSERT_EQ(
            node(at)
                .Control({"policy", "set", "qos.classes.gold.dscp=" + std::to_string(Below(64))})
                .status,
            0);
        return;
      case 4:
        return KillADaemon(at);
      default:
        return node(at).TakeOver();
    }
  }

  Usage Measure() {
    Usage usage;
    for (size_t i = 0; i < 2; ++i) {
      const std::string process = "/proc/" + std::to_string(node(i).pid());
      usage["descriptors"] += static_cast<uint64_t>(
          std::distance(std::filesystem::directory_iterator(process + "/fd"), {}));
      const std::string status = ReadFile(process + "/status");
      usage["resident KiB"] += std::stoull(status.substr(status.find("RssAnon:") + 8));
      for (const auto& [name, value] : node(i).Counters()) {
        if (name == "channels" || name == "regions" || name == "workers" || name == "qps_live") {
          usage[name] += value;
        }
      }
    }
    return usage;
  }

  Usage FinishAndMeasure() {
    traffic_[0]->Finish();
    traffic_[1]->Finish();
    StopTraffic();
    // gRPC closes a handshake's connection once it has been idle for 5 s.
    std::this_thread::sleep_for(6s);
    return Measure();
  }

  std::mt19937_64 random_{std::stoull(Setting("WHARF_SOAK_SEED", "1"))};
  NodePair nodes_{Isolate()};
  Driver driver_;
  std::array<std::optional<Application>, 2> applications_;
  std::array<std::optional<Traffic>, 2> traffic_;
  uint64_t rounds_ = 0;
};

TEST_F(Soak, DISABLED_LosesAndLeaksNothing) {
  constexpr uint64_t kAllocatorSlackKiB = 8192;
  StartTraffic();
  RunFor(1s);
  const Usage before = FinishAndMeasure();

  StartTraffic();
  const std::chrono::seconds length(std::stoi(Setting("WHARF_SOAK_SECONDS", "600")));
  const TimePoint start = Clock::now();
  int faults = 0;
  for (; Clock::now() < start + length && !HasFailure(); ++faults) {
    RunAWhile();
    // The last daemons live long enough to show a leak.
    CauseAFault(/*may_replace_daemons=*/Clock::now() < start + length / 2);
  }
  const Usage after = FinishAndMeasure();

  std::cout << faults << " faults, " << rounds_ << " rounds of traffic\n";
  for (const auto& [name, amount] : after) {
    std::cout << name << ": " << before.at(name) << " before, " << amount << " after\n";
    EXPECT_LE(amount, before.at(name) + (name == "resident KiB" ? kAllocatorSlackKiB : 0)) << name;
  }
}

}  // namespace
}  // namespace wharf::test
