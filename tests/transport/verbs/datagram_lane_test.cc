#include <gmock/gmock.h>

#include "tests/transport/verbs/stepped_cluster.h"
#include "transport/verbs/send_window.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;

template <softnic::Kind Nic>
struct OwnNetwork {
  OwnNetwork() { network.AddNic({.kind = Nic, .addresses = {"192.0.2.1"}}); }
  softnic::Network network{{.real_time = true}};
};
struct SrdBed : OwnNetwork<softnic::Kind::kEfa>, RdmaBed<Transport::kSrd> {};
struct DcBed : OwnNetwork<softnic::Kind::kMlx5>, RdmaBed<Transport::kDc> {};

INSTANTIATE_TEST_SUITE_P(Srd, LaneContract, testing::Values(&MakeBed<SrdBed>));
INSTANTIATE_TEST_SUITE_P(Dc, LaneContract, testing::Values(&MakeBed<DcBed>));

TEST(UdLaneTest, FramesAndChunksSurviveLossDuplicationAndReordering) {
  const Bytes source = RandomBytes(300'000, 0);
  for (uint64_t seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE(seed);
    SteppedCluster cluster(1, softnic::Kind::kRoce, {.seed = seed});
    cluster.network.SetFaults(
        {.loss = seed % 3 == 0 ? 0.25 : 0.05, .duplication = 0.05, .reordering = 0.1});
    Flow& flow = cluster.Connect(Transport::kUd, 1);
    flow.frame_bytes = seed % 2 == 0 ? 8000 : 16;
    Bytes destination(source.size());
    flow.far.destinations[7] = destination;
    ASSERT_TRUE(flow.near.lane->SendChunk(7, source));
    ASSERT_TRUE(cluster.Deliver(flow, 300, 60s));
    EXPECT_THAT(flow.far.chunks, testing::ElementsAre(7));
    EXPECT_TRUE(destination == source);
    EXPECT_GT(cluster.Counter("datagrams_repeated"), 0);
  }
}

TEST(UdLaneTest, ACleanNetworkRunsNearItsRateAndRepeatsNothing) {
  SteppedCluster cluster(1);
  Flow& flow = cluster.Connect(Transport::kUd, 1, {"gold", 37});
  flow.frame_bytes = 8000;
  // The wire alone takes 0.66 ms.
  EXPECT_TRUE(cluster.Deliver(flow, 1000, 800us));
  cluster.RunFor(10s);
  EXPECT_FALSE(flow.near.error);
  EXPECT_EQ(cluster.Counter("datagrams_repeated"), 0);
  EXPECT_EQ(cluster.census().dscps_sent, uint64_t{1} << 37);
}

TEST(UdLaneTest, AFailedQpFailsItsLanesAndTheNextGetsANewOne) {
  SteppedCluster cluster(2);
  const Flow& first = cluster.Connect(Transport::kUd, 1);
  const Flow& second = cluster.Connect(Transport::kUd, 2);
  EXPECT_EQ(cluster.census().datagram_qps, 1);
  cluster.network.FailQp("soft0",
                         static_cast<verbs::RdmaLane&>(*first.near.lane).local().qp_number);
  cluster.RunFor(1ms);
  EXPECT_TRUE(first.near.error && second.near.error);
  EXPECT_TRUE(cluster.Deliver(cluster.Connect(Transport::kUd, 1), 10, 1ms));
  cluster.flows.clear();
  cluster.RunFor(1us);
  EXPECT_EQ(cluster.census().datagram_qps, 0);
}

TEST(DatagramLaneTest, DeadPeersFailAloneAndDelayNoOther) {
  for (const Transport transport : {Transport::kUd, Transport::kSrd}) {
    SteppedCluster cluster(
        9, transport == Transport::kUd ? softnic::Kind::kRoce : softnic::Kind::kEfa);
    for (size_t peer = 1; peer <= 8; ++peer) {
      cluster.Connect(transport, peer).backlog = 100;
      cluster.network.SetPlugged(SteppedCluster::Nic(peer), false);
    }
    Flow& healthy = cluster.Connect(transport, 9);
    EXPECT_TRUE(cluster.Deliver(healthy, 200, 10ms));
    cluster.RunFor(4s);
    EXPECT_EQ(
        std::ranges::count_if(cluster.flows, [](const Flow& flow) { return !flow.near.error; }), 1);
    EXPECT_TRUE(cluster.Deliver(healthy, 200, 10ms));
  }
}

TEST(SrdLaneTest, TheNicRepeatsWhatIsLostAndTheHandleNeverExpires) {
  SteppedCluster cluster(1, softnic::Kind::kEfa);
  cluster.fabric().SetPolicy({.ah_cache = {.ttl = 1ms}});
  cluster.network.SetFaults({.loss = 0.02});
  EXPECT_TRUE(cluster.Deliver(cluster.Connect(Transport::kSrd, 1), 1000, 60s));
  EXPECT_EQ(cluster.Counter("datagrams_repeated"), 0);
  EXPECT_EQ(cluster.census().ahs_created, 1);
  EXPECT_EQ(cluster.fabric().ListAhs().at(0).state, "pinned");
}

TEST(SendWindowTest, OpensWithEachAcknowledgementAndHalvesOnceForABurstOfLoss) {
  verbs::SendWindow window(/*reliable=*/false);
  const auto fill = [&] {
    while (const std::optional<uint64_t> next = window.Next(1000)) {
      window.OnSent(*next, {});
    }
    return window.in_flight();
  };
  EXPECT_EQ(fill(), 8);
  ASSERT_TRUE(window.OnAcknowledged(8, 0, {}));
  EXPECT_EQ(fill(), 16);
  ASSERT_TRUE(window.OnAcknowledged(8, 0xfff0, {}));
  EXPECT_EQ(window.Next(1000), 8);
  EXPECT_EQ(fill(), (16 + 12) / 2);
  window.OnDeadline();
  EXPECT_EQ(fill(), 2);
  EXPECT_FALSE(window.OnAcknowledged(window.end() + 1, 0, {}));
}

}  // namespace
}  // namespace wharf::test
