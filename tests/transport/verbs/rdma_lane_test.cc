// On whichever device there is.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <thread>

#include "tests/transport/verbs/lane_pair.h"
#include "transport/verbs/device_report.h"
#include "transport/verbs/fabric.h"

namespace wharf::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using verbs::ReceivePool;

using RcBed = RdmaBed<Transport::kRc>;

constexpr uint32_t kRcSendDepth = 64;

INSTANTIATE_TEST_SUITE_P(Rc, LaneContract, testing::Values(&MakeBed<RcBed>));
INSTANTIATE_TEST_SUITE_P(Ud, LaneContract, testing::Values(&MakeBed<RdmaBed<Transport::kUd>>));

class RcLaneTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!bed_.SkipReason().empty()) {
      GTEST_SKIP() << bed_.SkipReason();
    }
    bed_.Connect(a_, b_);
    a_.Start(loop_);
    b_.Start(loop_);
  }

  uint64_t Counter(const std::string& name) const { return bed_.fabric->ReadCounters().at(name); }

  // Fills `end`'s send queue with one doorbell.
  static void SendBurst(LaneEnd& end) {
    for (uint32_t i = 0; i < kRcSendDepth; ++i) {
      ASSERT_TRUE(end.lane->SendFrame(RandomBytes(16, i), {}));
    }
    ASSERT_FALSE(end.lane->SendFrame({}, {}));
    end.writable = false;
    end.lane->Flush();
  }

  void ExpectLaneWorks() {
    b_.frames.clear();
    a_.Send(RandomBytes(5000, 0));
    ASSERT_TRUE(RunUntil(loop_, [&] { return !b_.frames.empty(); }));
    EXPECT_TRUE(b_.frames[0] == RandomBytes(5000, 0));
  }

  RcBed bed_;
  EventLoop loop_;
  LaneEnd a_;
  LaneEnd b_;
};

TEST_F(RcLaneTest, SmallFramesAreInlineChainedAndRarelySignalled) {
  SendBurst(a_);
  ASSERT_TRUE(RunUntil(loop_, [&] { return b_.frames.size() == kRcSendDepth; }));
  EXPECT_EQ(Counter("rdma_doorbells"), 1);
  EXPECT_EQ(Counter("work_requests_posted"), 64);
  EXPECT_EQ(Counter("work_requests_inline"), 64);
  EXPECT_EQ(Counter("work_requests_signalled"), 4);
}

TEST_F(RcLaneTest, LanesThatNeverStartGiveTheirReceiveBuffersBack) {
  for (uint32_t sent = 0; sent < 2 * ReceivePool::kBuffers; sent += kRcSendDepth) {
    LaneEnd sender;
    LaneEnd never_started;
    bed_.Connect(sender, never_started);
    sender.Start(loop_);
    SendBurst(sender);
    ASSERT_TRUE(RunUntil(loop_, [&] { return sender.writable; }));
  }
  ExpectLaneWorks();
}

TEST_F(RcLaneTest, BuffersWhoseCompletionsAreLostComeBackWithTheirQp) {
  ibv_cq* cq = bed_.device().queues().QpAttributes(0).recv_cq;
  LaneEnd sender;
  LaneEnd receiver;
  bed_.Connect(sender, receiver);
  sender.Start(loop_);
  for (int i = 0; i < 3; ++i) {
    sender.Send(RandomBytes(1000, 0));
    ibv_wc lost{};
    ASSERT_TRUE(Eventually([&] { return ibv_poll_cq(cq, 1, &lost) == 1; }));
  }
  receiver.Destroy();
  EXPECT_EQ(Counter("rdma_receive_buffers_recovered"), 3);
  ExpectLaneWorks();
}

TEST_F(RcLaneTest, LanesComeAndGoOnAnotherThreadWithoutDisturbingTraffic) {
  std::atomic<bool> finished = false;
  const std::jthread builder([&] {
    for (int i = 0; i < 30; ++i) {
      LaneEnd c;
      LaneEnd d;
      bed_.Connect(c, d);
    }
    finished = true;
  });
  while (!finished && !HasFailure()) {
    ExpectLaneWorks();
  }
  EXPECT_EQ(Counter("qps_live"), 2);
}

TEST_F(RcLaneTest, AReadWithAStaleKeyFailsTheLaneAndChangesNoMemory) {
  Bytes source = RandomBytes(100, 0);
  Bytes destination(source.size());
  const size_t device = a_.lane->traits().device_index;
  const auto pin = bed_.fabric->Register(destination).value();
  const uint32_t stale_key = bed_.fabric->Register(source).value()->keys(device).remote;
  ASSERT_TRUE(a_.lane->ReadChunk(0, destination, pin->keys(device).local,
                                 reinterpret_cast<uintptr_t>(source.data()), stale_key));
  a_.lane->Flush();
  ASSERT_TRUE(RunUntil(loop_, [&] { return a_.error.has_value(); }));
  EXPECT_TRUE(a_.chunks.empty());
  EXPECT_EQ(destination, Bytes(source.size()));
}

TEST_F(RcLaneTest, AQpThatTheCqHasNoRoomForIsRefusedUntilAnotherGoes) {
  verbs::SharedQueues& queues = bed_.device().queues();
  std::vector<verbs::SharedQueues::Member> members;
  constexpr uint32_t kDepth = 1024;
  const auto create = [&](ibv_qp_init_attr& attributes) {
    attributes.qp_type = IBV_QPT_RC;
    return ibv_create_qp(&bed_.device().pd(), &attributes);
  };
  absl::Status refusal;
  while (refusal.ok()) {
    auto member = queues.CreateQp(kDepth, create);
    refusal = member.status();
    if (member.ok()) {
      members.push_back(*std::move(member));
    }
  }
  EXPECT_THAT(std::string(refusal.message()), HasSubstr("room for no more"));
  EXPECT_LE(members.size() * kDepth + ReceivePool::kBuffers, members[0].qp()->send_cq->cqe);
  members.pop_back();
  EXPECT_EQ(queues.CreateQp(kDepth, create).status(), absl::OkStatus());
}

TEST_F(RcLaneTest, ARegistrationBeyondTheLimitNamesBytesLimitAndSetting) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
  if (limit.rlim_cur > (size_t{64} << 20)) {
    GTEST_SKIP() << "the locked-memory limit is too high to reach";
  }
  Bytes memory(limit.rlim_cur + 1);
  const absl::Status refusal = bed_.fabric->Register(memory).status();
  if (refusal.ok()) {
    GTEST_SKIP() << "this process is exempt from the locked-memory limit";
  }
  EXPECT_THAT(std::string(refusal.message()),
              AllOf(HasSubstr(std::to_string(memory.size())),
                    HasSubstr(std::to_string(limit.rlim_cur)), HasSubstr("LimitMEMLOCK")));
  ExpectLaneWorks();
}

TEST_F(RcLaneTest, TheDeviceReportShowsThePortInUse) {
  const verbs::LocalAddress& used = bed_.addresses[0];
  const std::vector<verbs::DeviceReport> reports = verbs::ListDevices();
  const auto report = std::ranges::find_if(reports, [&](const verbs::DeviceReport& candidate) {
    return candidate.device == bed_.device().name() && candidate.port == used.port;
  });
  ASSERT_NE(report, reports.end());
  EXPECT_EQ(report->state, "active");
  EXPECT_EQ(report->mtu_bytes, a_.lane->Describe().mtu_bytes);
  EXPECT_EQ(report->netdev.empty(), !used.address.is_roce());
  EXPECT_EQ(std::ranges::count(report->gids, used.gid_index, &verbs::GidReport::index), 1);
}

}  // namespace
}  // namespace wharf::test
