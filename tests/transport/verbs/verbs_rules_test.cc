// What the verbs themselves do, on Soft-RoCE and on the model alike.
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <numeric>

#include "tests/support/patience.h"
#include "tests/transport/verbs/raw_nic.h"
#include "transport/os/wakeup.h"

namespace wharf::test {
namespace {

// Two opens of one device, with an RC QP each.
class VerbsRules : public testing::Test {
 protected:
  void SetUp() override {
    const verbs::DeviceList list;
    if (list.devices().empty()) {
      GTEST_SKIP() << "no RDMA device; tests/guest/rc_lane_test.sh runs this on Soft-RoCE";
    }
    a_.emplace(*list.devices()[0]);
    b_.emplace(*list.devices()[0]);
    std::iota(a_->memory.begin(), a_->memory.end(), 1);
    from_ = a_->CreateQp(IBV_QPT_RC);
    to_ = b_->CreateQp(IBV_QPT_RC);
  }

  void ConnectBoth(uint8_t rnr_retries = 7) {
    a_->Connect(*from_, *b_, to_->qp_num, rnr_retries);
    b_->Connect(*to_, *a_, from_->qp_num);
  }

  static ibv_wc Next(const RawNic& nic) {
    std::optional<ibv_wc> completion;
    EXPECT_TRUE(Eventually([&] { return (completion = nic.Poll()).has_value(); }));
    return completion.value();
  }

  // Of `b_`, into the start of its memory.
  ibv_wc_status Read(uint64_t address, uint32_t key, uint32_t length = 16) {
    EXPECT_EQ(
        RawNic::Post(*to_, b_->Piece(0, length), RawNic::Access(IBV_WR_RDMA_READ, address, key)),
        0);
    return Next(*b_).status;
  }

  std::optional<RawNic> a_;
  std::optional<RawNic> b_;
  Owned<ibv_qp> from_;
  Owned<ibv_qp> to_;
};

TEST_F(VerbsRules, ATransitionTakesExactlyItsMask) {
  constexpr int kMask = RawNic::kToInit | IBV_QP_ACCESS_FLAGS;
  EXPECT_EQ(RawNic::Move(*from_, IBV_QPS_INIT, RawNic::kToInit), EINVAL);
  EXPECT_EQ(RawNic::Move(*from_, IBV_QPS_INIT, kMask | IBV_QP_QKEY), EINVAL);
  EXPECT_EQ(RawNic::Move(*from_, IBV_QPS_RTS, kMask), EINVAL);
  EXPECT_EQ(RawNic::Move(*from_, IBV_QPS_INIT, kMask), 0);
  EXPECT_EQ(RawNic::Move(*a_->CreateQp(IBV_QPT_UD), IBV_QPS_INIT, kMask), EINVAL);
}

TEST_F(VerbsRules, AConnectedQpCannotChangeItsPath) {
  ConnectBoth();
  ibv_qp_attr values{};
  values.ah_attr = a_->RouteTo(*b_, 37);
  EXPECT_EQ(RawNic::Move(*from_, IBV_QPS_RTS, IBV_QP_AV, values), EINVAL);
}

TEST_F(VerbsRules, SendsArriveInOrderAndOnlySignalledOnesComplete) {
  ConnectBoth();
  for (uint32_t i = 0; i < 3; ++i) {
    ASSERT_EQ(RawNic::Receive(*to_, b_->Piece(100 * i, 100)), 0);
    ASSERT_EQ(
        RawNic::Post(*from_, a_->Piece(i, 10 + i), RawNic::Send(i, i == 2 ? IBV_SEND_SIGNALED : 0)),
        0);
  }
  for (uint32_t i = 0; i < 3; ++i) {
    EXPECT_EQ(Next(*b_).byte_len, 10 + i);
    EXPECT_EQ(b_->memory[100 * i], i + 1);
  }
  EXPECT_EQ(Next(*a_).wr_id, 2);
  EXPECT_FALSE(a_->Poll());
}

TEST_F(VerbsRules, ASendWaitsForItsReceive) {
  ConnectBoth();
  ASSERT_EQ(RawNic::Post(*from_, a_->Piece(0, 8), RawNic::Send()), 0);
  EXPECT_FALSE(Eventually([&] { return a_->Poll().has_value(); }, std::chrono::milliseconds(20)));
  ASSERT_EQ(RawNic::Receive(*to_, b_->Piece(0, 8)), 0);
  EXPECT_EQ(Next(*a_).status, IBV_WC_SUCCESS);
}

TEST_F(VerbsRules, RnrRetriesRunOut) {
  ConnectBoth(/*rnr_retries=*/1);
  ASSERT_EQ(RawNic::Post(*from_, a_->Piece(0, 8), RawNic::Send()), 0);
  EXPECT_EQ(Next(*a_).status, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST_F(VerbsRules, ASilentPeerFailsTheFirstRequestAndFlushesEvenUnsignalledOnes) {
  a_->Connect(*from_, *b_, RawNic::kNobody);
  for (uint64_t id = 0; id < 3; ++id) {
    ASSERT_EQ(RawNic::Post(*from_, a_->Piece(0, 8), RawNic::Send(id, 0)), 0);
  }
  for (uint64_t id = 0; id < 3; ++id) {
    const ibv_wc completion = Next(*a_);
    EXPECT_EQ(completion.wr_id, id);
    EXPECT_EQ(completion.status, id == 0 ? IBV_WC_RETRY_EXC_ERR : IBV_WC_WR_FLUSH_ERR);
  }
}

TEST_F(VerbsRules, AFullSendQueueRefuses) {
  ConnectBoth();
  // A driver may round the depth up.
  uint32_t posted = 0;
  int refusal = 0;
  for (; refusal == 0 && posted <= 4 * RawNic::kDepth; ++posted) {
    refusal = RawNic::Post(*from_, a_->Piece(0, 8), RawNic::Send());
  }
  EXPECT_EQ(refusal, ENOMEM);
  EXPECT_GT(posted, RawNic::kDepth);
}

TEST_F(VerbsRules, TheErrorStateFlushesReceives) {
  ConnectBoth();
  ASSERT_EQ(RawNic::Receive(*to_, b_->Piece(0, 8)), 0);
  ASSERT_EQ(RawNic::Move(*to_, IBV_QPS_ERR, 0), 0);
  EXPECT_EQ(Next(*b_).status, IBV_WC_WR_FLUSH_ERR);
}

TEST_F(VerbsRules, AReadEndsAtItsRegionsEnd) {
  ConnectBoth();
  const uint64_t last = a_->AddressOf(a_->memory.size() - 16);
  EXPECT_EQ(Read(last, a_->mr->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(b_->memory[0], a_->memory[a_->memory.size() - 16]);
  EXPECT_EQ(Read(last + 1, a_->mr->rkey), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsRules, AKeyOfAnotherPdOpensNothing) {
  ConnectBoth();
  EXPECT_EQ(Read(b_->AddressOf(100), b_->mr->rkey), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsRules, AWriteNeedsItsRight) {
  ConnectBoth();
  ASSERT_EQ(RawNic::Post(*from_, a_->Piece(0, 8),
                         RawNic::Access(IBV_WR_RDMA_WRITE, b_->AddressOf(0), b_->mr->rkey)),
            0);
  EXPECT_EQ(Next(*a_).status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(b_->memory[0], 0);
}

TEST_F(VerbsRules, AWrongLocalKeyFailsTheRequest) {
  ConnectBoth();
  ASSERT_EQ(RawNic::Post(*from_, {a_->AddressOf(0), 8, b_->mr->lkey}, RawNic::Send()), 0);
  // Soft-RoCE flushes it instead.
  EXPECT_THAT(Next(*a_).status, testing::AnyOf(IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR));
}

TEST_F(VerbsRules, AnArmedCqWakesItsChannelOnce) {
  ConnectBoth();
  ASSERT_EQ(ibv_req_notify_cq(b_->cq.get(), 0), 0);
  ASSERT_EQ(Read(a_->AddressOf(0), a_->mr->rkey), IBV_WC_SUCCESS);
  ASSERT_TRUE(Await(b_->channel->fd, POLLIN, Clock::now() + kPatience));
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(b_->channel.get(), &cq, &context), 0);
  ibv_ack_cq_events(cq, 1);
  ASSERT_EQ(Read(a_->AddressOf(0), a_->mr->rkey), IBV_WC_SUCCESS);
  EXPECT_FALSE(Await(b_->channel->fd, POLLIN, Clock::now()));
}

TEST_F(VerbsRules, ADatagramFollowsAHeaderWithItsAhsClassAndNeedsTheQKey) {
  const Owned<ibv_ah> ah = a_->CreateAh(*b_, 37);
  const Owned<ibv_qp> sender = a_->ReadyUdQp();
  const Owned<ibv_qp> receiver = b_->ReadyUdQp();
  ASSERT_EQ(RawNic::Receive(*receiver, b_->Piece(0, 100)), 0);
  ASSERT_EQ(RawNic::Post(*sender, a_->Piece(0, 7), RawNic::SendTo(*ah, *receiver, 99)), 0);
  ASSERT_EQ(RawNic::Post(*sender, a_->Piece(0, 8), RawNic::SendTo(*ah, *receiver)), 0);
  EXPECT_EQ(Next(*a_).status, IBV_WC_SUCCESS);
  EXPECT_EQ(Next(*a_).status, IBV_WC_SUCCESS);
  const ibv_wc arrived = Next(*b_);
  EXPECT_EQ(arrived.byte_len, 40 + 8);
  EXPECT_EQ(arrived.src_qp, sender->qp_num);
  EXPECT_EQ(b_->memory[21] >> 2, 37);
  EXPECT_EQ(b_->memory[40], 1);
}

// Soft-RoCE has none.
TEST_F(VerbsRules, ADmaBufIsReadAtItsIovaWhereTheDeviceHasThem) {
  constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
  constexpr uint64_t kIova = 0x7000'0010;
  ASSERT_EQ(ibv_reg_dmabuf_mr(a_->pd.get(), 0, 4096, 0, -1, kAccess), nullptr);
  if (errno != EBADF) {
    EXPECT_EQ(errno, EOPNOTSUPP);
    return;
  }
  if (!std::string(a_->context->device->name).starts_with("soft")) {
    GTEST_SKIP() << "only the model takes a memfd for a dma-buf";
  }
  Fd file(memfd_create("dma-buf", MFD_CLOEXEC));
  ASSERT_EQ(pwrite(file.get(), a_->memory.data(), 4096, 4096), 4096);
  EXPECT_EQ(ibv_reg_dmabuf_mr(a_->pd.get(), 4096, 16, kIova, file.get(), kAccess), nullptr);
  EXPECT_EQ(ibv_reg_dmabuf_mr(a_->pd.get(), 4096 + 16, 4096, kIova, file.get(), kAccess), nullptr);
  const Owned<ibv_mr> mr(
      ibv_reg_dmabuf_mr(a_->pd.get(), 4096 + 16, 64, kIova, file.get(), kAccess));
  file = Fd();
  ConnectBoth();
  EXPECT_EQ(Read(kIova + 4, mr->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(b_->memory[0], a_->memory[20]);
}

}  // namespace
}  // namespace wharf::test
