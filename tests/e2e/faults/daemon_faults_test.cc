// Daemons that are missing, die, stop answering, come back, or change a lane under traffic.
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "tests/e2e/faults/children.h"
#include "tests/support/bytes.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kShortTimeout = "peer.timeout=1s";
constexpr const char* kLongTimeout = "peer.timeout=10s";

Status AttachStatus(const AttachOptions& options) {
  try {
    const Client client(options);
    return WHARF_OK;
  } catch (const Error& error) {
    return error.status();
  }
}

TEST(NoDaemon, IsAnErrorThatSaysWhereTheClientLooked) {
  Node node({.start = false});
  EXPECT_EQ(AttachStatus({.runtime_dir = node.runtime_dir()}), WHARF_ERR_NO_DAEMON);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, node.runtime_dir(), std::string(wharf_last_error()));

  // This leaves a socket behind.
  node.Start();
  node.Kill();
  const TimePoint start = Clock::now();
  EXPECT_EQ(AttachStatus({.runtime_dir = node.runtime_dir(), .wait = 50ms}), WHARF_ERR_NO_DAEMON);
  EXPECT_GE(Clock::now() - start, 50ms);
}

TEST(NoDaemon, CanBeWaitedFor) {
  Node node({.start = false});
  Process early = Process::Fork([&] {
    EXPECT_EQ(AttachStatus({.runtime_dir = node.runtime_dir(), .wait = kForever}), WHARF_OK);
  });
  EXPECT_EQ(early.TryWait(20ms), std::nullopt);
  node.Start();
  Driver no_workers;
  EXPECT_TRUE(Succeeds(no_workers, early));
}

class DaemonFaults : public testing::Test {
 protected:
  // The near side has a receive, an unmatched send and a flush pending when the fault comes.
  void ExpectFaultToEndTheEndpoint(const std::function<void()>& fault, Status expected) {
    const TestEndpoint out = connection_.out;
    const Operation pending[] = {out.Receive(1, {}), out.Send(2, near_.client.Filled(kMiB)),
                                 out.Flush()};
    far_.worker.AwaitMessage(Tag(2));
    fault();

    EXPECT_EQ(out.AwaitEnd(), expected);
    for (const Operation& operation : pending) {
      EXPECT_EQ(operation.Result(), expected);
    }
    EXPECT_STRNE(out.ref().Query().error, "");
    EXPECT_EQ(out.Close().Result(), WHARF_OK);
  }

  // The first tries may still meet the failure.
  Connection Reconnect(TestWorker& to) {
    std::optional<TestEndpoint> out;
    EXPECT_TRUE(Eventually([&] {
      out = StartConnect(near_.worker, to->address());
      return out->AwaitConnected() == WHARF_OK;
    }));
    return {*out, AwaitAccepted(to)};
  }

  static void SetPolicy(const Node& node, const std::string& setting) {
    const Outcome outcome = node.Control({"policy", "set", setting});
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
  }

  NodePair nodes_;
  Driver driver_;
  Application near_{driver_, nodes_.first()};
  Application far_{driver_, nodes_.second()};
  const Connection connection_ = Connect(near_.worker, far_.worker, {.traffic_class = "gold"});
};

TEST_F(DaemonFaults, AKilledPeerIsLostAndItsHandlesStayStaleAfterARestart) {
  const Handle old_handle = far_.worker.Export(far_.client.Zeroed(8, Memory::kRegion));
  const std::string old_address = far_.worker->address();
  SetPolicy(nodes_.first(), kShortTimeout);
  ExpectFaultToEndTheEndpoint([&] { nodes_.second().Kill(); }, WHARF_ERR_PEER_DAEMON_LOST);
  SetPolicy(nodes_.first(), kLongTimeout);
  EXPECT_EQ(StartConnect(near_.worker, old_address).AwaitConnected(), WHARF_ERR_UNREACHABLE);

  nodes_.second().Start();
  Application successor(driver_, nodes_.second());
  const MutableBytes word = successor.client.Zeroed(8, Memory::kRegion);
  const Handle new_handle = successor.worker.Export(word);
  const TestEndpoint out = Reconnect(successor.worker).out;
  EXPECT_EQ(out.Swap(old_handle, 0, 1).Result(), WHARF_ERR_STALE_HANDLE);
  EXPECT_TRUE(AllZero(word));
  EXPECT_EQ(out.Swap(new_handle, 0, 1).Result(), WHARF_OK);
  far_.worker.AwaitNews(WHARF_EVENT_DAEMON_BACK);
  EXPECT_EQ(Connect(near_.worker, old_address).Swap(old_handle, 0, 1).Result(),
            WHARF_ERR_STALE_HANDLE);
}

TEST_F(DaemonFaults, AfterACrashWorkersListenersAndRegionsComeBackByThemselves) {
  Application neighbour(driver_, nodes_.second());
  const Connection local = Connect(far_.worker, neighbour.worker);
  const Listener listener = far_.worker->Listen("service");
  const Bytes message = near_.client.Filled(kMiB);
  const MutableBytes heap = far_.client.Zeroed(kMiB);
  const MutableBytes region = far_.client.Zeroed(kMiB, Memory::kRegion);
  for (int crashes = 0; crashes < 2; ++crashes) {
    nodes_.second().Kill();
    far_.worker.AwaitNews(WHARF_EVENT_DAEMON_LOST);
    nodes_.second().Start();
    far_.worker.AwaitNews(WHARF_EVENT_DAEMON_BACK);
    neighbour.worker.AwaitNews(WHARF_EVENT_DAEMON_BACK);
    EXPECT_TRUE(CarriesMessages(local));
    EXPECT_EQ(
        local.out
            .Put(message, neighbour.worker.Export(neighbour.client.Zeroed(kMiB, Memory::kRegion)))
            .Result(),
        WHARF_ERR_DAEMON_LOST);
    EXPECT_TRUE(CarriesMessages(Connect(far_.worker, neighbour.worker)));

    const auto [out, in] = Reconnect(far_.worker);
    const Operation send = out.Send(1, message);
    EXPECT_EQ(in.Receive(1, heap).Result(), WHARF_OK);
    EXPECT_EQ(send.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(heap, message));
    const Handle handle = far_.worker.Export(region);
    EXPECT_EQ(handle.flags & WHARF_NEEDS_PROGRESS, 0U) << "it is no longer a region";
    EXPECT_EQ(out.Put(message, handle).Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(region, message));
    Erase(heap);
    Erase(region);
    StartConnect(near_.worker, listener.address());
    far_.worker.AwaitNews(WHARF_EVENT_CONNECT_REQUEST);
  }
}

TEST_F(DaemonFaults, AListenerWhoseNameWasTakenMeanwhileIsReported) {
  int context = 0;
  const Listener listener = far_.worker->Listen("service", &context);
  far_.worker.set_away(true);
  nodes_.second().Kill();
  nodes_.second().Start();
  Application rival(driver_, nodes_.second());
  const Listener taken = rival.worker->Listen("service");

  far_.worker.set_away(false);
  const Event lost = far_.worker.AwaitNews(WHARF_EVENT_LISTENER_LOST);
  EXPECT_EQ(lost.status, WHARF_ERR_NAME_IN_USE);
  EXPECT_EQ(lost.context, &context);
}

TEST_F(DaemonFaults, ASleepingWorkerComesBack) {
  Process sleeper = ForkApplication(nodes_.first(), [](Application& self) {
    const Listener listener = self.worker->Listen("asleep");
    for (std::array<Event, 1> event{}; event[0].type != WHARF_EVENT_DAEMON_BACK;) {
      self.worker->Wait(event);
    }
  });
  ASSERT_TRUE(Eventually([&] {
    return nodes_.first().Control({"clients"}).output.find("asleep") != std::string::npos;
  }));
  nodes_.first().Kill();
  nodes_.first().Start();
  EXPECT_EQ(sleeper.Wait(), 0);
}

TEST_F(DaemonFaults, APeerThatShutsDownIsLost) {
  ExpectFaultToEndTheEndpoint([&] { nodes_.second().Stop(); }, WHARF_ERR_PEER_DAEMON_LOST);
}

TEST_F(DaemonFaults, ASilentPeerTimesOutAndIsUsedAgainWhenItReturns) {
  SetPolicy(nodes_.first(), kShortTimeout);
  ExpectFaultToEndTheEndpoint([&] { nodes_.second().Pause(); }, WHARF_ERR_PEER_TIMEOUT);

  SetPolicy(nodes_.first(), kLongTimeout);
  nodes_.second().Resume();
  EXPECT_NE(connection_.in.AwaitEnd(), WHARF_ERR_CLOSED);
  EXPECT_TRUE(CarriesMessages(Reconnect(far_.worker)));
}

TEST_F(DaemonFaults, APauseWithinTheTimeoutLosesNothing) {
  const Bytes message = near_.client.Filled(kMiB);
  const MutableBytes buffer = far_.client.Zeroed(kMiB);
  nodes_.second().Pause();
  const Operation send = connection_.out.Send(1, message);
  const Operation receive = connection_.in.Receive(1, buffer);
  RoundTrip(near_.worker, near_.worker);
  EXPECT_FALSE(receive.done());

  nodes_.second().Resume();
  EXPECT_EQ(receive.Result(), WHARF_OK);
  EXPECT_EQ(send.Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(buffer, message));
}

TEST_F(DaemonFaults, WithoutItsOwnDaemonAWorkerKeepsOnlyEndpointsOnItsNode) {
  Application neighbour(driver_, nodes_.first());
  const Connection local = Connect(near_.worker, neighbour.worker);
  const Bytes messages[] = {near_.client.Filled(kMiB, Memory::kHeap),
                            near_.client.Filled(kMiB, Memory::kRegion)};
  const MutableBytes buffer = neighbour.client.Zeroed(kMiB, Memory::kRegion);
  const Handle handle = neighbour.worker.Export(buffer);
  ASSERT_EQ(local.out.Put(messages[0], handle).Result(), WHARF_OK);
  ExpectFaultToEndTheEndpoint([&] { nodes_.first().Kill(); }, WHARF_ERR_DAEMON_LOST);
  near_.worker.AwaitNews(WHARF_EVENT_DAEMON_LOST);
  neighbour.worker.AwaitNews(WHARF_EVENT_DAEMON_LOST);

  EXPECT_EQ(local.out.Put(messages[0], handle).Result(), WHARF_ERR_DAEMON_LOST)
      << "nobody could revoke it now";

  EXPECT_TRUE(CarriesMessages(local));
  for (const Bytes message : messages) {
    const Operation send = local.out.Send(1, message);
    EXPECT_EQ(local.in.Receive(1, buffer).Result(), WHARF_OK);
    EXPECT_EQ(send.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(buffer, message));
  }
  uint64_t id = 0;
  EXPECT_EQ(wharf_listen(near_.worker.get(), "name", nullptr, &id), WHARF_ERR_DAEMON_LOST);
  EXPECT_EQ(wharf_connect(near_.worker.get(), "name", nullptr, &id), WHARF_ERR_DAEMON_LOST);
  EXPECT_FALSE(near_.worker.TakeNews(WHARF_EVENT_DAEMON_LOST)) << "it was told twice";
}

TEST_F(DaemonFaults, WithoutItsOwnDaemonAWorkerStillLearnsOfANeighboursDeath) {
  Process neighbour =
      ForkApplication(nodes_.first(), [address = near_.worker->address()](Application& self) {
        Connect(self.worker, address).Send(1, {});
        IdleUntilKilled();
      });
  const TestEndpoint in = AwaitAccepted(near_.worker);
  ASSERT_EQ(in.Receive(1, {}).Result(), WHARF_OK);
  nodes_.first().Kill();
  near_.worker.AwaitNews(WHARF_EVENT_DAEMON_LOST);

  neighbour.Kill();
  EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_PEER_EXITED);
}

TEST_F(DaemonFaults, ChangingADscpUnderTrafficLosesAndRepeatsNothing) {
  const auto [out, in] = connection_;
  const Bytes data = near_.client.Filled(2 * kMiB, Memory::kRegion);
  const MutableBytes buffer = far_.client.Zeroed(kMiB, Memory::kRegion);
  const Handle counter = far_.worker.Export(far_.client.Zeroed(8, Memory::kRegion));
  const uint64_t lanes_before = nodes_.first().Counter("lanes_started");
  uint64_t rounds = 0;
  const auto send_a_round = [&] {
    constexpr uint64_t kMessages = 50;
    const auto message = [&](uint64_t i) {
      return data.subspan((rounds + i) % kMiB, i % 25 == 0 ? kMiB : 40 * i);
    };
    uint64_t previous = 0;
    for (uint64_t i = 0; i < kMessages; ++i) {
      out.Send(i, message(i));
    }
    const Operation add = out.FetchAdd(counter, 0, 1, &previous);
    for (uint64_t i = 0; i < kMessages; ++i) {
      const Event& event = far_.worker.Receive({.from = in.id()}, buffer).Await();
      ASSERT_EQ(event.status, WHARF_OK);
      ASSERT_TRUE(SameBytes(buffer.first(event.length), message(i)));
    }
    ASSERT_EQ(add.Result(), WHARF_OK);
    ASSERT_EQ(previous, rounds++);
  };

  for (int dscp = 20; dscp < 26; ++dscp) {
    const Node& node = dscp % 2 == 0 ? nodes_.first() : nodes_.second();
    Process change =
        node.StartControl({"policy", "set", "qos.classes.gold.dscp=" + std::to_string(dscp)});
    for (int rounds_after = 0; rounds_after < 5; rounds_after += change.TryWait() ? 1 : 0) {
      ASSERT_NO_FATAL_FAILURE(send_a_round());
    }
    ASSERT_EQ(change.Wait(), 0) << change.errors();
  }
  EXPECT_GT(nodes_.first().Counter("lanes_started"), lanes_before);
  EXPECT_FALSE(far_.worker->Probe({}));
}

}  // namespace
}  // namespace wharf::test
