// Compares the DCI policies on the model, and prints the table in docs/transports.md.
#include <iostream>
#include <numeric>
#include <random>

#include "absl/strings/str_format.h"
#include "tests/transport/verbs/stepped_cluster.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t kSimulatedPeers = 48;
constexpr Duration kSimulatedTime = 1ms;

enum class Load { kUniform, kIncast, kOneHeavy, kEightHeavy };

struct Waits {
  double median_us;
  double p99_us;
  double fairness;  // Jain's index of the peers' mean waits.
};

// A wait runs from when the hub wants a frame sent or a chunk read until that has arrived.
class DciSimulation {
 public:
  DciSimulation() {
    for (size_t peer = 0; peer < kSimulatedPeers; ++peer) {
      Peer& each = peers_[peer];
      each.flow = &cluster_.Connect(Transport::kDc, peer + 1);
      each.flow->on_received = [this, &each] { Finish(each); };
      each.source = cluster_.fabric(peer + 1).Register(chunk_).value();
    }
  }

  Waits Run(const verbs::DciPolicy& policy, Load load) {
    cluster_.fabric().SetPolicy({.dci = policy});
    random_.seed(1);
    Offer(load, kSimulatedTime / 4);  // Makes the DCIs.
    for (Peer& peer : peers_) {
      peer.waits.clear();
    }
    Offer(load, kSimulatedTime);
    return Summarise();
  }

 private:
  struct Peer {
    Flow* flow = nullptr;
    std::unique_ptr<Registration> source;
    size_t reads_wanted = 0;
    std::deque<TimePoint> wanted_at;
    std::vector<double> waits;
  };

  void Finish(Peer& peer) const {
    if (!peer.wanted_at.empty()) {
      peer.waits.push_back(
          static_cast<double>((cluster_.network.now() - peer.wanted_at[0]).count()) / 1000);
      peer.wanted_at.pop_front();
    }
  }

  void Offer(Load load, Duration duration) {
    const size_t first_light = load == Load::kEightHeavy ? 8 : 1;
    const std::span<Peer> heavy =
        std::span(peers_).first(load >= Load::kOneHeavy ? first_light : 0);
    for (Peer& peer : peers_) {
      peer.flow->frame_bytes = load == Load::kUniform ? 4096 : 256;
    }
    for (const Peer& peer : heavy) {
      peer.flow->frame_bytes = 8000;
      peer.flow->backlog = SteppedCluster::kEndless;
    }
    for (Duration time{}; time < duration; time += 500ns) {
      if (load == Load::kIncast && time % 250us == Duration::zero()) {
        for (Peer& peer : peers_) {
          ++peer.reads_wanted;
          peer.wanted_at.push_back(cluster_.network.now());
        }
      } else if (load != Load::kIncast && random_() % 4 < (load == Load::kUniform ? 3U : 1U)) {
        Peer& peer = peers_[first_light + random_() % (kSimulatedPeers - first_light)];
        ++peer.flow->backlog;
        peer.wanted_at.push_back(cluster_.network.now());
      }
      Tick();
    }
    for (const Peer& peer : heavy) {
      peer.flow->backlog = 0;
    }
    const auto settled = [](const Peer& peer) {
      return peer.wanted_at.empty() && peer.flow->done();
    };
    for (int ticks = 0; !std::ranges::all_of(peers_, settled); ++ticks) {
      ASSERT_LT(ticks, 100'000);
      Tick();
    }
  }

  void Tick() {
    for (Peer& peer : peers_) {
      LaneEnd& near = peer.flow->near;
      for (; !near.chunks.empty(); near.chunks.pop_back()) {
        Finish(peer);
      }
      if (peer.reads_wanted > 0) {
        const bool queued = near.lane->ReadChunk(0, sink_, sink_keys_->keys(0).local,
                                                 reinterpret_cast<uintptr_t>(chunk_.data()),
                                                 peer.source->keys(0).remote);
        peer.reads_wanted -= queued ? 1 : 0;
        near.lane->Flush();
      }
    }
    cluster_.Step(cluster_.network.now());
  }

  Waits Summarise() const {
    std::vector<double> all;
    double sum = 0;
    double squares = 0;
    double count = 0;
    for (const Peer& peer : peers_) {
      if (!peer.waits.empty()) {
        const double mean = std::reduce(peer.waits.begin(), peer.waits.end()) /
                            static_cast<double>(peer.waits.size());
        sum += mean;
        squares += mean * mean;
        ++count;
        all.insert(all.end(), peer.waits.begin(), peer.waits.end());
      }
    }
    std::ranges::sort(all);
    return {all.at(all.size() / 2), all.at(all.size() * 99 / 100), sum * sum / (count * squares)};
  }

  SteppedCluster cluster_{kSimulatedPeers, softnic::Kind::kMlx5, {.latency = 5us}};
  std::mt19937 random_;
  Bytes chunk_ = Bytes(32 << 10);
  Bytes sink_ = Bytes(chunk_.size());
  std::unique_ptr<Registration> sink_keys_ = cluster_.fabric().Register(sink_).value();
  std::array<Peer, kSimulatedPeers> peers_;
};

TEST(DciSimulationTest, NoPolicyThatLendsWholeDcisHasAShorterTailThanTheDefault) {
  DciSimulation simulation;
  std::map<verbs::DciSharing, double> tails;
  for (size_t index = 0; index < verbs::kDciSharingNames.size(); ++index) {
    const verbs::DciPolicy policy{.sharing = static_cast<verbs::DciSharing>(index)};
    std::cout << "| `" << verbs::kDciSharingNames[index] << "` |";
    for (const Load load : {Load::kUniform, Load::kIncast, Load::kOneHeavy, Load::kEightHeavy}) {
      const Waits waits = simulation.Run(policy, load);
      tails[policy.sharing] += waits.p99_us;
      std::cout << absl::StrFormat(" %.1f / %.1f / %.2f |", waits.median_us, waits.p99_us,
                                   waits.fairness);
    }
    std::cout << "\n";
  }
  EXPECT_LE(tails[verbs::DciPolicy().sharing],
            std::min(tails[verbs::DciSharing::kDcs], tails[verbs::DciSharing::kDcsQuota]));
}

}  // namespace
}  // namespace wharf::test
