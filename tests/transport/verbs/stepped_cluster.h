#ifndef WHARF_TESTS_TRANSPORT_VERBS_STEPPED_CLUSTER_H_
#define WHARF_TESTS_TRANSPORT_VERBS_STEPPED_CLUSTER_H_

#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <string>

#include "tests/softnic/softnic.h"
#include "tests/transport/verbs/lane_pair.h"

namespace wharf::test {

// A lane from the hub to a peer, with numbered frames on it. A frame out of place fails the test.
struct Flow {
  Flow() {
    far.after_frame = [this] {
      uint64_t number = 0;
      std::memcpy(&number, far.frames.back().data(), sizeof number);
      EXPECT_EQ(number, received++);
      far.frames.clear();
      if (on_received) {
        on_received();
      }
    };
  }

  // Sends as much of the backlog as the lane takes.
  void Pump() {
    if (backlog == 0 || !near.lane || near.error) {
      return;
    }
    const Bytes payload(frame_bytes - sizeof sent);
    while (backlog > 0 && near.lane->SendFrame(std::as_bytes(std::span(&sent, 1)), payload)) {
      --backlog;
      ++sent;
    }
    near.lane->Flush();
  }
  bool done() const { return backlog == 0 && received == sent; }

  LaneEnd near;
  LaneEnd far;
  size_t frame_bytes = 64;
  uint64_t backlog = 0;
  uint64_t sent = 0;
  uint64_t received = 0;
  std::function<void()> on_received;
};

// Fabrics on the software NIC, on one loop and the model's clock. Node 0 is the hub.
class SteppedCluster {
 public:
  static constexpr uint64_t kEndless = uint64_t{1} << 60;

  explicit SteppedCluster(size_t peers, softnic::Kind kind = softnic::Kind::kMlx5,
                          softnic::NetworkOptions options = {})
      : network(std::move(options)) {
    for (size_t node = 0; node <= peers; ++node) {
      const std::string address = "192.0.2." + std::to_string(node + 1);
      fabrics_.push_back(
          verbs::Fabric::Open({network.AddNic({.kind = kind, .addresses = {address}})}).value());
    }
  }

  static std::string Nic(size_t node) { return "soft" + std::to_string(node); }
  verbs::Fabric& fabric(size_t node = 0) { return *fabrics_[node]; }
  softnic::Census census() const { return network.census(Nic(0)); }
  uint64_t Counter(const std::string& name) { return fabric().ReadCounters().at(name); }

  Flow& Connect(Transport transport, size_t peer, const verbs::TrafficMarks& marks = {"default"},
                const verbs::RcClaim& claim = {}) {
    Flow& flow = flows.emplace_back();
    ConnectLanes(transport, fabric(), flow.near, fabric(peer), flow.far, marks, claim);
    flow.near.Start(loop_);
    flow.far.Start(loop_);
    return flow;
  }

  // Does all that is due, and moves the clock to what is next, but not past `end`.
  void Step(TimePoint end) {
    do {
      for (Flow& flow : flows) {
        flow.Pump();
      }
    } while (loop_.Poll() || loop_.Dispatch());
    TimePoint next = std::min(end, network.next_event());
    for (const auto& each : fabrics_) {
      next = std::min(next, each->device(0).dispatcher().next_deadline());
    }
    // No engine looks more often than this.
    network.Advance(std::max(next - network.now(), Duration(500)));
  }

  [[nodiscard]] bool RunUntil(const std::function<bool()>& done, Duration limit) {
    for (const TimePoint end = network.now() + limit; !done(); Step(end)) {
      if (network.now() >= end) {
        return false;
      }
    }
    return true;
  }
  void RunFor(Duration duration) {
    std::ignore = RunUntil([] { return false; }, duration);
  }
  [[nodiscard]] bool Deliver(Flow& flow, uint64_t frames, Duration limit) {
    flow.backlog += frames;
    return RunUntil([&] { return flow.done(); }, limit);
  }

  softnic::Network network;

 private:
  std::deque<std::unique_ptr<verbs::Fabric>> fabrics_;
  EventLoop loop_;

 public:
  std::list<Flow> flows;  // Destroyed first.
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_TRANSPORT_VERBS_STEPPED_CLUSTER_H_
