// Handovers that fail, that meet other faults, and that go through a stand-in for systemd.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "daemon/handover/conversation.h"
#include "tests/e2e/faults/children.h"
#include "tests/support/bytes.h"
#include "tests/support/system_call.h"
#include "tests/support/traffic.h"
#include "transport/os/unix_socket.h"
#include "transport/os/wakeup.h"

namespace wharf::test {
namespace {

using Step = daemon::Conversation::Step;

class Handover : public testing::Test {
 protected:
  // A successor that gets as far as this step.
  daemon::Conversation TakeOverUntil(Step last) {
    auto conversation = daemon::Conversation::Connect(node_.runtime_dir());
    for (const Step step : {Step::kPreview, Step::kClosePorts, Step::kFreeze}) {
      if (step <= last) {
        conversation.Ask(step);
      }
    }
    return conversation;
  }

  NodePair nodes_;
  Node& node_ = nodes_.first();
  Driver driver_;
  Application near_{driver_, node_};
  Application far_{driver_, nodes_.second()};
  Traffic traffic_{Connect(near_.worker, far_.worker), near_.client, far_.client, kMiB};
};

TEST_F(Handover, TheOldDaemonCarriesOnWhereverItsSuccessorDies) {
  for (const Step step : {Step::kPreview, Step::kClosePorts, Step::kFreeze}) {
    traffic_.Step();
    EXPECT_EQ(Process::Fork([&] { TakeOverUntil(step); }).Wait(), 0);
    traffic_.RunRound();
    EXPECT_TRUE(Eventually([&] { return node_.Control({"status"}).status == 0; }));
  }
  Application late(driver_, node_);
  EXPECT_TRUE(CarriesMessages(Connect(far_.worker, late.worker, {.traffic_class = "gold"})));
  node_.TakeOver();
  traffic_.RunRound();
  traffic_.Finish();
}

TEST_F(Handover, ASuccessorWithAWrongConfigSaysSoAndHarmsNothing) {
  const std::string config = ReadFile(node_.config_file());
  const auto expect_refusal = [&](const std::string& text, const std::string& cause) {
    WriteFile(node_.config_file(), text);
    traffic_.Step();
    const Outcome outcome = node_.StartSuccessor().Finish();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, outcome.errors);
    traffic_.RunRound();
  };
  expect_refusal(config + "nonsense\n", "wharf.toml");
  expect_refusal("", "node.listen has changed");
  // This fails only after the old daemon has closed its ports.
  const std::string& taken = nodes_.second().address();
  expect_refusal("[node]\ntcp_port = " + taken.substr(taken.find(':') + 1) + config.substr(6),
                 "in use");
  EXPECT_TRUE(Eventually([&] { return node_.Control({"status"}).status == 0; }));
  traffic_.Finish();
}

TEST_F(Handover, KeepsLivePolicyAndMayHappenOnBothNodesAtOnce) {
  ASSERT_EQ(node_.Control({"policy", "set", "qos.classes.live.dscp=9"}).status, 0);
  for (int i = 0; i < 3; ++i) {
    traffic_.Step();
    Process successor = nodes_.second().StartSuccessor();
    node_.TakeOver();
    nodes_.second().AwaitTakeOver(std::move(successor));
    traffic_.RunRound();
  }
  traffic_.Finish();
  EXPECT_TRUE(CarriesMessages(Connect(near_.worker, near_.worker, {.traffic_class = "live"})));
}

TEST_F(Handover, FinishesAConnectThatWasStillDialling) {
  nodes_.second().Pause();
  const TestEndpoint out =
      StartConnect(near_.worker, far_.worker->address(), {.traffic_class = "gold"});
  ASSERT_TRUE(Eventually([&] { return node_.Counter("dials") == 2; }));
  node_.TakeOver();
  nodes_.second().Resume();
  EXPECT_EQ(out.AwaitConnected(), WHARF_OK);
}

TEST_F(Handover, KeepsADeadClientsTransferUntilThePeerAnswers) {
  const MutableBytes target = far_.client.Zeroed(2 * kMiB, Memory::kRegion);
  const Handle handle = far_.worker.Export(target);
  const uint64_t regions = node_.Counter("regions");
  Process doomed = ForkApplication(node_, [&, address = far_.worker->address()](Application& self) {
    const TestEndpoint out = Connect(self.worker, address);
    raise(SIGSTOP);
    out.Put(self.client.Filled(2 * kMiB, Memory::kRegion), handle);
    RoundTrip(self.worker, self.worker);
  });
  AwaitAccepted(far_.worker);
  driver_.Until([&] {
    return ReadFile("/proc/" + std::to_string(doomed.pid()) + "/stat").find(") T") !=
           std::string::npos;
  });
  nodes_.second().Pause();
  doomed.Resume();
  ASSERT_EQ(doomed.Wait(), 0) << doomed.errors();
  ASSERT_TRUE(Eventually([&] { return node_.Counter("regions") == regions; }));

  node_.TakeOver();
  EXPECT_TRUE(
      Eventually([&] { return node_.log().find("1 transfers under way") != std::string::npos; }));
  nodes_.second().Resume();
  traffic_.RunRound();
  traffic_.Finish();
  EXPECT_FALSE(AllZero(target));
}

TEST(NewDevice, IsTakenUpByATakeOverUnderTraffic) {
  NodePair nodes({.softnic = "roce"});
  Driver driver;
  Application near(driver, nodes.first());
  Application far(driver, nodes.second());
  Traffic traffic(Connect(near.worker, far.worker), near.client, far.client, kMiB);
  for (Node* node : {&nodes.first(), &nodes.second()}) {
    std::string config = ReadFile(node->config_file());
    WriteFile(node->config_file(), config.insert(config.find("\"tcp\""), "\"rc\", "));
    traffic.Step();
    node->TakeOver();
    traffic.RunRound();
  }
  traffic.Finish();
  EXPECT_GT(nodes.second().Counter("bulk_bytes_read"), 0U);
}

// Does what systemd does for a service with a descriptor store.
class Store {
 public:
  Store() {
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    path_.copy(address.sun_path, sizeof address.sun_path - 1);
    CheckCall(bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "bind");
  }

  SpawnOptions options() const {
    return {.environment = {{"NOTIFY_SOCKET", path_}}, .before_exec = [this] {
              if (stored) {
                CheckCall(dup2(dup(stored.get()), 3), "dup2");
                setenv("LISTEN_PID", std::to_string(getpid()).c_str(), 1);
                setenv("LISTEN_FDS", "1", 1);
                setenv("LISTEN_FDNAMES", "wharf-state", 1);
              }
            }};
  }

  void Collect(Node& node) {
    CheckCall(kill(node.pid(), SIGUSR2), "kill");
    std::array<char, 256> text{};
    while (!std::string_view(text.data()).starts_with("BARRIER=1")) {
      ASSERT_TRUE(Await(socket_.get(), POLLIN, Clock::now() + kPatience));
      std::vector<Fd> fds;
      text = {};
      ReceivePacket(socket_.get(), std::as_writable_bytes(std::span(text).first(255)), fds);
      if (std::string_view(text.data()).starts_with("FDSTORE=1")) {
        stored = std::move(fds.at(0));
      }
    }
    node.AwaitExit();
  }

  Fd stored;

 private:
  TempDir directory_;
  const std::string path_ = directory_ / "notify";
  Fd socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
};

class StoreHandover : public testing::Test {
 protected:
  StoreHandover() {
    node_.Stop();
    node_.Start(store_.options());
    near_.emplace(driver_, node_);
    connection_ = Connect(near_->worker, far_.worker);
  }

  Store store_;
  NodePair nodes_;
  Node& node_ = nodes_.first();
  Driver driver_;
  Application far_{driver_, nodes_.second()};
  std::optional<Application> near_;
  std::optional<Connection> connection_;
};

TEST_F(StoreHandover, LosesNothingAndCanBeUsedOnlyOnce) {
  Traffic traffic(*connection_, near_->client, far_.client, kMiB);
  for (int i = 0; i < 3; ++i) {
    traffic.Step();
    store_.Collect(node_);
    const TestEndpoint meanwhile = StartConnect(far_.worker, near_->worker->address());
    node_.Start(store_.options());
    EXPECT_EQ(meanwhile.AwaitConnected(), WHARF_OK);
    traffic.RunRound();
  }
  traffic.Finish();

  node_.Kill();
  near_->worker.AwaitNews(WHARF_EVENT_DAEMON_LOST);
  node_.Start(store_.options());
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "has been taken already", node_.log());
}

TEST_F(StoreHandover, ClientsAreToldWhenTheStoreIsDropped) {
  store_.Collect(node_);
  store_.stored = Fd();
  EXPECT_EQ(connection_->out.AwaitEnd(), WHARF_ERR_DAEMON_LOST);
}

}  // namespace
}  // namespace wharf::test
