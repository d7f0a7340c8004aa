// Live policy on two real daemons, under open connections.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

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

  NodePair nodes_;
  Driver driver_;
  TestClient near_client_{nodes_.first()};
  TestClient far_client_{nodes_.second()};
  TestWorker near_{driver_, near_client_};
  TestWorker far_{driver_, far_client_};
  const Connection connection_ = Connect(near_, far_, {.traffic_class = "gold"});
};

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

TEST_F(PolicyTrafficTest, ClassWithAConnectionCannotBeDeleted) {
  EXPECT_THAT(Policy("unset", "qos.classes.gold").errors, testing::HasSubstr("in use"));
  EXPECT_TRUE(CarriesMessages(connection_));
}

}  // namespace
}  // namespace wharf::test
