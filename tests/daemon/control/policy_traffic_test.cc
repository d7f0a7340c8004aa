// Live policy on two real daemons, under open connections.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <random>
#include <string>
#include <vector>

#include "tests/support/bytes.h"
#include "tests/support/driver.h"
#include "tests/support/node.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

class PolicyTrafficTest : public testing::Test {
 protected:
  Outcome Policy(const std::string& command, const std::string& word) {
    return nodes_.first().Control({"policy", command, word});
  }

  // Whether a TCP lane of class gold comes up with this node's DSCP and then the peer's.
  static bool GetsLane(const Node& node, const std::string& marks) {
    return Eventually([&] {
      return testing::Value(node.Control({"lanes"}).output,
                            testing::ContainsRegex("gold +up +tcp +- +" + marks + " "));
    });
  }

  // They fit a channel's first credit, so they complete however slow their class is.
  void SendSix(const TestEndpoint& out) {
    const MutableBytes data = near_client_.Filled(8 * kKiB);
    for (uint64_t tag = 0; tag < 6; ++tag) {
      ASSERT_EQ(out.Send(tag, data).Result(), WHARF_OK);
    }
  }
  void ExpectSixAndThen(const TestEndpoint& in, wharf_status_t end) {
    EXPECT_EQ(in.AwaitEnd(), end);
    EXPECT_EQ(in.Receive(5, far_client_.Zeroed(8 * kKiB)).Result(), WHARF_OK);
  }

  NodePair nodes_;
  Driver driver_;
  TestClient near_client_{nodes_.first()};
  TestClient far_client_{nodes_.second()};
  TestWorker near_{driver_, near_client_};
  TestWorker far_{driver_, far_client_};
  const Connection connection_ = Connect(near_, far_, {.traffic_class = "gold"});
};

TEST(AhCacheCommandTest, ListsAndFlushesUnderAnOpenConnection) {
  NodePair nodes({.transport = "ud", .softnic = "roce"});
  Driver driver;
  TestClient near_client(nodes.first());
  TestClient far_client(nodes.second());
  TestWorker near(driver, near_client);
  TestWorker far(driver, far_client);
  const Connection connection = Connect(near, far, {.traffic_class = "gold"});
  const Node& node = nodes.first();
  const auto lists = [&](const std::string& state) {
    return Eventually([&] {
      return testing::Value(
          node.Control({"ah-cache", "list"}).output,
          testing::ContainsRegex("192.0.2.[0-9]+ +gold +37 +0 +[^ ]+ +1 +" + state));
    });
  };
  EXPECT_TRUE(lists("cached"));
  ASSERT_EQ(node.Control({"policy", "set", "ah_cache.ttl=0"}).status, 0);
  EXPECT_TRUE(lists("private"));
  ASSERT_EQ(node.Control({"policy", "set", "ah_cache.ttl=inf"}).status, 0);
  EXPECT_EQ(node.Control({"ah-cache", "flush"}).output, "Address handles invalidated: 1\n");
  EXPECT_TRUE(CarriesMessages(connection));
  EXPECT_TRUE(lists("cached"));
  EXPECT_EQ(node.Counter("ah_cache_invalidations_flush"), 1);
}

TEST_F(PolicyTrafficTest, NewDscpReachesAnOpenConnection) {
  ASSERT_TRUE(GetsLane(nodes_.first(), "37 +37"));
  ASSERT_EQ(Policy("set", "qos.classes.gold.dscp=46").status, 0);
  EXPECT_TRUE(CarriesMessages(connection_));
  EXPECT_TRUE(GetsLane(nodes_.first(), "46 +37"));
  EXPECT_TRUE(GetsLane(nodes_.second(), "37 +46"));
  EXPECT_TRUE(CarriesMessages(connection_));
}

TEST_F(PolicyTrafficTest, NewClassIsUsableAtOnce) {
  ASSERT_EQ(Policy("set", "qos.classes.new.dscp=1").status, 0);
  ASSERT_EQ(nodes_.second().Control({"policy", "set", "qos.classes.new={}"}).status, 0);
  EXPECT_TRUE(CarriesMessages(Connect(near_, far_, {.traffic_class = "new"})));
}

TEST_F(PolicyTrafficTest, ClassCanBeDeletedOnlyWhenNoEndpointHereOrThereUsesIt) {
  TestWorker neighbour(driver_, near_client_);
  const Connection local = Connect(near_, neighbour, {.traffic_class = "gold"});
  for (const Connection& connection : {connection_, local}) {
    EXPECT_THAT(Policy("unset", "qos.classes.gold").errors, testing::HasSubstr("in use"));
    EXPECT_TRUE(CarriesMessages(connection));
    EXPECT_EQ(connection.out.Close().Result(), WHARF_OK);
  }
  EXPECT_EQ(Policy("unset", "qos.classes.gold").errors, "");
  driver_.Until([&] { return near_->Query().channels == 0; });
  EXPECT_EQ(StartConnect(near_, far_->address(), {.traffic_class = "gold"}).AwaitConnected(),
            WHARF_ERR_UNKNOWN_CLASS);
}

TEST_F(PolicyTrafficTest, LanesShowWhereTheNodesDefineAClassDifferently) {
  ASSERT_EQ(Policy("set", "qos.classes.gold.rate_limit=125MB/s").status, 0);
  EXPECT_TRUE(Eventually([&] {
    return testing::Value(nodes_.second().Control({"lanes"}).output,
                          testing::HasSubstr("gold has rate_limit unlimited here, but 1Gbit on"));
  }));
}

TEST_F(PolicyTrafficTest, SendsThatARateLimitHoldsBackSurviveTheirSenderAndKeepToIt) {
  ASSERT_EQ(Policy("set", "qos.classes.gold.rate_limit=256kbit").status, 0);
  const auto start = std::chrono::steady_clock::now();
  {
    TestWorker sender(driver_, near_client_);
    SendSix(Connect(sender, far_->address(), {.traffic_class = "gold"}));
  }
  ExpectSixAndThen(AwaitAccepted(far_), WHARF_ERR_PEER_EXITED);
  // The last goes when five have been paid for, which takes 1.28 s.
  EXPECT_GT(std::chrono::steady_clock::now() - start, std::chrono::seconds(1));
  EXPECT_EQ(nodes_.first().Counter("buffered_bytes"), 0);
}

TEST_F(PolicyTrafficTest, SendsThatARateLimitHoldsBackSurviveTheirSenderAndATakeOver) {
  ASSERT_EQ(Policy("set", "qos.classes.gold.rate_limit=64kbit").status, 0);
  {
    TestWorker sender(driver_, near_client_);
    SendSix(Connect(sender, far_->address(), {.traffic_class = "gold"}));
  }
  nodes_.first().TakeOver();
  ExpectSixAndThen(AwaitAccepted(far_), WHARF_ERR_PEER_EXITED);
}

TEST_F(PolicyTrafficTest, AStoppingDaemonDeliversWhatARateLimitHoldsBack) {
  ASSERT_EQ(Policy("set", "qos.classes.gold.rate_limit=64kbit").status, 0);
  SendSix(connection_.out);
  ASSERT_TRUE(Eventually([&] { return nodes_.first().Counter("records_held") >= 4; }));
  nodes_.first().Stop();
  ExpectSixAndThen(connection_.in, WHARF_ERR_PEER_DAEMON_LOST);
  nodes_.first().Start();
}

TEST_F(PolicyTrafficTest, WithdrawingAClassEndsAnEndpointThatIsLeavingItAndNoOther) {
  const Connection bystander = Connect(near_, far_);
  const TestEndpoint& out = connection_.out;
  const Operation unmatched = out.Send(1, near_client_.Filled(kMiB));
  ASSERT_EQ(near_.Try([&](void* context) { return out.ref().Move("default", context); }).Result(),
            WHARF_OK);
  const Operation flush = out.Flush();
  ASSERT_EQ(Policy("set", "tenants.default.classes=default").status, 0);
  EXPECT_NE(unmatched.Result(), WHARF_OK);
  EXPECT_NE(flush.Result(), WHARF_OK);
  for (const TestEndpoint& end : {out, connection_.in}) {
    EXPECT_THAT(end.AwaitEnd(), testing::AnyOf(WHARF_ERR_ACCESS_DENIED, WHARF_ERR_ABORTED));
    end.Close().Await();
  }
  EXPECT_TRUE(CarriesMessages(bystander));
  driver_.Until([&] { return near_->Query().endpoints + far_->Query().endpoints == 2; });
}

TEST_F(PolicyTrafficTest, PairingWithATenantAtItsQuotaOfEndpointsEndsNothing) {
  ASSERT_EQ(nodes_.second().Control({"policy", "set", "tenants.default.endpoints=1"}).status, 0);
  const TestEndpoint out(near_, near_->Pair(far_->address(), {.traffic_class = "gold"}).id());
  ASSERT_EQ(out.AwaitConnected(), WHARF_OK);
  ASSERT_EQ(out.Send(1, {}).Result(), WHARF_OK);
  const TestEndpoint in(far_, far_.AwaitNews(WHARF_EVENT_PAIRED).endpoint);
  EXPECT_EQ(in.Receive(1, {}).Result(), WHARF_OK);
  EXPECT_TRUE(CarriesMessages(connection_));
}

TEST_F(PolicyTrafficTest, AThousandRandomChangesByAPythonClientLoseRepeatAndReorderNothing) {
  const std::array connections = {connection_, Connect(far_, near_, {.traffic_class = "bulk"}),
                                  Connect(near_, far_, {.traffic_class = "latency"}),
                                  Connect(near_, far_)};
  const MutableBytes counter = far_client_.Zeroed(8, Memory::kRegion);
  const Handle handle = far_.Export(counter);
  const MutableBytes data = near_client_.Filled(kMiB);
  constexpr size_t kBurst = 8;
  std::vector<std::vector<std::byte>> buffers(kBurst * connections.size());
  // Debian's own interpreter, which has Debian's gRPC.
  Process changer =
      Process::Spawn({"/usr/bin/python3", "tests/daemon/control/stock_client.py", "1000",
                      nodes_.first().runtime_dir(), nodes_.second().runtime_dir()});

  std::mt19937 random(1);
  uint64_t tag = 0;
  for (uint64_t round = 0; !changer.TryWait(); ++round) {
    std::vector<std::pair<Operation, Bytes>> receives;
    for (const auto& [out, in] : connections) {
      for (size_t i = 0; i < kBurst; ++i) {
        const Bytes message =
            data.subspan(random() % 1000, 1 + random() % (size_t{1} << random() % 20));
        std::vector<std::byte>& buffer = buffers[receives.size()];
        buffer.assign(message.size(), std::byte{0});
        out.Send(tag + receives.size(), message);
        receives.emplace_back(in.worker().Receive({.from = in.id()}, buffer), message);
      }
    }
    uint64_t previous = UINT64_MAX;
    const Operation add = connection_.out.FetchAdd(handle, 0, 1, &previous);
    driver_.AwaitAllResults();
    for (size_t i = 0; i < receives.size(); ++i) {
      ASSERT_EQ(receives[i].first.Result(), WHARF_OK);
      ASSERT_EQ(receives[i].first.Await().tag, tag++);
      ASSERT_TRUE(SameBytes(buffers[i], receives[i].second));
    }
    ASSERT_EQ(add.Result(), WHARF_OK);
    ASSERT_EQ(previous, round);
  }
  EXPECT_EQ(changer.Wait(), 0) << changer.errors();
  EXPECT_GT(nodes_.first().Counter("lanes_started"), 20);
  EXPECT_FALSE(near_->Probe({}) || far_->Probe({}));
}

}  // namespace
}  // namespace wharf::test
