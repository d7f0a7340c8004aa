#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <deque>
#include <random>
#include <string>

#include "proto/address.h"
#include "proto/credit.h"
#include "proto/status.h"
#include "proto/version.h"

namespace wharf {
namespace {

std::string Canonical(const std::string& text) {
  const std::optional<Address> address = Address::Parse(text);
  return address ? address->ToString() : "refused";
}

TEST(Address, IsWrittenInOneWay) {
  EXPECT_EQ(Canonical("kv"), "kv");
  EXPECT_EQ(Canonical("node-1.example/kv:0"), "node-1.example:7420/kv:0");
  EXPECT_EQ(Canonical("192.0.2.1:80/kv"), "192.0.2.1:80/kv");
  EXPECT_EQ(Canonical("[2001:db8::1]/kv"), "[2001:db8::1]:7420/kv");
  EXPECT_EQ(Canonical("[::1]:65535/@00FF"), "[::1]:65535/@ff");
}

TEST(Address, RefusesWhatItCouldMisread) {
  for (const char* text :
       {"", "/kv", "host/", "host:/kv", "host:0/kv", "host:65536/kv", "host:-1/kv", "host:1x/kv",
        "::1/kv", "[::1/kv", "[::1]80/kv", "a/b/c", "two words", "kv\n", "@", "@0", "@g"}) {
    EXPECT_EQ(Canonical(text), "refused") << text;
  }
  EXPECT_EQ(Canonical(std::string(kMaxNameBytes + 1, 'a')), "refused");
  EXPECT_NE(Canonical(std::string(kMaxNameBytes, 'a')), "refused");
}

TEST(Versions, AgreeOnTheHighestInCommon) {
  EXPECT_EQ((VersionRange{1, 3}.HighestInCommon({2, 5})), 3U);
  EXPECT_EQ((VersionRange{1, 3}.HighestInCommon({4, 5})), std::nullopt);
}

TEST(Status, FromAnotherProcessIsSuccessOrAKnownError) {
  EXPECT_EQ(StatusFromWire(0), WHARF_OK);
  EXPECT_EQ(StatusFromWire(WHARF_ERR_STALE_HANDLE), WHARF_ERR_STALE_HANDLE);
  EXPECT_EQ(StatusFromWire(WHARF_PENDING), WHARF_ERR_PROTOCOL);
  EXPECT_EQ(StatusFromWire(INT64_MIN), WHARF_ERR_PROTOCOL);
}

TEST(Credit, AnOverrunIsAViolation) {
  CreditPool pool;
  CreditWindow window(pool);
  window.Spend(kInitialCredit);
  EXPECT_THROW(window.Spend(kSlotBytes), ProtocolViolation);
}

struct CreditedSender {
  explicit CreditedSender(CreditPool& pool) : window(pool) {}

  CreditWindow window;
  uint64_t credit = kInitialCredit;
  std::deque<uint32_t> held;
};

TEST(Credit, IsBoundedByThePoolAndNeverStrandsASender) {
  constexpr uint32_t kLargest = Footprint(kMaxRecordBytes);
  constexpr size_t kSenders = 40;
  CreditPool pool;
  const uint32_t pool_size = pool.available;
  {
    std::deque<CreditedSender> senders;
    for (size_t i = 0; i < kSenders; ++i) {
      senders.emplace_back(pool);
    }
    std::mt19937 random(1);
    for (int step = 0; step < 200'000; ++step) {
      CreditedSender& sender = senders[random() % kSenders];
      const uint32_t cost = Footprint(1 + random() % kMaxRecordBytes);
      if (!sender.held.empty() && random() % 3 == 0) {
        sender.window.Unhold(sender.held.front());
        sender.held.pop_front();
      } else if (cost <= sender.credit) {
        sender.credit -= cost;
        sender.window.Spend(cost);
        if (random() % 4 == 0) {
          sender.window.Hold(sender.held.emplace_back(cost));
        }
      }
      if (sender.window.ReturnIsDue()) {
        sender.credit += sender.window.TakeReturn();
      }
      ASSERT_TRUE(!sender.held.empty() || sender.credit >= kLargest) << "step " << step;
    }
    uint64_t total = 0;
    for (const CreditedSender& sender : senders) {
      total += sender.credit + sender.window.held();
    }
    EXPECT_GT(total, kSenders * kInitialCredit);
    EXPECT_LE(total, kSenders * kInitialCredit + pool_size);
  }
  EXPECT_EQ(pool.available, pool_size);
}

}  // namespace
}  // namespace wharf
