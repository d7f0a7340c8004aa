#include <gmock/gmock.h>

#include "tests/transport/verbs/stepped_cluster.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;
using verbs::DciSharing;

constexpr std::array kSharings{DciSharing::kDcs, DciSharing::kDcsQuota, DciSharing::kDcsHybrid,
                               DciSharing::kRand, DciSharing::kHwDcs};

// A hub with a DC lane to each peer.
struct DcCluster : SteppedCluster {
  DcCluster(size_t peers, verbs::DciPolicy policy, softnic::Kind kind = softnic::Kind::kMlx5)
      : SteppedCluster(peers, kind) {
    fabric().SetPolicy({.dci = policy});
    for (size_t peer = 1; peer <= peers; ++peer) {
      to.push_back(&Connect(Transport::kDc, peer));
    }
  }

  bool DeliverToAll(uint64_t frames, Duration limit) {
    for (Flow* flow : to) {
      flow->backlog += frames;
    }
    return RunUntil([&] { return std::ranges::all_of(to, &Flow::done); }, limit);
  }

  // Keeps a few frames in flight for ever: never many, and never none.
  void Trickle(Flow& flow) {
    flow.on_received = [&flow] { ++flow.backlog; };
    flow.backlog = 4;
    RunFor(50us);
  }

  std::vector<Flow*> to;
};

class DciPolicyTest : public testing::TestWithParam<DciSharing> {};

TEST_P(DciPolicyTest, ManyPeersKeepTheirOrderOnFewDcisThatAreMadeOnDemand) {
  DcCluster cluster(20, {GetParam(), 3, 8});
  EXPECT_EQ(cluster.census().dcis, 0);
  cluster.to[0]->frame_bytes = 8000;
  EXPECT_TRUE(cluster.DeliverToAll(100, 10ms));
  const size_t expected = GetParam() == DciSharing::kHwDcs ? 1 : 3;
  EXPECT_EQ(cluster.census().most_dcis, expected + (GetParam() == DciSharing::kDcsHybrid ? 1 : 0));
  EXPECT_EQ(cluster.census().dcts, 1);
  EXPECT_EQ(cluster.Counter("dcis_taken_back"), 0);
  cluster.flows.clear();
  cluster.RunFor(1us);
  EXPECT_EQ(cluster.Counter("qps_live"), 0);
}

TEST_P(DciPolicyTest, OnlyPlainDcsLetsAPeerThatNeverDrainsStarveAnother) {
  DcCluster cluster(2, {GetParam(), 1, 32});
  cluster.Trickle(*cluster.to[0]);
  EXPECT_EQ(cluster.Deliver(*cluster.to[1], 1, 100us), GetParam() != DciSharing::kDcs);
}

TEST_P(DciPolicyTest, ADeadPeerAtAnyPlaceInTheQueueFailsAlone) {
  for (size_t dead = 0; dead < 3; ++dead) {
    DcCluster cluster(3, {GetParam(), 1, 32});
    ASSERT_TRUE(cluster.DeliverToAll(1, 1ms));
    cluster.network.SetPlugged(SteppedCluster::Nic(dead + 1), false);
    EXPECT_FALSE(cluster.DeliverToAll(5, 100ms));
    for (size_t peer = 0; peer < 3; ++peer) {
      EXPECT_EQ(cluster.to[peer]->done(), peer != dead);
    }
    cluster.RunFor(4s);
    for (size_t peer = 0; peer < 3; ++peer) {
      EXPECT_EQ(cluster.to[peer]->near.error.has_value(), peer == dead);
    }
  }
}

TEST_P(DciPolicyTest, ADeadRackLeavesHalfOfThePoolToPeersThatAreHeard) {
  DcCluster cluster(25, {GetParam(), 4, 32});
  ASSERT_TRUE(cluster.DeliverToAll(1, 1ms));
  Flow& healthy = *cluster.to.back();
  for (size_t peer = 1; peer <= 24; ++peer) {
    cluster.network.SetPlugged(SteppedCluster::Nic(peer), false);
    cluster.to[peer - 1]->backlog = 10;
  }
  cluster.RunFor(70ms);
  healthy.far.Send(RandomBytes(8, 0));
  cluster.RunFor(1ms);
  for (int round = 0; round < 100; ++round) {
    ASSERT_TRUE(cluster.Deliver(healthy, 3, 1ms)) << "round " << round;
    cluster.RunFor(40ms);
  }
  EXPECT_EQ(std::ranges::count_if(cluster.to, [](Flow* flow) { return !flow->near.error; }), 1);
  EXPECT_FALSE(healthy.near.error);
}

TEST_P(DciPolicyTest, APeerThatPausesLosesAndRepeatsNothing) {
  DcCluster cluster(4, {GetParam(), 1, 32});
  // Lost acknowledgements make a lane send again what has arrived.
  cluster.network.SetFaults({.loss = 0.02});
  EXPECT_TRUE(cluster.DeliverToAll(200, 60s));
  EXPECT_GT(cluster.Counter("dcis_taken_back"), 0);
}

INSTANTIATE_TEST_SUITE_P(, DciPolicyTest, testing::ValuesIn(kSharings), [](const auto& info) {
  return verbs::kDciSharingNames[static_cast<size_t>(info.param)];
});

TEST(DciPoolTest, SilentPeersLoseThePoolEvenIfNobodyWaits) {
  DcCluster cluster(4, {DciSharing::kDcs, 4, 32});
  ASSERT_TRUE(cluster.DeliverToAll(50, 1ms));
  cluster.network.SetPlugged("soft0", false);
  EXPECT_FALSE(cluster.DeliverToAll(1, 70ms));
  EXPECT_GE(cluster.Counter("dcis_taken_back"), 2);
}

TEST(DciPoolTest, ARackThatDiesAfterAnotherPeerIsCappedToo) {
  DcCluster cluster(26, {DciSharing::kDcsQuota, 4, 32});
  ASSERT_TRUE(cluster.DeliverToAll(10, 1ms));
  cluster.network.SetPlugged("soft26", false);
  EXPECT_FALSE(cluster.DeliverToAll(10, 10ms));
  for (int round = 0; round < 10; ++round) {
    cluster.DeliverToAll(10, 20ms);
  }
  Flow& healthy = *cluster.to[0];
  for (size_t peer = 2; peer <= 25; ++peer) {
    cluster.network.SetPlugged(SteppedCluster::Nic(peer), false);
    cluster.to[peer - 1]->backlog = 10;
  }
  cluster.RunFor(70ms);
  healthy.far.Send(RandomBytes(8, 0));
  cluster.RunFor(1ms);
  EXPECT_TRUE(cluster.Deliver(healthy, 3, 1ms));
}

TEST(DciPoolTest, WaitersAreServedInOrder) {
  DcCluster cluster(6, {DciSharing::kDcs, 1, 32});
  std::vector<size_t> order;
  for (const size_t peer : {3U, 0U, 5U, 1U}) {
    cluster.to[peer]->on_received = [&order, peer] { order.push_back(peer); };
    cluster.to[peer]->backlog = 1;
    cluster.to[peer]->Pump();
  }
  cluster.RunFor(1ms);
  EXPECT_THAT(order, testing::ElementsAre(3, 0, 5, 1));
}

TEST(DciPoolTest, HybridDoesNotWaitUnlessTheNicLacksStreams) {
  for (const softnic::Kind kind : {softnic::Kind::kMlx5, softnic::Kind::kMlx5WithoutStreams}) {
    DcCluster cluster(2, {DciSharing::kDcsHybrid, 1, 200}, kind);
    cluster.Trickle(*cluster.to[0]);
    EXPECT_EQ(cluster.Deliver(*cluster.to[1], 1, 10us), kind == softnic::Kind::kMlx5);
    EXPECT_TRUE(cluster.Deliver(*cluster.to[1], 1, 1ms));
  }
}

TEST(DciPoolTest, PolicyAndSizeChangeUnderTraffic) {
  DcCluster cluster(12, {});
  cluster.to[0]->backlog = SteppedCluster::kEndless;
  const Flow& endless = *cluster.to[0];
  cluster.to.erase(cluster.to.begin());
  for (const DciSharing first : kSharings) {
    for (const DciSharing second : kSharings) {
      cluster.fabric().SetPolicy({.dci = {first, 6, 4}});
      cluster.DeliverToAll(10, 3us);
      cluster.fabric().SetPolicy({.dci = {second, 2, 16}});
      ASSERT_TRUE(cluster.DeliverToAll(1, 5ms));
    }
  }
  cluster.fabric().SetPolicy({.dci = {DciSharing::kDcsQuota, 1, 16}});
  const uint64_t before = endless.received;
  cluster.RunFor(50us);
  EXPECT_GT(endless.received, before);
  EXPECT_EQ(cluster.census().dcis, 1);
}

TEST(DciPoolTest, APoolThatCannotGrowServesWithWhatItHas) {
  DcCluster cluster(5, {DciSharing::kDcsHybrid, 4, 32});
  ASSERT_TRUE(cluster.Deliver(*cluster.to[0], 1, 1ms));
  cluster.network.FailVerb("soft0", "ibv_create_qp", ENOMEM, 1000);
  EXPECT_TRUE(cluster.DeliverToAll(50, 10ms));
  EXPECT_EQ(cluster.census().dcis, 1);
}

TEST(DciPoolTest, EachClassHasItsOwnDctAndMarksItsAnswers) {
  SteppedCluster cluster(1);
  Flow& flow = cluster.Connect(Transport::kDc, 1, {"gold", 37});
  EXPECT_TRUE(cluster.Deliver(flow, 1, 1ms));
  EXPECT_EQ(cluster.network.census("soft1").dscps_sent, uint64_t{1} << 37);
  cluster.Connect(Transport::kDc, 1, {"bulk", 37});
  EXPECT_EQ(cluster.census().dcts, 2);
}

class DcReadTest : public testing::Test {
 protected:
  void Read() {
    ASSERT_TRUE(flow_.near.lane->ReadChunk(0, into_, sink_->keys(0).local,
                                           reinterpret_cast<uintptr_t>(from_.data()),
                                           source_->keys(0).remote));
    flow_.near.lane->Flush();
  }

  // A first read, so that the next is posted at once.
  void SetUp() override {
    Read();
    cluster_.RunFor(1ms);
    ASSERT_TRUE(into_ == from_);
    std::ranges::fill(into_, std::byte{0});
    flow_.near.chunks.clear();
  }

  DcCluster cluster_{1, {}};
  Flow& flow_ = *cluster_.to[0];
  Bytes from_ = RandomBytes(200'000, 0);
  Bytes into_ = Bytes(from_.size());
  std::unique_ptr<Registration> source_ = cluster_.fabric(1).Register(from_).value();
  std::unique_ptr<Registration> sink_ = cluster_.fabric().Register(into_).value();
};

TEST_F(DcReadTest, NothingIsReadFromALaneThatEndedLongAgo) {
  cluster_.Connect(Transport::kDc, 1);  // Keeps the DCT.
  flow_.far.Destroy();
  cluster_.RunFor(100ms);
  Read();
  cluster_.RunFor(1ms);
  EXPECT_TRUE(flow_.near.error);
  EXPECT_TRUE(into_ == Bytes(from_.size()));
}

TEST_F(DcReadTest, AReadThatIsPostedAgainLooksAtThePulseFirst) {
  cluster_.Connect(Transport::kDc, 1);
  cluster_.network.SetPlugged("soft1", false);
  Read();
  cluster_.RunFor(100ms);
  flow_.far.Destroy();
  cluster_.network.SetPlugged("soft1", true);
  cluster_.fabric().FlushAhs();
  cluster_.RunFor(10ms);
  EXPECT_TRUE(flow_.near.error);
  EXPECT_TRUE(into_ == Bytes(from_.size()));
}

TEST_F(DcReadTest, AChunkDoesNotFinishIfItsSourceEndsDuringTheRead) {
  Read();
  flow_.far.lane->Stop();
  cluster_.RunFor(1ms);
  EXPECT_TRUE(flow_.near.error);
  EXPECT_TRUE(flow_.near.chunks.empty());
}

TEST_F(DcReadTest, NoReadLandsOnceItsLaneIsDestroyed) {
  cluster_.Connect(Transport::kDc, 1);
  Read();
  flow_.near.Destroy();
  sink_.reset();
  cluster_.RunFor(1ms);
  EXPECT_TRUE(into_ == Bytes(from_.size()));
}

}  // namespace
}  // namespace wharf::test
