// What an operator does to real clients with wharfctl, here and from another machine.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/bytes.h"
#include "tests/support/driver.h"
#include "tests/support/node.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class AdministrationTest : public testing::Test {
 protected:
  // The workers make progress meanwhile.
  Outcome Control(const std::vector<std::string>& arguments) {
    Process wharfctl = nodes_.first().StartControl(arguments);
    driver_.Until([&] { return wharfctl.TryWait().has_value(); });
    return wharfctl.Finish();
  }

  // The near node has one channel so far.
  static std::string IdOf(const TestEndpoint& endpoint) {
    return "1:" + std::to_string(endpoint.id());
  }
  static std::string ClassOf(const TestEndpoint& endpoint) {
    return endpoint.ref().Query().traffic_class;
  }

  NodePair nodes_;
  Driver driver_;
  TestClient near_client_{nodes_.first()};
  TestClient far_client_{nodes_.second()};
  TestWorker near_{driver_, near_client_};
  TestWorker far_{driver_, far_client_};
  const Connection first_ = Connect(near_, far_);
  const Connection second_ = Connect(near_, far_);
};

TEST_F(AdministrationTest, ClosingOneEndpointEndsItOnBothSidesAndSparesTheOther) {
  EXPECT_THAT(Control({"endpoints"}).output,
              ContainsRegex("\n" + IdOf(first_.out) + " +1 .* default +tcp +" + far_->address()));
  const Operation unmatched = first_.out.Send(1, near_client_.Filled(kMiB));
  far_.set_away(true);
  ASSERT_EQ(Control({"endpoints", "close", IdOf(first_.out)}).errors, "");
  EXPECT_EQ(first_.out.AwaitEnd(), WHARF_ERR_EVICTED);
  EXPECT_EQ(unmatched.Result(), WHARF_ERR_EVICTED);
  ASSERT_EQ(first_.in.Send(2, near_client_.Filled(8)).Result(), WHARF_OK);
  far_.set_away(false);
  EXPECT_EQ(first_.in.AwaitEnd(), WHARF_ERR_ABORTED);
  EXPECT_TRUE(CarriesMessages(second_));
  EXPECT_FALSE(near_->Probe({}));

  EXPECT_THAT(Control({"endpoints", "close", IdOf(first_.out)}).errors,
              HasSubstr("no such endpoint"));
  EXPECT_THAT(Control({"endpoints", "close", "1:"}).errors, HasSubstr("is not an ID"));
  first_.out.Close().Await();
  EXPECT_EQ(near_->Query().endpoints, 1);
}

TEST_F(AdministrationTest, AWorkerThatMakesNoProgressCanStillBeFoundAndCutOff) {
  near_.set_away(true);
  EXPECT_THAT(Control({"endpoints", "--client", "1"}).output,
              ContainsRegex("\n1 +1 .*channel 1 is making no progress"));
  ASSERT_EQ(Control({"endpoints", "close", "1"}).errors, "");
  EXPECT_EQ(first_.in.AwaitEnd(), WHARF_ERR_EVICTED);
  near_.set_away(false);
  EXPECT_EQ(second_.out.AwaitEnd(), WHARF_ERR_EVICTED);
}

TEST_F(AdministrationTest, MovesOneEndpointOrAllOfAChannel) {
  const Connection third = Connect(near_, far_);
  EXPECT_EQ(Control({"endpoints", "move", IdOf(first_.out), "gold"}).output, "Moved 1.\n");
  EXPECT_THAT(Control({"endpoints", "move", "1", "tin"}).errors, HasSubstr("no class \"tin\""));
  EXPECT_EQ(Control({"endpoints", "move", "1", "bulk"}).output, "Moved 2.\n");
  EXPECT_EQ(ClassOf(first_.in), "gold");
  EXPECT_EQ(ClassOf(second_.in), "bulk");
  EXPECT_EQ(ClassOf(third.out), "bulk");
  EXPECT_TRUE(CarriesMessages(first_));
  EXPECT_TRUE(CarriesMessages(third));
}

TEST_F(AdministrationTest, EvictingAClientFreesAllThatItHeldAndTellsItWhy) {
  near_client_.Zeroed(kMiB, Memory::kRegion);
  const TestClient bystander(nodes_.first());
  TestWorker neighbour(driver_, bystander);
  const Connection local = Connect(neighbour, near_);
  ASSERT_EQ(Control({"clients", "evict", "1"}).errors, "");
  EXPECT_EQ(near_.AwaitNews(WHARF_EVENT_DAEMON_LOST).status, WHARF_ERR_EVICTED);
  EXPECT_THAT(first_.out.ref().Query().error, HasSubstr("an operator has evicted"));
  EXPECT_EQ(first_.in.AwaitEnd(), WHARF_ERR_EVICTED);
  // The evicted worker may hang up their rings before the daemon's word arrives.
  EXPECT_THAT(local.out.AwaitEnd(), testing::AnyOf(WHARF_ERR_EVICTED, WHARF_ERR_PEER_EXITED));
  EXPECT_EQ(nodes_.first().Counter("region_bytes"), 0);
  EXPECT_TRUE(CarriesMessages(Connect(neighbour, far_)));
  EXPECT_THAT(Control({"clients", "evict", "1"}).errors, HasSubstr("there is no client 1"));
}

TEST_F(AdministrationTest, WatchTellsOfPolicyLanesClientsAndPeers) {
  const Process watcher = nodes_.first().StartControl({"watch"});
  const auto shows = [&](const std::string& pattern) {
    return testing::AssertionResult(
               Eventually([&] { return testing::Value(watcher.output(), ContainsRegex(pattern)); }))
           << watcher.output();
  };
  const std::string peer = nodes_.second().address();
  ASSERT_TRUE(shows("policy 1 watching\n"));
  ASSERT_EQ(Control({"policy", "set", "qos.classes.default.dscp=5"}).status, 0);
  EXPECT_TRUE(shows("policy 2 changed: qos.classes.default.dscp 0 -> 5\n"));
  EXPECT_TRUE(shows("lane " + peer + " default up: tcp, DSCP 5\n"));
  {
    const TestClient brief(nodes_.first());
  }
  EXPECT_TRUE(shows("client 2 attached: pid .*client 2 detached"));
  nodes_.second().Stop();
  EXPECT_TRUE(shows("default failed.*peer " + peer + " down: the daemon at .* has stopped"));
  nodes_.second().Start();
  const TestClient again(nodes_.second());
  TestWorker worker(driver_, again);
  Connect(near_, worker);
  EXPECT_TRUE(shows("peer " + peer + " up"));
}

TEST(RemoteAdministrationTest, NeedsAnOperatorsCertificateAndTakesNoNodes) {
  const TempDir directory;
  const PortPair port;
  const auto wharfctl = [](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), ProgramPath("client/tools/wharfctl/wharfctl"));
    return RunProgram(arguments);
  };
  const auto change_as = [&](const std::string& credentials) {
    return wharfctl({"--remote", port.address(), "--credentials", credentials, "policy", "set",
                     "peer.timeout=3s"});
  };
  ASSERT_EQ(wharfctl({"credentials", "create", "--admin", directory / "admin"}).errors, "");
  const std::string cluster = MakeCredentials(directory);
  const Node node({.credentials = cluster,
                   .policy = "admin_listen = '" + port.address() + "'\nadmin_credentials = '" +
                             directory / "admin/node'"});

  // A peer's certificate, and a node's from the very authority of the operators.
  for (const std::string& source : {cluster, directory / "admin/node"}) {
    const TempDir posing;
    std::filesystem::copy(directory / "admin/node/ca.pem", posing / "ca.pem");
    std::filesystem::copy(source + "/node.pem", posing / "operator.pem");
    std::filesystem::copy(source + "/node.key", posing / "operator.key");
    EXPECT_THAT(change_as(posing.path()).errors,
                HasSubstr(source == cluster ? "no connection" : "for \"wharf-operator\""));
  }
  EXPECT_THAT(change_as(cluster).errors, HasSubstr("operator.pem"));
  EXPECT_EQ(node.Control({"policy", "diff"}).output, "No differences.\n");

  EXPECT_EQ(change_as(directory / "admin/operator").errors, "");
  EXPECT_THAT(node.Control({"policy", "diff"}).output, HasSubstr("3s"));
}

}  // namespace
}  // namespace wharf::test
