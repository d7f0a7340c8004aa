// The scheduler over real links, whose lanes share one simulated FIFO of 1 Gbit/s.
#include "daemon/engine/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "proto/peer_records.h"

namespace wharf::daemon::scheduling {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

constexpr Duration kPerByte{8};
constexpr double kWireBytesPerSecond = 125e6;
constexpr Duration kPropagation = 15us;

struct Network {
  void Carry(bool forward, size_t bytes, std::function<void()> deliver) {
    TimePoint sent = reactor.now();
    if (forward) {
      sent = free_at = std::max(free_at, sent) + kPerByte * static_cast<int64_t>(bytes);
      longest_queue = std::max(longest_queue, free_at - reactor.now());
    }
    arrivals.emplace(sent + kPropagation, std::move(deliver));
  }

  Reactor& reactor;
  TimePoint free_at{};
  Duration longest_queue{};
  std::multimap<TimePoint, std::function<void()>> arrivals{};
};

class SimulatedLane final : public Lane {
 public:
  SimulatedLane(Network& network, bool forward) : network_(network), forward_(forward) {}

  LaneDescription Describe() const override { return {"tcp", "", "", ""}; }
  LaneTraits traits() const override { return {.max_frame_bytes = kMaxFrameBytes}; }
  absl::Status Start(EventLoop& /*loop*/, LaneReceiver& receiver) override {
    receiver_ = &receiver;
    return absl::OkStatus();
  }
  void Stop() override {}
  bool SendFrame(Bytes header, Bytes payload) override {
    std::vector<std::byte> frame(header.begin(), header.end());
    frame.insert(frame.end(), payload.begin(), payload.end());
    return Carry(frame.size(), [this, frame] { other->receiver_->OnFrame(frame); });
  }
  bool SendChunk(uint64_t ordinal, Bytes data) override {
    return Carry(data.size(), [this, ordinal] { other->receiver_->OnChunkFinished(ordinal); });
  }
  bool ReadChunk(uint64_t, std::span<std::byte>, uint32_t, uint64_t, uint32_t) override {
    return false;
  }
  void Flush() override {}

  SimulatedLane* other = nullptr;
  bool loses_all = false;

 private:
  bool Carry(size_t bytes, std::function<void()> deliver) {
    if (!loses_all) {
      network_.Carry(forward_, bytes, std::move(deliver));
    }
    return true;
  }

  Network& network_;
  bool forward_;
  LaneReceiver* receiver_ = nullptr;
};

enum class Load : uint8_t { kChunks, kRecords, kPings, kRequests };

struct Sender {
  std::string traffic_class;
  Load load = Load::kChunks;
  std::string tenant = "a";
  uint64_t client = 1;
  uint64_t node = 1;

  std::shared_ptr<Channel> channel{};
  uint64_t sent = 0;
  uint64_t arrived = 0;
};

class SchedulerTest : public testing::Test, private LinkHost, private WorkerHost {
 protected:
  SchedulerTest() {
    Define({{"low", {.priority = 1}}, {"high", {.priority = 6}}, {"other", {.priority = 1}}});
  }
  ~SchedulerTest() override {
    for (const Sender& sender : senders_) {
      sender.channel->flow.outbox->Leave(sender.channel->flow, sender.channel->worker->client());
    }
    for (const std::shared_ptr<Link>& link : links_) {
      scheduler_.Remove(*link);
      link->Fail(WHARF_ERR_DAEMON_LOST, "");
    }
    reactor_.Quiesce();
  }

  void Define(const std::map<std::string, TrafficClass>& classes) {
    auto policy = std::make_shared<Policy>(reactor_.policy());
    for (const auto& [name, settings] : classes) {
      policy->classes[name] = settings;
    }
    reactor_.set_policy(policy);
    scheduler_.OnPolicyChanged();
  }

  Sender& Add(const Sender& description) {
    Sender& sender = senders_.emplace_back(description);
    const auto client = std::make_shared<Client>();
    client->id = sender.client;
    client->identity.tenant = sender.tenant;
    WorkerHost& host = *this;
    const auto worker = std::make_shared<Worker>(
        reactor_, host, 1, client, Mapping::WipedOnFork(sizeof(WorkerSegment)), Doorbell());
    const auto id = static_cast<ChannelId>(senders_.size());
    sender.channel = std::make_shared<Channel>(id, worker, &LinkOf(sender), 1);
    sender.channel->peer_id = id;
    scheduler_.Join(*sender.channel);
    return sender;
  }

  // Lets things settle, and then counts afresh.
  void Measure() {
    Run(100ms);
    network_.longest_queue = {};
    std::vector<uint64_t> before;
    before.reserve(senders_.size());
    for (const Sender& sender : senders_) {
      before.push_back(sender.arrived);
    }
    constexpr std::chrono::duration<double> kSpan = 400ms;
    Run(std::chrono::duration_cast<Duration>(kSpan));
    for (size_t i = 0; i < senders_.size(); ++i) {
      shares_[&senders_[i]] = static_cast<double>(senders_[i].arrived - before[i]) / kSpan.count() /
                              kWireBytesPerSecond;
    }
  }
  // Of the wire.
  double ShareOf(const Sender& sender) const { return shares_.at(&sender); }
  SimulatedLane& LaneOf(const Sender& sender) {
    return *lanes_.at({sender.node, sender.traffic_class}).second;
  }

  Reactor reactor_{std::make_shared<Policy>()};
  Network network_{reactor_};

 private:
  Link& LinkOf(const Sender& sender) {
    auto& [near, lane] = lanes_[{sender.node, sender.traffic_class}];
    if (near == nullptr) {
      std::array ends = {std::make_unique<SimulatedLane>(network_, true),
                         std::make_unique<SimulatedLane>(network_, false)};
      lane = ends[1]->other = ends[0].get();
      ends[0]->other = ends[1].get();
      LinkHost& host = *this;
      for (std::unique_ptr<SimulatedLane>& end : ends) {
        links_.push_back(std::make_shared<Link>(reactor_, host, PeerIdentity{sender.node, "", ""},
                                                sender.traffic_class, false));
        links_.back()->Attach({{}, sender.traffic_class, 1, 1, 0, std::move(end)});
      }
      near = links_[links_.size() - 2].get();
    }
    return *near;
  }

  void Run(Duration time) {
    for (const TimePoint end = reactor_.now() + time; reactor_.now() < end;) {
      for (Sender& sender : senders_) {
        Feed(sender);
      }
      reactor_.Flush();
      auto& arrivals = network_.arrivals;
      const TimePoint next = arrivals.empty() ? end : std::min(end, arrivals.begin()->first);
      reactor_.set_now(std::max(reactor_.now(), std::min(next, reactor_.next_tick())));
      while (!arrivals.empty() && arrivals.begin()->first <= reactor_.now()) {
        arrivals.extract(arrivals.begin()).mapped()();
      }
      reactor_.Flush();
      if (reactor_.TakeTick()) {
        scheduler_.Tick();
      }
    }
  }

  void Feed(Sender& sender) {
    Flow& flow = sender.channel->flow;
    const std::span<std::byte> bytes = region_->backing.mapping.bytes();
    while (sender.load == Load::kChunks && flow.sources.size() < 2) {
      flow.outbox->Start(flow, std::make_shared<Source>(sender.channel, region_, bytes, 0));
    }
    // As much as credit would allow, or one ping or request at a time.
    const size_t size = sender.load == Load::kRecords ? 4096
                        : sender.load == Load::kPings ? 64
                                                      : 16000;
    const size_t credit = sender.load == Load::kRecords ? size_t{1} << 20 : 1;
    for (; sender.load != Load::kChunks && sender.sent - sender.arrived < credit;
         sender.sent += size) {
      flow.outbox->Send(
          flow, MakeRecord(sender.channel->id, wire::Chunk{0, sender.sent}, bytes.first(size)));
    }
  }

  void OnRecord(Link& link, const Record& record) override {
    if (record.type() == RecordType::kChunk) {
      const auto chunk = record.As<wire::Chunk>();
      Sender& sender = senders_[record.channel() - 1];
      EXPECT_EQ(chunk.offset, sender.arrived);
      sender.arrived += record.PayloadAfter(chunk).size();
    } else if (record.type() == RecordType::kOffer) {
      senders_[record.channel() - 1].arrived += record.As<wire::Offer>().length;
      link.bulk().Expect({record.As<wire::Offer>()});
    } else if (record.type() == RecordType::kLanded) {
      link.bulk().OnLanded(WHARF_OK);
    } else if (record.type() == RecordType::kAcknowledge) {
      link.AcknowledgeSoon();
    }
  }
  void Redial(Link& /*link*/) override {}
  void OnLinkFailed(Link&, wharf_status_t, const std::string&) override {}
  void OnRecord(Worker&, const Record&) override {}
  void OnDeliveredLate(RecordHeader) override {}
  void OnWorkerEnded(Worker&, wharf_status_t) override {}

  const std::shared_ptr<Region> region_{
      new Region{reactor_, 1, 1, {nullptr, Mapping::WipedOnFork(size_t{64} << 20), Fd(), nullptr}}};
  Scheduler scheduler_{reactor_};
  std::deque<Sender> senders_;
  std::vector<std::shared_ptr<Link>> links_;
  std::map<std::pair<uint64_t, std::string>, std::pair<Link*, SimulatedLane*>> lanes_;
  std::map<const Sender*, double> shares_;
};

TEST_F(SchedulerTest, ALoneSenderGetsTheWholeWindowAndNothingIsHeld) {
  const Sender& alone = Add({"low", Load::kRecords});
  Measure();
  const uint64_t held = reactor_.counters().records_held;
  Measure();
  EXPECT_GT(ShareOf(alone), 0.97);
  EXPECT_EQ(reactor_.counters().records_held, held);
}

TEST_F(SchedulerTest, BulkBuildsNoQueueWhileAHigherClassIsActiveToAnyPeer) {
  const Sender& bulk = Add({"low"});
  Measure();
  EXPECT_GT(network_.longest_queue, 20ms);
  Add({.traffic_class = "high", .load = Load::kPings, .node = 2});
  Measure();
  EXPECT_LT(network_.longest_queue, 250us);
  EXPECT_GT(ShareOf(bulk), 0.95);
}

TEST_F(SchedulerTest, ShortMessagesBuildNoQueueEither) {
  const Sender& flood = Add({"low", Load::kRecords});
  Add({"high", Load::kPings});
  Measure();
  EXPECT_LT(network_.longest_queue, 300us);
  EXPECT_GT(ShareOf(flood), 0.93);
}

TEST_F(SchedulerTest, APeerWithAHigherClassAtWorkCanAskForTheSame) {
  const Sender& bulk = Add({"low"});
  bulk.channel->flow.outbox->OnYield();
  Measure();
  EXPECT_LT(network_.longest_queue, 250us);
  EXPECT_GT(ShareOf(bulk), 0.95);
}

TEST_F(SchedulerTest, AHigherPriorityTakesNearlyAllButStarvesNobody) {
  const Sender& low = Add({"low"});
  const Sender& high = Add({"high"});
  Measure();
  EXPECT_GT(ShareOf(high), 0.93);
  EXPECT_GT(ShareOf(low), 0.01);

  Define({{"low", {.priority = 7}}});
  Measure();
  EXPECT_GT(ShareOf(low), 0.93);
}

TEST_F(SchedulerTest, WeightsHoldForChunksAndRecordsAlike) {
  const Sender& chunks = Add({"low"});
  const Sender& records = Add({"other", Load::kRecords});
  for (const uint32_t weight : {1U, 3U}) {
    Define({{"low", {.priority = 1, .weight = weight}},
            {"other", {.priority = 1, .weight = 4 - weight}}});
    Measure();
    EXPECT_NEAR(ShareOf(chunks), weight / 4.0, 0.012);
    EXPECT_NEAR(ShareOf(records), 1 - weight / 4.0, 0.015);
  }
}

TEST_F(SchedulerTest, MoreClientsOrChannelsWinNothing) {
  const Sender& modest_tenant = Add({.traffic_class = "low", .tenant = "a", .client = 1});
  const Sender& modest_client = Add({.traffic_class = "low", .tenant = "b", .client = 2});
  const Sender greedy{.traffic_class = "low", .load = Load::kRecords, .tenant = "b", .client = 3};
  const Sender& one_of_five = Add(greedy);
  for (int i = 0; i < 4; ++i) {
    Add(greedy);
  }
  Measure();
  EXPECT_NEAR(ShareOf(modest_tenant), 0.5, 0.02);
  EXPECT_NEAR(ShareOf(modest_client), 0.25, 0.02);
  EXPECT_NEAR(ShareOf(one_of_five), 0.05, 0.01);
}

TEST_F(SchedulerTest, ManyChannelsWithOneLongRecordEachWinNothing) {
  const Sender& modest = Add({.traffic_class = "low", .tenant = "a", .client = 1});
  for (int i = 0; i < 32; ++i) {
    Add({.traffic_class = "low", .load = Load::kRequests, .tenant = "b", .client = 2});
  }
  Measure();
  EXPECT_NEAR(ShareOf(modest), 0.5, 0.03);
}

TEST_F(SchedulerTest, ARateLimitIsSharedByAllPeersAndLeavesTheRestToOthers) {
  Define({{"high", {.priority = 6, .bytes_per_second = 25'000'000}}});
  const Sender& first = Add({"high"});
  const Sender& second = Add({.traffic_class = "high", .load = Load::kRecords, .node = 2});
  const Sender& rest = Add({"low"});
  Measure();
  EXPECT_NEAR(ShareOf(first) + ShareOf(second), 0.2, 0.004);
  EXPECT_NEAR(ShareOf(first), 0.1, 0.02);
  EXPECT_GT(ShareOf(rest), 0.7);

  Define({{"high", {.priority = 6}}});
  Measure();
  EXPECT_GT(ShareOf(first) + ShareOf(second), 0.9);
}

TEST_F(SchedulerTest, MorePeersWinNothingOfARateLimit) {
  Define({{"low", {.priority = 1, .bytes_per_second = 25'000'000}}});
  const Sender& modest_tenant = Add({.traffic_class = "low", .tenant = "a", .client = 1});
  const Sender& modest_client = Add({"low", Load::kRecords, "b", 2, 2});
  const Sender& one_of_five = Add({.traffic_class = "low", .tenant = "b", .client = 3});
  for (uint64_t node = 2; node <= 5; ++node) {
    Add({.traffic_class = "low", .tenant = "b", .client = 3, .node = node});
  }
  Measure();
  EXPECT_NEAR(ShareOf(modest_tenant), 0.1, 0.005);
  EXPECT_NEAR(ShareOf(modest_client), 0.05, 0.003);
  EXPECT_NEAR(ShareOf(one_of_five), 0.01, 0.002);
}

TEST_F(SchedulerTest, AHigherPriorityTakesMostFromALowerOneToAnotherPeer) {
  const Sender& low = Add({"low"});
  const Sender& high = Add({.traffic_class = "high", .node = 2});
  Measure();
  EXPECT_GT(ShareOf(high), 0.85);
  EXPECT_GT(ShareOf(low), 0.01);
}

TEST_F(SchedulerTest, ASilentLinkHoldsUpNoOtherClass) {
  const Sender& lower = Add({"low"});
  const Sender& equal = Add({"other"});
  const Sender& higher = Add({"high"});
  Measure();
  LaneOf(equal).loses_all = LaneOf(higher).loses_all = true;
  Measure();
  Measure();
  Measure();
  EXPECT_GT(ShareOf(lower), 0.95);
}

}  // namespace
}  // namespace wharf::daemon::scheduling
