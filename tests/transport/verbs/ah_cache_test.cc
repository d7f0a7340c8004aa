#include <gmock/gmock.h>

#include <thread>

#include "tests/transport/verbs/stepped_cluster.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;

class AhCacheTest : public testing::Test {
 protected:
  void SetPolicy(Duration ttl, uint32_t max_entries = 100) {
    cluster_.fabric().SetPolicy({.ah_cache = {ttl, max_entries}});
  }
  auto TryAcquire(size_t peer, uint8_t dscp = 0, bool pinned = false) {
    return cluster_.fabric().device(0).ah_cache().Acquire(
        {cluster_.fabric().Addresses()[0], cluster_.fabric(peer).Addresses()[0].address},
        {"gold", dscp}, pinned);
  }
  ibv_ah* Touch(size_t peer, uint8_t dscp = 0) {
    return TryAcquire(peer, dscp).value()->handle->get();
  }
  size_t LiveAhs() {
    cluster_.RunFor(1us);
    return cluster_.census().ahs;
  }

  SteppedCluster cluster_{3};
};

TEST_F(AhCacheTest, UsersOfOnePeerAndClassShareAHandle) {
  const auto first = TryAcquire(1, 37).value();
  const auto second = TryAcquire(1, 37).value();
  EXPECT_EQ(first->handle, second->handle);
  EXPECT_NE(Touch(1, 10), first->handle->get());
  EXPECT_NE(Touch(2, 37), first->handle->get());
  EXPECT_EQ(cluster_.Counter("ah_cache_hits"), 1);
  EXPECT_EQ(cluster_.Counter("ah_cache_misses"), 3);

  cluster_.RunFor(2s);
  const verbs::AhReport report = cluster_.fabric().ListAhs().at(0);
  EXPECT_EQ(report.peer, "GID ::ffff:192.0.2.2");
  EXPECT_THAT(report.classes, testing::ElementsAre("gold"));
  EXPECT_EQ(report.age, 2s);
  EXPECT_EQ(report.users, 2);
  EXPECT_EQ(report.state, "cached");
}

TEST_F(AhCacheTest, AtTtlZeroEachUserHasItsOwnUnlessItIsPinned) {
  SetPolicy(0s);
  {
    const auto first = TryAcquire(1).value();
    EXPECT_NE(Touch(1), first->handle->get());
    const auto pinned = TryAcquire(2, 0, /*pinned=*/true).value();
    EXPECT_EQ(TryAcquire(2, 0, /*pinned=*/true).value()->handle, pinned->handle);
    EXPECT_EQ(LiveAhs(), 2);
  }
  EXPECT_EQ(LiveAhs(), 0);
}

TEST_F(AhCacheTest, AnEntryLastsForItsTtl) {
  SetPolicy(5s);
  Touch(1);
  cluster_.RunFor(4999ms);
  Touch(1);
  EXPECT_EQ(cluster_.census().ahs_created, 1);
  cluster_.RunFor(1ms);
  Touch(1);
  EXPECT_EQ(cluster_.census().ahs_created, 2);
  SetPolicy(Duration::max());
  cluster_.RunFor(1000h);
  Touch(1);
  EXPECT_EQ(cluster_.census().ahs_created, 2);
  EXPECT_EQ(LiveAhs(), 1);
}

TEST_F(AhCacheTest, TheLeastRecentlyUsedEntryGoesFirst) {
  SetPolicy(1h, 2);
  for (const size_t peer : {1U, 2U, 1U, 3U, 1U}) {
    Touch(peer);
  }
  EXPECT_EQ(cluster_.Counter("ah_cache_misses"), 3);
  EXPECT_EQ(cluster_.Counter("ah_cache_evictions"), 1);
  EXPECT_EQ(LiveAhs(), 2);
}

TEST_F(AhCacheTest, ThoseWhoAskAtOnceShareOneResolution) {
  std::vector<std::jthread> threads(8);
  std::ranges::generate(threads, [&] { return std::jthread([&] { Touch(1); }); });
  threads.clear();
  EXPECT_EQ(cluster_.census().ahs_created, 1);
}

TEST_F(AhCacheTest, AFailureNamesItsCauseAndIsNotKept) {
  cluster_.network.SetPlugged("soft1", false);
  EXPECT_THAT(std::string(TryAcquire(1).status().message()), testing::HasSubstr("ARP"));
  cluster_.network.SetPlugged("soft1", true);
  EXPECT_TRUE(TryAcquire(1).ok());
}

TEST_F(AhCacheTest, OnlyWhatHasChangedIsInvalidated) {
  Touch(1);
  Touch(2);
  cluster_.network.ChangeRoutes("soft0", /*reroute=*/false);
  EXPECT_EQ(cluster_.Counter("ah_cache_invalidations"), 0);
  cluster_.network.ChangeMac("soft1", /*announce=*/true);
  EXPECT_EQ(cluster_.Counter("ah_cache_invalidations_neighbour"), 1);
  cluster_.network.ChangeRoutes("soft0", /*reroute=*/true);
  EXPECT_EQ(cluster_.Counter("ah_cache_invalidations_route"), 1);
  EXPECT_EQ(cluster_.Counter("ah_cache_invalidations"), 2);
  EXPECT_EQ(LiveAhs(), 0);
}

TEST_F(AhCacheTest, AnEventOfThePortOutdatesItsLanes) {
  for (const auto& [event, cause] :
       {std::pair(IBV_EVENT_LID_CHANGE, "lid"), std::pair(IBV_EVENT_PORT_ACTIVE, "port")}) {
    const Flow& flow = cluster_.Connect(Transport::kUd, 1);
    cluster_.network.RaiseEvent("soft0", event);
    cluster_.RunFor(1ms);
    EXPECT_TRUE(flow.near.outdated);
    EXPECT_EQ(cluster_.Counter(std::string("ah_cache_invalidations_") + cause), 1);
  }
}

TEST_F(AhCacheTest, AGidEventOutdatesLanesOnlyIfTheirGidHasMoved) {
  const Flow& flow = cluster_.Connect(Transport::kRc, 1);
  cluster_.network.RaiseEvent("soft0", IBV_EVENT_GID_CHANGE);
  cluster_.RunFor(1ms);
  EXPECT_FALSE(flow.near.outdated);
  cluster_.network.MoveGids("soft0");
  cluster_.RunFor(1ms);
  EXPECT_TRUE(flow.near.outdated);
  EXPECT_EQ(cluster_.Counter("ah_cache_invalidations_gid"), 1);
}

TEST_F(AhCacheTest, ALaneKeepsItsAgedHandleUntilANewOneCanBeMade) {
  SetPolicy(1s);
  Flow& flow = cluster_.Connect(Transport::kUd, 1);
  cluster_.network.FailVerb("soft0", "ibv_create_ah", ETIMEDOUT, 2);
  cluster_.RunFor(2s);
  EXPECT_TRUE(cluster_.Deliver(flow, 10, 1ms));
  EXPECT_EQ(cluster_.census().ahs_created, 1);
  cluster_.RunFor(1s);
  EXPECT_EQ(cluster_.census().ahs_created, 2);
}

TEST_F(AhCacheTest, AnRcLaneAsksToBeReplacedEvenWhenTheCacheIsBypassed) {
  SetPolicy(0s);
  const Flow& moved = cluster_.Connect(Transport::kRc, 1);
  const Flow& other = cluster_.Connect(Transport::kRc, 2);
  cluster_.network.ChangeMac("soft1", /*announce=*/true);
  cluster_.RunFor(1ms);
  EXPECT_TRUE(moved.near.outdated);
  EXPECT_FALSE(other.near.outdated);
}

TEST_F(AhCacheTest, AnRcTimeoutMakesTheNextLaneProbeFirst) {
  Flow& flow = cluster_.Connect(Transport::kRc, 1);
  cluster_.network.ChangeMac("soft1", /*announce=*/false);
  EXPECT_FALSE(cluster_.Deliver(flow, 1, 3s));
  EXPECT_TRUE(flow.near.error);
  EXPECT_EQ(cluster_.Counter("ah_cache_invalidations_timeout"), 1);
  EXPECT_TRUE(cluster_.Deliver(cluster_.Connect(Transport::kRc, 1), 1, 1ms));
}

// The model fails each of these if an AH is destroyed under a request.
class LiveAddressTest : public testing::TestWithParam<std::tuple<Transport, Duration>> {
 protected:
  LiveAddressTest() {
    cluster_.fabric().SetPolicy({.ah_cache = {.ttl = std::get<Duration>(GetParam())}});
    flow_ = &cluster_.Connect(std::get<Transport>(GetParam()), 1);
    flow_->backlog = 500;
    EXPECT_TRUE(cluster_.RunUntil([&] { return flow_->received >= 100; }, 1s));
  }

  SteppedCluster cluster_{1};
  Flow* flow_;
};

TEST_P(LiveAddressTest, TrafficFollowsAnAnnouncedMacAtOnce) {
  cluster_.network.ChangeMac("soft1", /*announce=*/true);
  EXPECT_TRUE(cluster_.Deliver(*flow_, 100, 20ms));
  EXPECT_EQ(cluster_.Counter("ah_cache_invalidations_neighbour"), 1);
  cluster_.RunFor(1us);
  EXPECT_EQ(cluster_.census().ahs, 1);
}

TEST_P(LiveAddressTest, TrafficFindsAnUnannouncedMacAfterOneTimeout) {
  cluster_.network.ChangeMac("soft1", /*announce=*/false);
  EXPECT_TRUE(cluster_.Deliver(*flow_, 100, 1300ms));
  EXPECT_EQ(cluster_.Counter("ah_cache_invalidations_timeout"), 1);
  EXPECT_GT(cluster_.census().packets_to_wrong_mac, 0);
}

TEST_P(LiveAddressTest, WithNeitherNewsNorProbesItWouldNot) {
  cluster_.network.IgnoreProbes("soft0");
  cluster_.network.ChangeMac("soft1", /*announce=*/false);
  EXPECT_FALSE(cluster_.Deliver(*flow_, 100, 10s));
  EXPECT_TRUE(flow_->near.error);
}

TEST_P(LiveAddressTest, AFlushProbesAndLosesNothing) {
  EXPECT_EQ(cluster_.fabric().FlushAhs(), 1);
  EXPECT_TRUE(cluster_.Deliver(*flow_, 100, 20ms));
  EXPECT_EQ(cluster_.census().probes, 1);
  EXPECT_EQ(cluster_.census().ahs_created, 2);
}

TEST_P(LiveAddressTest, ALaneRenewsItsHandleOnlyIfTheTtlIsFinite) {
  cluster_.RunFor(25s);
  EXPECT_EQ(cluster_.census().ahs_created, std::get<Duration>(GetParam()) == 10s ? 3 : 1);
  EXPECT_TRUE(cluster_.Deliver(*flow_, 1, 1ms));
}

INSTANTIATE_TEST_SUITE_P(, LiveAddressTest,
                         testing::Combine(testing::Values(Transport::kUd, Transport::kDc),
                                          testing::Values<Duration>(0s, 10s, Duration::max())));

}  // namespace
}  // namespace wharf::test
