// What a message carries, and when its buffers change hands.
#include <optional>
#include <random>
#include <vector>

#include "tests/contract/contract.h"

namespace wharf::test {
namespace {

constexpr uint64_t kTag = 0xfedc'ba98'7654'3210;
constexpr size_t kInlineAndLarge[] = {100, kLargeBytes};

// Cuts a buffer into parts that end at the given offsets, and one for the rest.
std::vector<iovec> Cut(MutableBytes bytes, std::initializer_list<size_t> ends) {
  std::vector<iovec> parts;
  size_t start = 0;
  for (const size_t end : ends) {
    parts.push_back(Part(bytes.subspan(start, end - start)));
    start = end;
  }
  parts.push_back(Part(bytes.subspan(start)));
  return parts;
}

class Messages : public ContractTest {
 protected:
  // From and to odd addresses, with room to spare that must stay untouched.
  void ExpectEverySizeToArrive(Memory from, Memory to, bool receive_first) {
    constexpr size_t kMargin = 67;
    const MutableBytes source = near_client_.Filled(kLargeBytes + 1, from).subspan(1);
    const MutableBytes whole = far_client_.Zeroed(kLargeBytes + 2 * kMargin, to);
    for (const size_t size : SizesAroundThresholds()) {
      SCOPED_TRACE(testing::Message() << size << " bytes from " << from << " to " << to);
      const Bytes message = source.last(size);
      const MutableBytes buffer = whole.subspan(kMargin, size + kMargin);
      std::optional<Operation> receive;
      if (receive_first) {
        receive = in_.Receive(size, buffer);
      }
      const Operation send = out_.Send(size, message);
      if (!receive_first) {
        EXPECT_EQ(far_.AwaitMessage(Tag(size)).length, size);
        receive = in_.Receive(size, buffer);
      }
      ASSERT_EQ(receive->Result(), WHARF_OK);
      ASSERT_EQ(send.Result(), WHARF_OK);
      EXPECT_EQ(receive->Await().length, size);
      EXPECT_TRUE(SameBytes(buffer.first(size), message));
      EXPECT_TRUE(AllZero(whole.first(kMargin)));
      EXPECT_TRUE(AllZero(buffer.last(kMargin)));
    }
  }
};
WHARF_ON_EVERY_BED(Messages);

TEST_P(Messages, EventsDescribeTheMessage) {
  const Operation receive = far_.Receive({}, far_client_.Zeroed(kLargeBytes + 1));
  const Operation send = out_.Send(kTag, near_client_.Filled(kLargeBytes));

  const Event& received = receive.Await();
  EXPECT_EQ(received.type, WHARF_EVENT_RECEIVE);
  EXPECT_EQ(received.status, WHARF_OK);
  EXPECT_EQ(received.endpoint, in_.id());
  EXPECT_EQ(received.tag, kTag);
  EXPECT_EQ(received.length, kLargeBytes);
  EXPECT_EQ(received.flags, 0);
  const Event& sent = send.Await();
  EXPECT_EQ(sent.type, WHARF_EVENT_SEND);
  EXPECT_EQ(sent.status, WHARF_OK);
  EXPECT_EQ(sent.endpoint, out_.id());
}

TEST_P(Messages, EverySizeReachesAPostedReceive) {
  for (const Memory from : kMemories) {
    for (const Memory to : kMemories) {
      ExpectEverySizeToArrive(from, to, /*receive_first=*/true);
    }
  }
}

TEST_P(Messages, EverySizeWaitsForALateReceive) {
  for (const Memory from : kMemories) {
    for (const Memory to : kMemories) {
      ExpectEverySizeToArrive(from, to, /*receive_first=*/false);
    }
  }
}

TEST_P(Messages, AnInlineSendCompletesAtOnceAndKeepsNothing) {
  const std::vector<std::byte> original = Pattern(WHARF_MAX_INLINE_BYTES, 1);
  std::vector<std::byte> source = original;
  EXPECT_EQ(out_.Send(kTag, source).returned(), WHARF_OK);
  EXPECT_EQ(near_->Query().pending_operations, 0);
  Erase(source);

  const MutableBytes buffer = far_client_.Zeroed(original.size());
  ASSERT_EQ(in_.Receive(kTag, buffer).Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(buffer, original));
}

TEST_P(Messages, ALongerSendWaitsForItsReceive) {
  const Operation send = out_.Send(kTag, near_client_.Filled(WHARF_MAX_INLINE_BYTES + 1));
  far_.AwaitMessage(Tag(kTag));
  RoundTrip();
  EXPECT_FALSE(send.done());

  EXPECT_EQ(in_.Receive(kTag, far_client_.Zeroed(WHARF_MAX_INLINE_BYTES + 1)).Result(), WHARF_OK);
  EXPECT_EQ(send.Result(), WHARF_OK);
}

TEST_P(Messages, ARendezvousWaitsForItsReceiveAtAnyLength) {
  for (const size_t size : {size_t{0}, size_t{1}}) {
    const Bytes message = near_client_.Filled(size);
    const Operation send = out_.Lend(kTag, message);
    far_.AwaitMessage(Tag(kTag));
    RoundTrip();
    EXPECT_FALSE(send.done());

    const MutableBytes buffer = far_client_.Zeroed(size);
    EXPECT_EQ(in_.Receive(kTag, buffer).Result(), WHARF_OK);
    EXPECT_EQ(send.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(buffer, message));
  }
}

TEST_P(Messages, TheBufferOfACompletedSendCanBeReused) {
  const std::vector<std::byte> original = Pattern(kLargeBytes, 1);
  for (const Memory from : kMemories) {
    for (const Memory to : kMemories) {
      const MutableBytes source = near_client_.Zeroed(kLargeBytes, from);
      const MutableBytes buffer = far_client_.Zeroed(kLargeBytes, to);
      FillPattern(source, 1);
      const Operation receive = in_.Receive(kTag, buffer);
      ASSERT_EQ(out_.Send(kTag, source).Result(), WHARF_OK);
      FillPattern(source, 2);

      ASSERT_EQ(receive.Result(), WHARF_OK);
      EXPECT_TRUE(SameBytes(buffer, original)) << from << " to " << to;
    }
  }
}

TEST_P(Messages, MatchInTheOrderSentWhateverTheirSizes) {
  constexpr size_t kSizes[] = {0, 8, 300, 4000, WHARF_MAX_INLINE_BYTES, 20'000, 70'000};
  const MutableBytes sources[] = {near_client_.Filled(80'000),
                                  near_client_.Filled(80'000, Memory::kRegion)};
  std::mt19937 random(1);
  std::vector<Bytes> messages;
  std::vector<MutableBytes> buffers;
  std::vector<Operation> receives;
  for (size_t i = 0; i < Scaled(500); ++i) {
    messages.emplace_back(sources[random() % 2].subspan(i, kSizes[random() % std::size(kSizes)]));
    buffers.push_back(far_client_.Zeroed(messages.back().size()));
    out_.Send(kTag, messages.back());
    // The receiver falls behind and catches up, so some messages are unexpected and some not.
    while (receives.size() < buffers.size() && random() % 3 != 0) {
      receives.push_back(in_.Receive(kTag, buffers[receives.size()]));
    }
  }
  while (receives.size() < buffers.size()) {
    receives.push_back(in_.Receive(kTag, buffers[receives.size()]));
  }

  for (size_t i = 0; i < messages.size(); ++i) {
    ASSERT_EQ(receives[i].Result(), WHARF_OK) << i;
    ASSERT_TRUE(SameBytes(buffers[i], messages[i])) << i;
  }
}

TEST_P(Messages, TruncationFailsOnlyThatReceive) {
  for (const size_t size : kInlineAndLarge) {
    for (const Memory memory : kMemories) {
      for (const size_t capacity : {size_t{0}, size - 1}) {
        SCOPED_TRACE(testing::Message() << size << " bytes into " << capacity << " of " << memory);
        const Bytes message = near_client_.Filled(size, memory);
        const MutableBytes buffer = far_client_.Zeroed(size, memory);
        const Operation send = out_.Send(kTag, message);
        const Event& event = in_.Receive(kTag, buffer.first(capacity)).Await();

        EXPECT_EQ(event.status, WHARF_ERR_TRUNCATED);
        EXPECT_EQ(event.length, size);
        EXPECT_TRUE(SameBytes(buffer.first(capacity), message.first(capacity)));
        EXPECT_TRUE(AllZero(buffer.subspan(capacity)));
        EXPECT_EQ(send.Result(), WHARF_OK);
      }
    }
  }
  EXPECT_FALSE(far_->Probe({}));
  EXPECT_TRUE(CarriesMessages(connection_));
}

TEST_P(Messages, GatherAndScatterNeedNotAgree) {
  for (const size_t size : kInlineAndLarge) {
    for (const Memory memory : kMemories) {
      const MutableBytes message = near_client_.Filled(size, memory);
      const MutableBytes buffer = far_client_.Zeroed(size, memory);
      // Both arrays are gone before the message moves.
      const Operation receive = far_.ReceiveParts({}, Cut(buffer, {0, 3, size / 2, size / 2}));
      const Operation send = out_.SendParts(kTag, Cut(message, {1, 1, size / 3, size - 1, size}));

      ASSERT_EQ(receive.Result(), WHARF_OK);
      ASSERT_EQ(send.Result(), WHARF_OK);
      EXPECT_TRUE(SameBytes(buffer, message)) << size << " bytes of " << memory;
    }
  }
}

TEST_P(Messages, PartsMayMixHeapAndRegions) {
  constexpr size_t kPartBytes = 100'000;
  std::vector<MutableBytes> sources;
  std::vector<MutableBytes> buffers;
  std::vector<iovec> gather;
  std::vector<iovec> scatter;
  for (size_t i = 0; i < 4; ++i) {
    gather.push_back(Part(sources.emplace_back(near_client_.Filled(kPartBytes, kMemories[i % 2]))));
    scatter.push_back(Part(buffers.emplace_back(far_client_.Zeroed(kPartBytes, kMemories[i / 2]))));
  }
  out_.SendParts(kTag, gather);

  ASSERT_EQ(far_.ReceiveParts({}, scatter).Result(), WHARF_OK);
  for (size_t i = 0; i < sources.size(); ++i) {
    EXPECT_TRUE(SameBytes(buffers[i], sources[i])) << i;
  }
}

TEST_P(Messages, NoPartsMakeAnEmptyMessage) {
  EXPECT_EQ(out_.SendParts(kTag, {}).returned(), WHARF_OK);
  const Event& event = far_.ReceiveParts({}, {}).Await();
  EXPECT_EQ(event.status, WHARF_OK);
  EXPECT_EQ(event.tag, kTag);
  EXPECT_EQ(event.length, 0);
}

TEST_P(Messages, CarryImmediateData) {
  for (const size_t size : {size_t{0}, size_t{WHARF_MAX_INLINE_BYTES}, kLargeBytes}) {
    for (const uint64_t immediate : {uint64_t{0}, ~kTag}) {
      const MutableBytes message = near_client_.Filled(size);
      const MutableBytes buffer = far_client_.Zeroed(size);
      out_.SendParts(kTag, Cut(message, {}), {.immediate = immediate});
      const Event probed = far_.AwaitMessage({});
      const Event received = in_.Receive(kTag, buffer).Await();

      for (const Event& event : {probed, received}) {
        EXPECT_EQ(event.flags, WHARF_EVENT_HAS_IMMEDIATE);
        EXPECT_EQ(event.immediate, immediate);
        EXPECT_EQ(event.length, size);
      }
      EXPECT_TRUE(SameBytes(buffer, message));
    }
  }
}

TEST_P(Messages, AWorkerCanSendToItself) {
  const auto [out, in] = Connect(near_, near_);
  for (const size_t size : kInlineAndLarge) {
    for (const Memory memory : kMemories) {
      const Bytes message = near_client_.Filled(size, memory);
      const MutableBytes buffer = near_client_.Zeroed(size, memory);
      out.Send(kTag, message);
      const Event& event = near_.Receive({}, buffer).Await();

      EXPECT_EQ(event.status, WHARF_OK);
      EXPECT_EQ(event.endpoint, in.id());
      EXPECT_TRUE(SameBytes(buffer, message));
    }
  }
}

TEST_P(Messages, AnImmediateSurvivesOnBothSidesOfTheShortEncoding) {
  constexpr uint64_t kLimit = UINT32_MAX;
  const MutableBytes data = near_client_.Filled(8);
  const iovec whole = Part(data);
  for (const uint64_t value : {uint64_t{0}, kLimit - 2, kLimit - 1, kLimit, UINT64_MAX}) {
    const MutableBytes buffer = far_client_.Zeroed(data.size());
    out_.SendParts(kTag, {&whole, 1}, {.immediate = value});
    const Event& event = in_.Receive(kTag, buffer).Await();
    EXPECT_EQ(event.flags, WHARF_EVENT_HAS_IMMEDIATE);
    EXPECT_EQ(event.immediate, value);
    EXPECT_TRUE(SameBytes(buffer, data));
  }
}

TEST_P(Messages, AConfirmedInlineSendCompletesOnArrival) {
  const MutableBytes data = near_client_.Filled(WHARF_MAX_INLINE_BYTES, Memory::kRegion);
  const MutableBytes buffer = far_client_.Zeroed(data.size());
  const iovec whole = Part(data);
  const Operation send = out_.SendParts(kTag, {&whole, 1}, {.immediate = 7, .confirmed = true});
  EXPECT_EQ(send.returned(), WHARF_PENDING);
  EXPECT_EQ(send.Result(), WHARF_OK);
  EXPECT_EQ(far_->Query().unexpected_messages, 1);
  EXPECT_EQ(in_.Receive(kTag, buffer).Await().immediate, 7);
  EXPECT_TRUE(SameBytes(buffer, data));
}

TEST_P(Messages, AConfirmedSendCompletesWithTheDataInPlaceAndOutlivesItsReceiver) {
  for (const Memory memory : kMemories) {
    for (const size_t size : {size_t{100}, size_t{20'000}, kLargeBytes}) {
      std::optional<TestWorker> leaver(std::in_place, driver_, far_client_);
      const auto [out, in] = Connect(near_, *leaver);
      const MutableBytes data = near_client_.Filled(size, memory);
      const MutableBytes buffer = far_client_.Zeroed(size, memory);
      const iovec whole = Part(data);
      const Operation receive = in.Receive(kTag, buffer);
      const Operation send = out.SendParts(kTag, {&whole, 1}, {.confirmed = true});
      driver_.Until([&] { return send.done() || receive.done(); });
      // An inline message may be kept until a GPU has done with the buffer.
      if (memory == Memory::kDevice && size <= WHARF_MAX_INLINE_BYTES) {
        receive.Await();
      }
      EXPECT_TRUE(SameBytes(buffer, data));
      receive.Await();
      leaver.reset();
      EXPECT_EQ(send.Result(), WHARF_OK);
    }
  }
}

// Each side repeats one small buffer, and then has a tail that a 32-bit offset would miss.
TEST_P(Messages, MayBeLongerThanFourGibibytes) {
  if (slow()) {
    GTEST_SKIP() << "it would take minutes under a sanitizer or an emulator";
  }
  constexpr size_t kRepeats = 4096;
  const MutableBytes body = near_client_.Filled(kMiB);
  const MutableBytes tail = near_client_.Filled(kLargeBytes);
  const MutableBytes body_buffer = far_client_.Zeroed(body.size());
  const MutableBytes tail_buffer = far_client_.Zeroed(tail.size());
  std::vector<iovec> gather(kRepeats, Part(body));
  std::vector<iovec> scatter(kRepeats, Part(body_buffer));
  gather.push_back(Part(tail));
  scatter.push_back(Part(tail_buffer));
  driver_.set_patience(4 * kPatience);

  out_.SendParts(kTag, gather);
  const Event& event = far_.ReceiveParts({}, scatter).Await();

  EXPECT_EQ(event.status, WHARF_OK);
  EXPECT_EQ(event.length, (uint64_t{4} << 30) + tail.size());
  EXPECT_TRUE(SameBytes(body_buffer, body));
  EXPECT_TRUE(SameBytes(tail_buffer, tail));
}

}  // namespace
}  // namespace wharf::test
