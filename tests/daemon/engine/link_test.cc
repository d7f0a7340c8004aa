// Two links, joined by lanes whose frames the test delivers, loses or repeats, on a fake clock.
#include "daemon/engine/link.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <deque>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "proto/peer_records.h"
#include "spdlog/spdlog.h"

namespace wharf::daemon {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;
using testing::HasSubstr;

using Frame = std::vector<std::byte>;

// One direction of a lane.
struct Wire {
  void DeliverOne() {
    const Frame frame = std::move(frames.front());
    frames.pop_front();
    if (receiver != nullptr) {
      receiver->OnFrame(frame);
    }
  }

  std::deque<Frame> frames;
  LaneReceiver* receiver = nullptr;
};

class FakeLane final : public Lane {
 public:
  FakeLane(std::shared_ptr<Wire> out, std::shared_ptr<Wire> in, size_t max_frame_bytes)
      : out_(std::move(out)), in_(std::move(in)), max_frame_bytes_(max_frame_bytes) {}

  LaneDescription Describe() const override { return {"rc", "fake0", "here", "there"}; }
  LaneTraits traits() const override { return {.max_frame_bytes = max_frame_bytes_}; }
  absl::Status Start(EventLoop& /*loop*/, LaneReceiver& receiver) override {
    in_->receiver = &receiver;
    return absl::OkStatus();
  }
  void Stop() override { in_->receiver = nullptr; }
  bool SendFrame(Bytes header, Bytes payload) override {
    EXPECT_LE(header.size() + payload.size(), max_frame_bytes_);
    Frame& frame = out_->frames.emplace_back(header.size() + payload.size());
    std::ranges::copy(payload, std::ranges::copy(header, frame.begin()).out);
    return true;
  }
  bool SendChunk(uint64_t, Bytes) override { return false; }
  bool ReadChunk(uint64_t, std::span<std::byte>, uint32_t, uint64_t, uint32_t) override {
    return false;
  }
  void Flush() override {}

 private:
  std::shared_ptr<Wire> out_;
  std::shared_ptr<Wire> in_;
  size_t max_frame_bytes_;
};

// Sends numbered records, and checks that it gets the other's once and in order.
struct End final : LinkHost {
  explicit End(Reactor& reactor)
      : link(std::make_shared<Link>(reactor, *this, PeerIdentity{1, "", "peer:1"}, "gold", false)) {
  }
  ~End() { link->Fail(WHARF_ERR_DAEMON_LOST, ""); }

  void Send(size_t payload_bytes = 0) {
    const Frame payload(payload_bytes, static_cast<std::byte>(sent));
    link->Send(MakeRecord(1, wire::Chunk{sent++, payload_bytes}, payload));
  }
  void OnRecord(Link& /*link*/, const Record& record) override {
    if (record.type() != RecordType::kKeepalive) {
      const auto chunk = record.As<wire::Chunk>();
      EXPECT_EQ(chunk.receive, received);
      EXPECT_EQ(std::ranges::count(record.PayloadAfter(chunk), static_cast<std::byte>(received++)),
                static_cast<ptrdiff_t>(chunk.offset));
    }
  }
  void Redial(Link& /*link*/) override { ++redials; }
  void OnLinkFailed(Link& /*link*/, wharf_status_t why, const std::string& text) override {
    status = why;
    cause = text;
  }

  std::shared_ptr<Link> link;
  uint64_t sent = 0;
  uint64_t received = 0;
  int redials = 0;
  wharf_status_t status = WHARF_OK;
  std::string cause;
};

class LinkTest : public testing::Test {
 protected:
  LinkTest() {
    spdlog::set_level(spdlog::level::warn);
    NewLane();
  }

  void NewLane(size_t max_frame_bytes = 1024, uint64_t b_secret = 7) {
    to_a_ = std::make_shared<Wire>();
    to_b_ = std::make_shared<Wire>();
    ++epoch_;
    a_.link->Attach(
        {{}, "gold", epoch_, 7, 0, std::make_unique<FakeLane>(to_b_, to_a_, max_frame_bytes)});
    b_->link->Attach({{},
                      "gold",
                      epoch_,
                      b_secret,
                      0,
                      std::make_unique<FakeLane>(to_a_, to_b_, max_frame_bytes)});
    reactor_.Flush();
  }
  void DeliverAll() {
    for (reactor_.Flush(); !to_a_->frames.empty() || !to_b_->frames.empty(); reactor_.Flush()) {
      (to_a_->frames.empty() ? to_b_ : to_a_)->DeliverOne();
    }
  }
  // Ticks only when a link has asked for it, as the engine does.
  void Pass(Duration time, bool deliver) {
    const TimePoint end = reactor_.now() + time;
    for (reactor_.Flush(); reactor_.now() < end; reactor_.Flush()) {
      reactor_.set_now(std::min(end, std::max(reactor_.next_tick(), reactor_.now())));
      if (reactor_.TakeTick()) {
        for (End* side : {&a_, b_.get()}) {
          if (!side->link->failed()) {
            side->link->Tick();
          }
        }
      }
      if (deliver) {
        DeliverAll();
      }
    }
  }

  Reactor reactor_{std::make_shared<Policy>(Policy{.classes = {}, .peer_timeout = 10s})};
  End a_{reactor_};
  std::unique_ptr<End> b_ = std::make_unique<End>(reactor_);
  std::shared_ptr<Wire> to_a_;
  std::shared_ptr<Wire> to_b_;
  uint32_t epoch_ = 0;
};

TEST_F(LinkTest, PacksWhatIsWaitingIntoOneFrame) {
  DeliverAll();
  for (int i = 0; i < 20; ++i) {
    a_.Send(8);
  }
  reactor_.Flush();
  EXPECT_EQ(to_b_->frames.size(), 1U);
  DeliverAll();
  EXPECT_EQ(b_->received, 20U);
}

TEST_F(LinkTest, DeliversOnceAndInOrderThroughLostLanesAndRepeatedFrames) {
  std::mt19937 random(1);
  for (int step = 0; step < 30'000; ++step) {
    const bool from_a = random() % 2 == 0;
    Wire& wire = from_a ? *to_b_ : *to_a_;
    if (const auto roll = random() % 100; roll == 0) {
      NewLane(56 + random() % 2000);
    } else if (roll < 20) {
      (from_a ? a_ : *b_).Send(random() % 8 == 0 ? random() % 3000 : random() % 20);
      reactor_.Flush();
    } else if (!wire.frames.empty()) {
      if (roll < 30) {
        wire.frames.push_back(wire.frames.front());
      }
      wire.DeliverOne();
    }
  }
  Pass(100ms, /*deliver=*/true);
  EXPECT_EQ(a_.cause + b_->cause, "");
  EXPECT_EQ(b_->received, a_.sent);
  EXPECT_EQ(a_.received, b_->sent);
  EXPECT_TRUE(a_.link->all_acknowledged() && b_->link->all_acknowledged());
  EXPECT_GT(reactor_.counters().bytes_replayed, 0U);
}

TEST_F(LinkTest, DropsAFrameOfAnEarlierLane) {
  DeliverAll();
  a_.Send();
  reactor_.Flush();
  const Frame stale = to_b_->frames.back();
  NewLane();
  to_b_->DeliverOne();
  to_b_->receiver->OnFrame(stale);
  EXPECT_EQ(b_->received, 0U);
  DeliverAll();
  EXPECT_EQ(b_->received, 1U);
}

TEST_F(LinkTest, KeepsTheNewerOfTwoLanes) {
  NewLane();
  const auto unused = std::make_shared<Wire>();
  a_.link->Attach({{}, "gold", epoch_ - 1, 9, 0, std::make_unique<FakeLane>(unused, unused, 99)});
  a_.Send();
  DeliverAll();
  EXPECT_EQ(b_->received, 1U);
  EXPECT_TRUE(unused->frames.empty());
}

TEST_F(LinkTest, IsSilentWithoutChannels) {
  Pass(1s, /*deliver=*/true);
  Pass(60s, /*deliver=*/false);
  EXPECT_TRUE(to_a_->frames.empty() && to_b_->frames.empty());
  EXPECT_EQ(reactor_.next_tick(), TimePoint::max());
}

TEST_F(LinkTest, NoticesASilentPeerWhileItOnlyListens) {
  a_.link->channels.insert(1);
  Pass(60s, /*deliver=*/true);
  Pass(9900ms, /*deliver=*/false);
  EXPECT_EQ(a_.status, WHARF_OK);
  Pass(1200ms, /*deliver=*/false);
  EXPECT_EQ(a_.status, WHARF_ERR_PEER_TIMEOUT);
  EXPECT_THAT(
      a_.cause,
      HasSubstr("peer:1 (class gold, device fake0, from here to there) has not answered for 10s"));
}

TEST_F(LinkTest, SaysWhenOnlyTheHandshakeWorks) {
  Pass(11s, /*deliver=*/false);
  EXPECT_THAT(a_.cause, HasSubstr("nothing comes back on the rc lane from here to there"));
}

TEST_F(LinkTest, RedialsWithBackoffAndThenBlamesTheDaemonThatRefuses) {
  DeliverAll();
  to_a_->receiver->OnLaneError(absl::UnavailableError("reset"));
  for (int answered = 0; a_.status == WHARF_OK; Pass(1ms, /*deliver=*/false)) {
    if (answered < a_.redials) {
      ++answered;
      a_.link->DialFinished({WHARF_ERR_UNREACHABLE, "refused", true, {}});
    }
  }
  EXPECT_EQ(a_.status, WHARF_ERR_PEER_DAEMON_LOST);
  EXPECT_GT(a_.redials, 10);
  EXPECT_LT(a_.redials, 30);
}

TEST_F(LinkTest, EndsWhenThePeerHasForgottenIt) {
  a_.Send();
  DeliverAll();
  a_.Send();
  b_ = std::make_unique<End>(reactor_);
  NewLane();
  DeliverAll();
  EXPECT_EQ(a_.status, WHARF_ERR_PEER_TIMEOUT);
  EXPECT_EQ(b_->status, WHARF_OK);
  EXPECT_EQ(b_->received, 0U);
}

TEST_F(LinkTest, RefusesALaneThatLacksTheSecret) {
  NewLane(1024, /*b_secret=*/8);
  DeliverAll();
  EXPECT_EQ(a_.status, WHARF_ERR_PROTOCOL);
  EXPECT_THAT(a_.cause, HasSubstr("secret"));
}

struct Damage {
  size_t offset;
  const char* cause;
};

class CorruptFrameTest : public LinkTest, public testing::WithParamInterface<Damage> {};

TEST_P(CorruptFrameTest, EndsTheLinkAndNamesTheCause) {
  DeliverAll();
  a_.Send();
  reactor_.Flush();
  to_b_->frames.back().at(GetParam().offset) = std::byte{0xff};
  DeliverAll();
  EXPECT_EQ(b_->status, WHARF_ERR_PROTOCOL);
  EXPECT_THAT(b_->cause, HasSubstr(GetParam().cause));
  EXPECT_EQ(b_->received, 0U);
}

INSTANTIATE_TEST_SUITE_P(
    , CorruptFrameTest,
    testing::Values(Damage{offsetof(wire::FrameHeader, kind), "kind is unknown"},
                    Damage{offsetof(wire::FrameHeader, sequence), "gap"},
                    Damage{offsetof(wire::FrameHeader, acknowledged), "never sent"},
                    Damage{sizeof(wire::FrameHeader) + 1, "impossible length"}));

}  // namespace
}  // namespace wharf::daemon
