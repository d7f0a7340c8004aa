// What holds while `wharfd --take-over` replaces the daemons.
#include <cstdlib>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tests/contract/contract.h"
#include "tests/support/traffic.h"

namespace wharf::test {
namespace {

class Restart : public ContractTest {};

// $WHARF_TEST_RESTARTS changes their number.
TEST_P(Restart, UnderTrafficLosesRepeatsAndReordersNothing) {
  const char* wanted = std::getenv("WHARF_TEST_RESTARTS");
  const int usual = GetParam() == Bed::kTcp && !slow() ? 20 : 2;
  Traffic forth(connection_, near_client_, far_client_, kLargeBytes);
  Traffic back({in_, out_}, far_client_, near_client_, kLargeBytes);
  for (int i = 0; i < (wanted != nullptr ? std::stoi(wanted) : usual); ++i) {
    Node& node = i % 2 == 0 ? near_node_ : far_node_;
    Process successor = node.StartSuccessor();
    while (!node.has_exited() && !successor.TryWait()) {
      forth.Step();
      back.Step();
      driver_.Until([&] { return forth.is_due() || back.is_due(); });
    }
    node.AwaitTakeOver(std::move(successor));
    forth.RunRound();
    back.RunRound();
  }
  forth.Finish();
  back.Finish();
}

TEST_P(Restart, KeepsNamesHandlesBacklogsAndWhatAnExitedSenderLeft) {
  const Listener listener = far_->Listen("kept");
  const MutableBytes word = far_client_.Zeroed(8, Memory::kRegion);
  const Handle kept = far_.Export(word);
  const Handle revoked = far_.Export(word);
  ASSERT_EQ(far_.Revoke(revoked).Result(), WHARF_OK);
  const Bytes unmatched = near_client_.Filled(kLargeBytes, Memory::kRegion);
  const Operation send = out_.Send(1, unmatched);

  // Together these overfill the absent worker's ring, and each leaves a closed channel.
  constexpr uint64_t kSenders = 4;
  const Bytes piece = near_client_.Filled(16 * kKiB);
  std::deque<TestWorker> senders;
  std::vector<TestEndpoint> ways;
  ways.reserve(kSenders);
  for (uint64_t i = 0; i < kSenders; ++i) {
    ways.push_back(Connect(senders.emplace_back(driver_, near_client_), far_).out);
  }
  far_.set_away(true);
  for (uint64_t i = 0; i < 3 * kSenders; ++i) {
    ASSERT_EQ(ways[i % kSenders].Send(2, piece).Result(), WHARF_OK);
  }
  senders.clear();

  const std::map<std::string, uint64_t> before = far_node_.Counters();
  far_node_.TakeOver();
  const std::map<std::string, uint64_t> after = far_node_.Counters();
  for (const char* gauge : {"regions", "region_bytes", "handles"}) {
    EXPECT_EQ(after.at(gauge), before.at(gauge)) << gauge;
  }

  far_.set_away(false);
  const MutableBytes buffer = far_client_.Zeroed(kLargeBytes);
  for (uint64_t i = 0; i < 3 * kSenders; ++i) {
    ASSERT_EQ(far_.Receive(Tag(2), buffer).Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(buffer.first(piece.size()), piece));
  }
  EXPECT_EQ(in_.Receive(1, buffer).Result(), WHARF_OK);
  EXPECT_EQ(send.Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(buffer, unmatched));
  EXPECT_EQ(out_.Swap(revoked, 0, 1).Result(), WHARF_ERR_STALE_HANDLE);
  EXPECT_TRUE(AllZero(word));
  EXPECT_EQ(out_.Swap(kept, 0, 1).Result(), WHARF_OK);
  StartConnect(near_, FarAddress("kept"));
  far_.AwaitNews(WHARF_EVENT_CONNECT_REQUEST);
}

WHARF_ON_EVERY_BED(Restart);

}  // namespace
}  // namespace wharf::test
