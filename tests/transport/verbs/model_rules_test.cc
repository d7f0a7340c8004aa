// What only the model can show: that it is strict, deterministic, and freezes MACs.
#include <gmock/gmock.h>

#include "tests/softnic/softnic.h"
#include "tests/transport/verbs/raw_nic.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

struct TwoRawNics {
  explicit TwoRawNics(uint64_t seed = 1)
      : network({.seed = seed,
                 .on_violation = [this](const std::string& what) { violations.push_back(what); }}) {
    EXPECT_EQ(RawNic::Receive(*receiver, b.Piece(0, 100)), 0);
  }

  ibv_device& Add(const char* address) {
    network.AddNic({.addresses = {address}});
    return *verbs::DeviceList().devices().back();
  }

  bool DatagramArrives(ibv_ah& ah) {
    EXPECT_EQ(RawNic::Post(*sender, a.Piece(0, 8), RawNic::SendTo(ah, *receiver)), 0);
    network.Advance(1ms);
    EXPECT_TRUE(a.Poll());
    return b.Poll() && RawNic::Receive(*receiver, b.Piece(0, 100)) == 0;
  }

  std::vector<std::string> violations;
  softnic::Network network;
  RawNic a{Add("192.0.2.1")};
  RawNic b{Add("192.0.2.2")};
  Owned<ibv_qp> sender = a.ReadyUdQp();
  Owned<ibv_qp> receiver = b.ReadyUdQp();
};

TEST(ModelRules, AnAhIsInUseUntilItsCompletionIsPolled) {
  TwoRawNics nics;
  const Owned<ibv_ah> ah = nics.a.CreateAh(nics.b);
  ASSERT_EQ(RawNic::Post(*nics.sender, nics.a.Piece(0, 8), RawNic::SendTo(*ah, *nics.receiver)), 0);
  nics.network.Advance(1ms);
  EXPECT_EQ(ibv_destroy_ah(ah.get()), EBUSY);
  EXPECT_THAT(nics.violations, ElementsAre(HasSubstr("an AH is freed while")));
  EXPECT_TRUE(nics.a.Poll());
}

TEST(ModelRules, NothingInUseCanBeFreed) {
  TwoRawNics nics;
  ibv_dereg_mr(nics.b.mr.get());
  ibv_destroy_cq(nics.b.cq.get());
  ibv_dealloc_pd(nics.b.pd.get());
  ibv_close_device(nics.b.context.get());
  EXPECT_THAT(nics.violations, ElementsAre(HasSubstr("an MR"), HasSubstr("a CQ"), HasSubstr("a PD"),
                                           HasSubstr("a device")));
}

TEST(ModelRules, ALeakEndsTheProgram) {
  const auto leak = [] {
    softnic::Network network;
    network.AddNic({.addresses = {"192.0.2.1"}});
    ibv_open_device(verbs::DeviceList().devices()[0]);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(leak(), "soft0 was never closed");
}

TEST(ModelRules, AnAhKeepsItsMacAndSoDoesAHostThatWasNotTold) {
  TwoRawNics nics;
  const Owned<ibv_ah> old = nics.a.CreateAh(nics.b);
  EXPECT_TRUE(nics.DatagramArrives(*old));
  nics.network.ChangeMac("soft1", /*announce=*/false);
  EXPECT_FALSE(nics.DatagramArrives(*nics.a.CreateAh(nics.b)));
  nics.network.ChangeMac("soft1", /*announce=*/true);
  EXPECT_FALSE(nics.DatagramArrives(*old));
  EXPECT_TRUE(nics.DatagramArrives(*nics.a.CreateAh(nics.b)));
}

TEST(ModelRules, AnRcQpKeepsItsMac) {
  TwoRawNics nics;
  const Owned<ibv_qp> from = nics.a.CreateQp(IBV_QPT_RC);
  const Owned<ibv_qp> to = nics.b.CreateQp(IBV_QPT_RC);
  nics.a.Connect(*from, nics.b, to->qp_num);
  nics.b.Connect(*to, nics.a, from->qp_num);
  nics.network.ChangeMac("soft1", /*announce=*/true);
  ASSERT_EQ(RawNic::Post(*from, nics.a.Piece(0, 8), RawNic::Send()), 0);
  nics.network.Advance(1min);
  EXPECT_EQ(nics.a.Poll().value().status, IBV_WC_RETRY_EXC_ERR);
}

TEST(ModelRules, TheSeedDecidesWhatIsLost) {
  const auto fates = [](uint64_t seed) {
    TwoRawNics nics(seed);
    nics.network.SetFaults({.loss = 0.5});
    const Owned<ibv_ah> ah = nics.a.CreateAh(nics.b);
    std::vector<bool> arrived(64);
    std::generate(arrived.begin(), arrived.end(), [&] { return nics.DatagramArrives(*ah); });
    return arrived;
  };
  EXPECT_EQ(fates(1), fates(1));
  EXPECT_NE(fates(1), fates(2));
}

}  // namespace
}  // namespace wharf::test
