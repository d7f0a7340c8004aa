#include "tests/transport/verbs/stepped_cluster.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;

// The hub has room for two RC QPs. The test redials as a link does.
class RcBudgetTest : public testing::Test {
 protected:
  RcBudgetTest() {
    cluster_.fabric().SetPolicy({.rc_max_qps = 2});
    for (size_t peer = 1; peer <= links_.size(); ++peer) {
      Dial(peer);
    }
  }

  void Dial(size_t peer) {
    verbs::RcBudget& budget = cluster_.fabric().rc_budget();
    const std::string link = std::to_string(peer);
    const auto seat = budget.Take(link, cluster_.network.now());
    const bool rc = seat && !peer_is_full_;
    const Flow* old = std::exchange(
        links_[peer - 1], &cluster_.Connect(rc ? Transport::kRc : Transport::kUd, peer, {"default"},
                                            {&budget, link, rc ? seat : nullptr}));
    cluster_.flows.remove_if([&](const Flow& flow) { return &flow == old; });
    ++dials_;
  }

  // A busy link sends 500 frames a second, and the others only keepalives.
  void Run(int seconds, const std::vector<size_t>& busy) {
    for (int tenth = 0; tenth < 10 * seconds; ++tenth) {
      for (size_t peer = 1; peer <= links_.size(); ++peer) {
        if (links_[peer - 1]->near.outdated) {
          Dial(peer);
        }
        links_[peer - 1]->backlog += std::ranges::count(busy, peer) > 0 ? 50 : tenth % 5 == 0;
      }
      cluster_.RunFor(100ms);
    }
  }

  std::string Transports() const {
    std::string names;
    for (const Flow* flow : links_) {
      names += flow->near.lane->Describe().transport + " ";
    }
    return names;
  }

  SteppedCluster cluster_{3};
  std::array<Flow*, 3> links_{};
  bool peer_is_full_ = false;
  int dials_ = 0;
};

TEST_F(RcBudgetTest, ABusyLinkDisplacesOneThatHasLongBeenIdle) {
  Run(8, {1, 3});
  EXPECT_EQ(Transports(), "rc rc ud ");
  Run(8, {1, 3});
  EXPECT_EQ(Transports(), "rc ud rc ");
  EXPECT_EQ(cluster_.census().most_rc_qps, 2);
  EXPECT_EQ(cluster_.Counter("rc_displacements"), 1);
}

TEST_F(RcBudgetTest, LinksThatTakeTurnsDoNotThrash) {
  for (size_t turn = 0; turn < 12; ++turn) {
    Run(3, {1 + turn % 3});
  }
  EXPECT_EQ(dials_, 3);
}

TEST_F(RcBudgetTest, ALinkWhosePeerHasNoRoomAsksEverMoreRarely) {
  cluster_.fabric().SetPolicy({.rc_max_qps = 3});
  peer_is_full_ = true;
  Run(25, {3});
  EXPECT_EQ(dials_, 3 + 4);
}

TEST_F(RcBudgetTest, ALowerLimitMovesTheLeastActiveLinks) {
  Run(2, {2});
  cluster_.fabric().SetPolicy({.rc_max_qps = 1});
  Run(1, {2});
  EXPECT_EQ(Transports(), "ud rc ud ");
}

}  // namespace
}  // namespace wharf::test
