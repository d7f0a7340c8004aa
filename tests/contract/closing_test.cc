// How endpoints end, and what becomes of the operations on them.
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/contract/contract.h"

namespace wharf::test {
namespace {

using Closing = ContractTest;
WHARF_ON_EVERY_BED(Closing);

TEST_P(Closing, GracefullyDeliversAllThatWasSent) {
  int context = 0;
  in_.ref().SetContext(&context);
  for (uint64_t tag = 0; tag < 100; ++tag) {
    out_.Send(tag, {});
  }
  const Event& closed = out_.Close().Await();
  EXPECT_EQ(closed.type, WHARF_EVENT_CLOSE);
  EXPECT_EQ(closed.status, WHARF_OK);
  EXPECT_EQ(far_->Query().unexpected_messages, 100);

  const Event ended = far_.AwaitNews(WHARF_EVENT_ENDED, in_.id());
  EXPECT_EQ(ended.status, WHARF_ERR_CLOSED);
  EXPECT_EQ(ended.context, &context);
  EXPECT_EQ(in_.ref().Query().status, WHARF_ERR_CLOSED);
  EXPECT_EQ(in_.Send(1, {}).Result(), WHARF_ERR_CLOSED);
  for (uint64_t tag = 0; tag < 100; ++tag) {
    ASSERT_EQ(in_.Receive(tag, {}).Result(), WHARF_OK);
  }
  EXPECT_EQ(in_.Receive(0, {}).Result(), WHARF_ERR_CLOSED);
  EXPECT_EQ(in_.Close().Result(), WHARF_OK);
}

TEST_P(Closing, GracefullyFinishesPendingOperationsFirst) {
  const Bytes data = near_client_.Filled(kLargeBytes);
  const MutableBytes target = far_client_.Zeroed(kLargeBytes);
  const MutableBytes buffer = far_client_.Zeroed(kLargeBytes);
  const Operation put = out_.Put(data, far_.Export(target));
  const Operation send = out_.Send(1, data);
  const Operation close = out_.Close();
  RoundTrip();
  EXPECT_FALSE(close.done());

  const Operation receive = in_.Receive(1, buffer);
  EXPECT_EQ(close.Result(), WHARF_OK);
  EXPECT_TRUE(put.done() && send.done());
  for (const Operation& operation : {put, send, receive}) {
    EXPECT_EQ(operation.Result(), WHARF_OK);
  }
  EXPECT_TRUE(SameBytes(target, data));
  EXPECT_TRUE(SameBytes(buffer, data));
}

TEST_P(Closing, EndsOnlyTheReceivesPostedForThatEndpoint) {
  const Connection other = Connect(near_, far_);
  const Operation own = out_.Receive(1, {});
  const Operation peers = in_.Receive(1, {});
  const Operation from_any = far_.Receive(Tag(1), {});
  EXPECT_EQ(out_.Close().Result(), WHARF_OK);

  EXPECT_TRUE(own.done());
  EXPECT_EQ(own.Result(), WHARF_ERR_CANCELLED);
  EXPECT_EQ(peers.Result(), WHARF_ERR_CLOSED);
  other.out.Send(1, {});
  EXPECT_EQ(from_any.Await().endpoint, other.in.id());
}

TEST_P(Closing, KeepsInlineMessagesAndFailsUnmatchedLongerOnes) {
  out_.Send(1, {});
  const Operation large = out_.Send(2, near_client_.Filled(kLargeBytes));
  far_.AwaitMessage(Tag(2));
  in_.Close().Await();

  EXPECT_EQ(large.Result(), WHARF_ERR_CLOSED);
  EXPECT_FALSE(far_->Probe(Tag(2)));
  EXPECT_EQ(far_.Receive(Tag(1), {}).Result(), WHARF_OK);
}

TEST_P(Closing, FromBothSidesAtOnceIsClean) {
  out_.Send(1, {});
  in_.Send(2, {});
  const Operation near_close = out_.Close();
  const Operation far_close = in_.Close();

  EXPECT_EQ(near_close.Result(), WHARF_OK);
  EXPECT_EQ(far_close.Result(), WHARF_OK);
  EXPECT_TRUE(far_->Probe(Tag(1)));
  EXPECT_TRUE(near_->Probe(Tag(2)));
}

TEST_P(Closing, IsNotConfirmedByACloseThatCrossedIt) {
  const Operation far_close = in_.Close();
  far_.set_away(true);
  out_.Send(1, {});
  const Operation near_close = out_.Close();
  TestWorker witness(driver_, far_client_);
  test::RoundTrip(near_, witness);
  EXPECT_FALSE(near_close.done()) << "the peer has read nothing yet";

  far_.set_away(false);
  EXPECT_EQ(near_close.Result(), WHARF_OK);
  EXPECT_EQ(far_close.Result(), WHARF_OK);
  EXPECT_TRUE(far_->Probe(Tag(1)));
}

TEST_P(Closing, ByForceAfterACleanCloseWentOutDropsNothingThatIsFlushed) {
  const Operation graceful = in_.Close();
  in_.Close(WHARF_CLOSE_FORCE);
  out_.Send(1, {});
  EXPECT_EQ(out_.Flush().Result(), WHARF_OK);
  EXPECT_TRUE(far_->Probe(Tag(1)));
  EXPECT_EQ(graceful.Result(), WHARF_ERR_CANCELLED);
}

TEST_P(Closing, ByForceDropsTheEndpointsUnmatchedMessages) {
  out_.Send(1, {});
  const Operation large = out_.Send(2, near_client_.Filled(kLargeBytes));
  far_.AwaitMessage(Tag(2));
  in_.Close(WHARF_CLOSE_FORCE).Await();

  EXPECT_EQ(large.Result(), WHARF_ERR_ABORTED);
  EXPECT_EQ(far_->Query().unexpected_bytes, 0);
}

TEST_P(Closing, ByForceLeavesTheOutcomeOfAnEmptyRendezvousUnknown) {
  const Operation send = out_.SendParts(1, {}, {.rendezvous = true});
  near_.set_away(true);
  EXPECT_EQ(in_.Receive(1, {}).Result(), WHARF_OK);
  out_.Close(WHARF_CLOSE_FORCE);
  near_.set_away(false);
  EXPECT_EQ(send.Await().flags, WHARF_EVENT_OUTCOME_UNKNOWN);
}

TEST_P(Closing, FromBothSidesEndsWithUnmatchedSendsEachWay) {
  const Operation there = out_.Send(1, near_client_.Filled(kLargeBytes));
  const Operation back = in_.Send(1, far_client_.Filled(kLargeBytes));
  out_.Close();
  in_.Close();

  EXPECT_EQ(there.Result(), WHARF_ERR_CLOSED);
  EXPECT_EQ(back.Result(), WHARF_ERR_CLOSED);
}

TEST_P(Closing, ByForceCancelsPendingOperationsFirst) {
  const Connection other = Connect(near_, far_);
  const Operation pending[] = {out_.Send(1, near_client_.Filled(kLargeBytes)),
                               out_.Lend(2, near_client_.Filled(100, Memory::kRegion)),
                               out_.Receive(3, {}), out_.Flush()};
  far_.AwaitMessage(Tag(2));

  EXPECT_EQ(out_.Close(WHARF_CLOSE_FORCE).Result(), WHARF_OK);
  for (const Operation& operation : pending) {
    EXPECT_TRUE(operation.done());
    EXPECT_EQ(operation.Result(), WHARF_ERR_CANCELLED);
  }
  EXPECT_EQ(in_.AwaitEnd(), WHARF_ERR_ABORTED);
  EXPECT_EQ(in_.Receive(1, far_client_.Zeroed(kLargeBytes)).Result(), WHARF_ERR_ABORTED);
  EXPECT_TRUE(CarriesMessages(other));
}

TEST_P(Closing, ByForceCutsAGracefulCloseShort) {
  const Operation send = out_.Send(1, near_client_.Filled(kLargeBytes));
  const Operation graceful = out_.Close();
  RoundTrip();

  EXPECT_EQ(out_.Close(WHARF_CLOSE_FORCE).returned(), WHARF_OK);
  EXPECT_EQ(graceful.Result(), WHARF_ERR_CANCELLED);
  EXPECT_EQ(send.Result(), WHARF_ERR_CANCELLED);
  EXPECT_EQ(in_.AwaitEnd(), WHARF_ERR_ABORTED);
}

// Once an operation has its result, its owner overwrites the buffer.
TEST_P(Closing, ByForceDuringATransferReturnsBuffersThatNothingTouches) {
  const size_t size = slow() ? 2 * kMiB : 16 * kMiB;
  const std::vector<std::byte> original = Pattern(size, 1);
  for (const Memory memory : kMemories) {
    const MutableBytes source = near_client_.Zeroed(size, memory);
    const MutableBytes buffer = far_client_.Zeroed(size, memory);
    for (const bool receiver_closes : {false, true}) {
      SCOPED_TRACE(testing::Message() << memory << ", receiver closes: " << receiver_closes);
      FillPattern(source, 1);
      const auto [out, in] = Connect(near_, far_);
      const Operation send = out.Send(1, source);
      far_.AwaitMessage(Tag(1));
      const Operation receive = in.Receive(1, buffer);
      RoundTrip();
      (receiver_closes ? in : out).Close(WHARF_CLOSE_FORCE);

      bool source_returned = false;
      driver_.Until([&] {
        if (send.done() && !std::exchange(source_returned, true)) {
          FillPattern(source, 2);
        }
        return receive.done();
      });
      if (receive.Result() == WHARF_OK) {
        EXPECT_TRUE(SameBytes(buffer, original));
      }
      Erase(buffer);
      driver_.AwaitAllResults();
      RoundTrip();
      EXPECT_TRUE(AllZero(buffer));
    }
  }
}

TEST_P(Closing, ByForceDuringAGetReturnsABufferThatNothingTouches) {
  const size_t size = slow() ? 2 * kMiB : 16 * kMiB;
  for (const Memory memory : kMemories) {
    const MutableBytes buffer = near_client_.Zeroed(size, memory);
    const Handle handle = far_.Export(far_client_.Filled(size, memory));
    const TestEndpoint out = Connect(near_, far_).out;
    const Operation get = out.Get(buffer, handle);
    RoundTrip();
    out.Close(WHARF_CLOSE_FORCE);

    get.Await();
    Erase(buffer);
    driver_.AwaitAllResults();
    RoundTrip();
    EXPECT_TRUE(AllZero(buffer)) << memory;
  }
}

TEST_P(Closing, AWorkerDeliversItsCompletedSendsAfterItIsGone) {
  std::optional<TestWorker> leaver(std::in_place, driver_, near_client_);
  const auto [out, in] = Connect(*leaver, far_);
  for (uint64_t tag = 0; tag < 100; ++tag) {
    out.Send(tag, {});
  }
  leaver.reset();

  EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_PEER_EXITED);
  for (uint64_t tag = 0; tag < 100; ++tag) {
    ASSERT_EQ(in.Receive(tag, {}).Result(), WHARF_OK);
  }
  EXPECT_EQ(in.Receive(0, {}).Result(), WHARF_ERR_PEER_EXITED);
  EXPECT_STRNE(in.ref().Query().error, "");
}

TEST_P(Closing, AWorkerFailsWhatItsPeersHadPending) {
  std::optional<TestWorker> leaver(std::in_place, driver_, far_client_);
  const std::string address = (*leaver)->address();
  const TestEndpoint out = Connect(near_, *leaver).out;
  const Handle handle = leaver->Export(far_client_.Zeroed(8, Memory::kHeap));
  leaver->set_away(true);
  const Operation atomic = out.FetchAdd(handle, 0, 1);
  const Operation pending[] = {atomic, out.Send(1, near_client_.Filled(kLargeBytes)),
                               out.Receive(1, {}), out.Flush()};
  RoundTrip();
  leaver.reset();

  EXPECT_EQ(out.AwaitEnd(), WHARF_ERR_PEER_EXITED);
  for (const Operation& operation : pending) {
    EXPECT_EQ(operation.Result(), WHARF_ERR_PEER_EXITED);
  }
  EXPECT_EQ(atomic.Await().flags, WHARF_EVENT_OUTCOME_UNKNOWN);
  EXPECT_EQ(out.Send(1, {}).returned(), WHARF_ERR_PEER_EXITED);
  EXPECT_EQ(StartConnect(near_, address).AwaitConnected(), WHARF_ERR_UNKNOWN_NAME);
  EXPECT_TRUE(CarriesMessages(connection_));
}

TEST_P(Closing, AWorkerTakesItsBuffersBackBeforeItIsGone) {
  const size_t size = slow() ? 2 * kMiB : 16 * kMiB;
  const MutableBytes buffer = far_client_.Zeroed(size, Memory::kRegion);
  std::optional<TestWorker> leaver(std::in_place, driver_, far_client_);
  const auto [out, in] = Connect(near_, *leaver);
  const Operation send = out.Send(1, near_client_.Filled(size, Memory::kRegion));
  leaver->AwaitMessage(Tag(1));
  in.Receive(1, buffer);
  RoundTrip();
  leaver.reset();
  Erase(buffer);

  send.Await();
  RoundTrip();
  EXPECT_TRUE(AllZero(buffer));
}

}  // namespace
}  // namespace wharf::test
