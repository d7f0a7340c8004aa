// What happens when a receiver does not keep up.
#include <stdexcept>
#include <utility>
#include <vector>

#include "proto/credit.h"
#include "tests/contract/contract.h"

namespace wharf::test {
namespace {

constexpr size_t kUnexpectedBound = 128 * kKiB;
// A sender may still spend the credit that it had when the bound was reached.
constexpr size_t kLargestWindow = kInitialCredit + CreditPool().available / 8;

class BackPressure : public ContractTest {
 protected:
  // Sends messages with rising tags until no more room comes, and returns their number.
  uint64_t SendUntilStalled(const TestEndpoint& endpoint, size_t size) {
    const Bytes message = near_client_.Filled(size);
    uint64_t sent = 0;
    for (int quiet_rounds = 0; quiet_rounds < 3; ++quiet_rounds) {
      while (endpoint.worker().TakeNews(WHARF_EVENT_WRITABLE)) {
      }
      Status status = WHARF_OK;
      while ((status = endpoint.ref().Send(sent, message)) == WHARF_OK) {
        quiet_rounds = 0;
        if (++sent * (size + kSlotBytes) > 8 * (kUnexpectedBound + kLargestWindow)) {
          throw std::runtime_error("the sender was never stopped");
        }
      }
      EXPECT_EQ(status, WHARF_WOULD_BLOCK);
      RoundTrip();
    }
    return sent;
  }

  void ExpectToReceiveInOrder(const TestEndpoint& endpoint, uint64_t count, size_t size) {
    const MutableBytes buffer = far_client_.Zeroed(size);
    for (uint64_t tag = 0; tag < count; ++tag) {
      const Event& event = endpoint.worker().Receive({.from = endpoint.id()}, buffer).Await();
      ASSERT_EQ(event.status, WHARF_OK);
      ASSERT_EQ(event.tag, tag);
    }
  }

  // Several windows' worth, to a receiver that keeps up.
  void ExpectToStream(const Connection& connection, TestClient& receiving_client) {
    const Bytes message = near_client_.Filled(WHARF_MAX_INLINE_BYTES);
    const MutableBytes buffer = receiving_client.Zeroed(message.size());
    for (uint64_t tag = 0; tag < 100; ++tag) {
      const Operation receive = connection.in.Receive(tag, buffer);
      ASSERT_EQ(connection.out.Send(tag, message).Result(), WHARF_OK);
      ASSERT_EQ(receive.Result(), WHARF_OK);
    }
  }

  TestWorker sender_{driver_, near_client_, {.max_unexpected_bytes = kUnexpectedBound}};
  TestWorker slow_{driver_, far_client_, {.max_unexpected_bytes = kUnexpectedBound}};
  const Connection stalled_ = Connect(sender_, slow_);
};
WHARF_ON_EVERY_BED(BackPressure);

TEST_P(BackPressure, UnexpectedMessagesStayWithinTheirBoundAndInOrder) {
  for (const size_t size : {size_t{0}, size_t{1000}, size_t{WHARF_MAX_INLINE_BYTES}}) {
    const uint64_t sent = SendUntilStalled(stalled_.out, size);
    driver_.Until([&] { return slow_->Query().unexpected_messages == sent; });
    EXPECT_GE(slow_->Query().unexpected_bytes, sent * size);
    EXPECT_LE(sent * size, kUnexpectedBound + kLargestWindow);

    ExpectToReceiveInOrder(stalled_.in, sent, size);
    EXPECT_EQ(slow_->Query().unexpected_bytes, 0);
  }
}

// Each brings a window of credit, and leaves its messages behind.
TEST_P(BackPressure, NewPeersAreRefusedWhileAWorkerIsFarOverItsBound) {
  if (!shares_memory()) {
    GTEST_SKIP() << "it takes hundreds of peers, and the daemon refuses alike on every path";
  }
  const auto visit = [&] {
    TestWorker visitor(driver_, near_client_);
    const TestEndpoint out(visitor, visitor->Pair(slow_->address()).id());
    const Status status = out.AwaitConnected();
    const uint64_t before = slow_->Query().unexpected_messages;
    uint64_t sent = 0;
    while (status == WHARF_OK && out.ref().Send(0, {}) == WHARF_OK) {
      ++sent;
    }
    driver_.Until([&] { return slow_->Query().unexpected_messages == before + sent; });
    return status;
  };
  while (slow_->Query().unexpected_bytes <= kUnexpectedBound + 64 * kMiB) {
    ASSERT_EQ(visit(), WHARF_OK);
  }
  EXPECT_EQ(visit(), WHARF_ERR_LIMIT);
  EXPECT_TRUE(CarriesMessages(stalled_));
  while (slow_->Query().unexpected_bytes > 64 * kMiB) {
    ASSERT_EQ(slow_.Receive({}, {}).Result(), WHARF_OK);
  }
  EXPECT_EQ(visit(), WHARF_OK);
}

TEST_P(BackPressure, AStalledSenderIsToldWhenToTryAgain) {
  int context = 0;
  stalled_.out.ref().SetContext(&context);
  const uint64_t sent = SendUntilStalled(stalled_.out, 1000);
  ExpectToReceiveInOrder(stalled_.in, sent, 1000);

  EXPECT_EQ(sender_.AwaitNews(WHARF_EVENT_WRITABLE, stalled_.out.id()).context, &context);
  EXPECT_TRUE(CarriesMessages(stalled_));
  EXPECT_FALSE(slow_->Probe({})) << "a send that would block was sent";
}

TEST_P(BackPressure, EveryStalledEndpointOfAChannelIsTold) {
  const Connection sibling = Connect(sender_, slow_);
  const uint64_t sent = SendUntilStalled(stalled_.out, 1000);
  ASSERT_EQ(sibling.out.ref().Send(0, near_client_.Filled(1000)), WHARF_WOULD_BLOCK);
  ExpectToReceiveInOrder(stalled_.in, sent, 1000);

  sender_.AwaitNews(WHARF_EVENT_WRITABLE, stalled_.out.id());
  sender_.AwaitNews(WHARF_EVENT_WRITABLE, sibling.out.id());
}

TEST_P(BackPressure, AnotherSenderStillReachesPostedReceives) {
  const Connection other = Connect(near_, slow_);
  SendUntilStalled(stalled_.out, 1000);
  ExpectToStream(other, far_client_);
}

TEST_P(BackPressure, AnAbsentReceiverStopsOnlyItsOwnSenders) {
  const Connection other = Connect(sender_, far_);
  slow_.set_away(true);
  const uint64_t sent = SendUntilStalled(stalled_.out, 1000);
  ExpectToStream(other, far_client_);

  slow_.set_away(false);
  ExpectToReceiveInOrder(stalled_.in, sent, 1000);
}

TEST_P(BackPressure, AMatchedRendezvousFinishesOnAStalledChannel) {
  const Bytes message = near_client_.Filled(kLargeBytes);
  const MutableBytes buffer = far_client_.Zeroed(kLargeBytes);
  const Operation send = stalled_.out.Send(UINT64_MAX, message);
  SendUntilStalled(stalled_.out, 1000);

  EXPECT_EQ(stalled_.in.Receive(UINT64_MAX, buffer).Result(), WHARF_OK);
  EXPECT_EQ(send.Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(buffer, message));
}

TEST_P(BackPressure, BothSidesMayFillTheChannelBeforeEitherReads) {
  const uint64_t there = SendUntilStalled(stalled_.out, 1000);
  const uint64_t back = SendUntilStalled(stalled_.in, 1000);

  ExpectToReceiveInOrder(stalled_.in, there, 1000);
  ExpectToReceiveInOrder(stalled_.out, back, 1000);
  EXPECT_TRUE(CarriesMessages(stalled_));
}

TEST_P(BackPressure, BothSidesMayStartManyLargeSendsBeforeEitherReads) {
  constexpr size_t kSize = 70'000;
  const size_t count = Scaled(600);
  const Bytes there = near_client_.Filled(kSize);
  const Bytes back = far_client_.Filled(kSize);
  for (uint64_t tag = 0; tag < count; ++tag) {
    out_.Send(tag, there);
    in_.Send(tag, back);
  }
  std::vector<std::pair<MutableBytes, MutableBytes>> buffers;
  for (uint64_t tag = 0; tag < count; ++tag) {
    buffers.emplace_back(far_client_.Zeroed(kSize), near_client_.Zeroed(kSize));
    in_.Receive(tag, buffers.back().first);
    out_.Receive(tag, buffers.back().second);
  }

  driver_.AwaitAllResults();
  for (const auto& [far_buffer, near_buffer] : buffers) {
    ASSERT_TRUE(SameBytes(far_buffer, there));
    ASSERT_TRUE(SameBytes(near_buffer, back));
  }
}

}  // namespace
}  // namespace wharf::test
