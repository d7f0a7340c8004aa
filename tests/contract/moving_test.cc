// Endpoints that change class while they are in use.
#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>
#include <vector>

#include "tests/contract/contract.h"

namespace wharf::test {
namespace {

class Moving : public ContractTest {
 protected:
  static Operation Move(const TestEndpoint& endpoint, const char* traffic_class) {
    return endpoint.worker().Try(
        [&](void* context) { return endpoint.ref().Move(traffic_class, context); });
  }
  static std::string ClassOf(const TestEndpoint& endpoint) {
    return endpoint.ref().Query().traffic_class;
  }
};
WHARF_ON_EVERY_BED(Moving);

TEST_P(Moving, ChangesTheClassOfBothEndsAndOfNoOtherEndpoint) {
  const Connection other = Connect(near_, far_);
  ASSERT_EQ(Move(in_, "gold").Result(), WHARF_OK);
  EXPECT_EQ(ClassOf(out_), "gold");
  EXPECT_EQ(ClassOf(in_), "gold");
  EXPECT_EQ(ClassOf(other.out), "default");
  EXPECT_EQ(Move(out_, "gold").returned(), WHARF_OK);
  EXPECT_TRUE(CarriesMessages(connection_));
  EXPECT_EQ(out_.Close().Result(), WHARF_OK);
  EXPECT_EQ(in_.AwaitEnd(), WHARF_ERR_CLOSED);
}

TEST_P(Moving, KeepsTheOrderOfMessagesInBothDirections) {
  std::mt19937 random(1);
  constexpr std::array kClasses = {"default", "gold", "bulk"};
  const MutableBytes data = near_client_.Filled(40 * kKiB);
  std::array<std::vector<Operation>, 2> receives;
  const std::array ends = {out_, in_};
  std::vector<Operation> moves;
  for (size_t step = 0; step < Scaled(1500); ++step) {
    const size_t from = random() % 2;
    if (random() % 10 == 0) {
      moves.push_back(Move(ends[from], kClasses[random() % kClasses.size()]));
    }
    const size_t length = random() % 8 == 0 ? data.size() : 8;
    receives[from].push_back(
        ends[1 - from].worker().Receive({.from = ends[1 - from].id()}, far_client_.Zeroed(length)));
    ends[from].Send(receives[from].size(), data.first(length));
    if (random() % 4 == 0) {
      receives[from].back().Await();
    }
  }
  for (const std::vector<Operation>& direction : receives) {
    for (size_t i = 0; i < direction.size(); ++i) {
      ASSERT_EQ(direction[i].Result(), WHARF_OK);
      ASSERT_EQ(direction[i].Await().tag, i + 1);
    }
  }
  size_t moved = 0;
  for (const Operation& move : moves) {
    ASSERT_TRUE(move.Result() == WHARF_OK || move.Result() == WHARF_ERR_BUSY) << move.Result();
    moved += move.returned() == WHARF_PENDING && move.Result() == WHARF_OK ? 1U : 0U;
  }
  EXPECT_GT(moved, 0);
  EXPECT_EQ(ClassOf(out_), ClassOf(in_));
}

TEST_P(Moving, DoesNotWaitForAnUnmatchedSendButAFlushAndANotificationDo) {
  const MutableBytes data = near_client_.Filled(kLargeBytes);
  const MutableBytes target = far_client_.Zeroed(64, Memory::kRegion);
  const Handle handle = far_.Export(target);
  const std::array blocks = {BlockAt(data.first(64), handle)};
  const Operation send = out_.Send(1, data);
  const Operation before = out_.PutAndNotify(blocks, 1);
  ASSERT_EQ(Move(out_, "bulk").Result(), WHARF_OK);
  const Operation after = out_.PutAndNotify(blocks, 2);
  EXPECT_TRUE(CarriesMessages(connection_));
  const Operation flush = out_.Flush();
  RoundTrip();
  EXPECT_FALSE(flush.done() || before.done() || after.done() || send.done());

  const MutableBytes buffer = far_client_.Zeroed(data.size());
  const Operation receive = in_.Receive(1, buffer);
  ASSERT_EQ(flush.Result(), WHARF_OK);
  EXPECT_EQ(receive.Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(buffer, data));
  EXPECT_EQ(far_.AwaitNews(WHARF_EVENT_NOTIFICATION).immediate, 1);
  EXPECT_EQ(far_.AwaitNews(WHARF_EVENT_NOTIFICATION).immediate, 2);
}

TEST_P(Moving, OfTwoProposalsThatCrossOneWins) {
  ASSERT_EQ(Move(out_, "gold").Result(), WHARF_OK);
  ASSERT_EQ(Move(in_, "bulk").Result(), WHARF_OK);
  ASSERT_EQ(Move(in_, "default").Result(), WHARF_OK);
  const Operation near = Move(out_, "gold");
  const Operation far = Move(in_, "bulk");
  EXPECT_EQ(near.Result() + far.Result(), WHARF_ERR_BUSY);
  EXPECT_EQ(ClassOf(out_), near.Result() == WHARF_OK ? "gold" : "bulk");
  EXPECT_TRUE(CarriesMessages(connection_));
}

TEST_P(Moving, ARefusalLeavesTheEndpointAsItWas) {
  EXPECT_EQ(Move(out_, "no-such-class").Result(), WHARF_ERR_UNKNOWN_CLASS);
  EXPECT_EQ(Move(out_, "not a name").Result(), WHARF_ERR_UNKNOWN_CLASS);
  EXPECT_EQ(ClassOf(out_), "default");
  EXPECT_TRUE(CarriesMessages(connection_));

  const TestEndpoint paired(near_, near_->Pair(far_->address()).id());
  ASSERT_EQ(paired.AwaitConnected(), WHARF_OK);
  EXPECT_EQ(Move(paired, "gold").Result(), WHARF_ERR_INVALID_ARGUMENT);
}

TEST_P(Moving, ACloseAtAnyStepLosesNothingAndLeavesNothing) {
  ASSERT_EQ(Move(out_, "gold").Result(), WHARF_OK);
  std::mt19937 random(2);
  for (size_t round = 0; round < Scaled(200); ++round) {
    const auto [out, in] = Connect(near_, far_);
    const auto& [closer, other] = round % 2 == 0 ? std::pair(out, in) : std::pair(in, out);
    Move(out, "gold");
    auto turns = static_cast<int>(random() % 8);
    driver_.Until([&] { return --turns < 0; });
    closer.Send(1, AsBytes(round));
    const bool forced = round % 3 == 0;
    closer.Close(forced ? WHARF_CLOSE_FORCE : WHARF_CLOSE_GRACEFUL).Await();
    ASSERT_EQ(other.AwaitEnd(), forced ? WHARF_ERR_ABORTED : WHARF_ERR_CLOSED);
    size_t received = SIZE_MAX;
    ASSERT_EQ(other.Receive(1, AsMutableBytes(received)).Result(), WHARF_OK);
    ASSERT_EQ(received, round);
    other.Close().Await();
  }
  driver_.Until([&] { return near_->Query().endpoints + far_->Query().endpoints == 2; });
  EXPECT_TRUE(CarriesMessages(connection_));
}

}  // namespace
}  // namespace wharf::test
