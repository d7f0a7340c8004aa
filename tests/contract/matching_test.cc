// Which receive gets which message.
#include <algorithm>
#include <list>
#include <random>
#include <vector>

#include "tests/contract/contract.h"

namespace wharf::test {
namespace {

class Matching : public ContractTest {
 protected:
  // These messages are empty, and told apart by their immediate data.
  static Operation Send(const TestEndpoint& endpoint, uint64_t tag, uint64_t serial,
                        bool rendezvous = false) {
    return endpoint.SendParts(tag, {}, {.immediate = serial, .rendezvous = rendezvous});
  }
  Operation Post(Match match) { return far_.Receive(match, {}); }
  static uint64_t SerialOf(const Operation& receive) {
    EXPECT_EQ(receive.Result(), WHARF_OK);
    return receive.Await().immediate;
  }
  void Cancel(const Operation& receive) {
    EXPECT_EQ(far_->Cancel(receive.context()), WHARF_OK);
    EXPECT_EQ(receive.Result(), WHARF_ERR_CANCELLED);
  }
};
WHARF_ON_EVERY_BED(Matching);

TEST_P(Matching, EveryBitOfAnExactTagCounts) {
  for (uint64_t bit = 0; bit < 64; ++bit) {
    Send(out_, uint64_t{1} << bit, bit);
  }
  for (uint64_t bit = 64; bit-- > 0;) {
    EXPECT_EQ(SerialOf(Post(Tag(uint64_t{1} << bit))), bit);
  }
}

TEST_P(Matching, BitsOutsideTheMaskAreIgnoredOnBothSides) {
  const Operation receive = Post({.tag = 0xab11, .mask = 0xff00});
  Send(out_, 0xac11, 1);
  Send(out_, 0x7ab22, 2);

  EXPECT_EQ(SerialOf(receive), 2);
  EXPECT_EQ(receive.Await().tag, 0x7ab22);
  EXPECT_EQ(SerialOf(Post({.tag = 0x1234, .mask = WHARF_ANY_TAG})), 1);
}

TEST_P(Matching, AReceiveFromOneEndpointIgnoresTheOthers) {
  const Connection other = Connect(near_, far_);
  const Operation from_other = Post(Tag(7, other.in.id()));
  Send(out_, 7, 1);
  Send(other.out, 7, 2);

  EXPECT_EQ(SerialOf(from_other), 2);
  const Operation from_any = Post(Tag(7));
  EXPECT_EQ(SerialOf(from_any), 1);
  EXPECT_EQ(from_any.Await().endpoint, in_.id());
}

TEST_P(Matching, TheOldestReceiveWinsWhateverItsKind) {
  const Match kinds[] = {Tag(7), Tag(7, in_.id()), {.tag = 7, .mask = 0xf}, {.from = in_.id()}};
  for (size_t first = 0; first < std::size(kinds); ++first) {
    std::vector<Operation> receives;
    receives.reserve(std::size(kinds));
    for (size_t i = 0; i < std::size(kinds); ++i) {
      receives.push_back(Post(kinds[(first + i) % std::size(kinds)]));
    }
    for (size_t i = 0; i < receives.size(); ++i) {
      Send(out_, 7, i);
      EXPECT_EQ(SerialOf(receives[i]), i);
    }
  }
}

TEST_P(Matching, AReceiveNeverCompletesInline) {
  Send(out_, 7, 1);
  far_.AwaitMessage({});
  EXPECT_EQ(Post({}).returned(), WHARF_PENDING);
}

TEST_P(Matching, AProbeLeavesTheMessageInPlace) {
  EXPECT_FALSE(far_->Probe({}));
  out_.Send(7, near_client_.Filled(33));

  const Event found = far_.AwaitMessage({});
  EXPECT_EQ(found.tag, 7);
  EXPECT_EQ(found.length, 33);
  EXPECT_EQ(found.endpoint, in_.id());
  EXPECT_FALSE(far_->Probe(Tag(8)));
  EXPECT_EQ(in_.Receive(7, far_client_.Zeroed(33)).Result(), WHARF_OK);
  EXPECT_FALSE(far_->Probe({}));
}

TEST_P(Matching, AClaimedMessageIsKeptFromOtherReceives) {
  for (const size_t size : {size_t{100}, kLargeBytes}) {
    const Bytes message = near_client_.Filled(size);
    out_.Send(7, message);
    far_.AwaitMessage(Tag(7));
    Message claimed = far_->Claim(Tag(7)).value();
    EXPECT_EQ(claimed.event().length, size);
    Send(out_, 7, 2);
    EXPECT_EQ(SerialOf(Post(Tag(7))), 2);

    const MutableBytes buffer = far_client_.Zeroed(size);
    EXPECT_EQ(far_.ReceiveClaimed(claimed, buffer).Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(buffer, message));
  }
}

TEST_P(Matching, DiscardingAClaimedMessageCompletesItsSend) {
  for (const size_t size : {size_t{100}, kLargeBytes}) {
    const Operation send = out_.Send(7, near_client_.Filled(size));
    far_.AwaitMessage(Tag(7));
    EXPECT_TRUE(far_->Claim(Tag(7)));

    EXPECT_EQ(send.Result(), WHARF_OK);
    EXPECT_FALSE(far_->Probe({}));
    EXPECT_EQ(far_->Query().unexpected_bytes, 0);
  }
}

TEST_P(Matching, ACancelledReceiveTakesNoMessage) {
  const MutableBytes buffer = far_client_.Zeroed(8);
  const Operation receive = in_.Receive(7, buffer);
  Cancel(receive);
  EXPECT_EQ(receive.Await().type, WHARF_EVENT_RECEIVE);
  EXPECT_EQ(far_->Cancel(receive.context()), WHARF_ERR_NOT_FOUND);

  out_.Send(7, near_client_.Filled(8));
  far_.AwaitMessage(Tag(7));
  EXPECT_TRUE(AllZero(buffer));
}

TEST_P(Matching, AMatchedReceiveCannotBeCancelled) {
  const Bytes message = near_client_.Filled(kLargeBytes);
  const MutableBytes buffer = far_client_.Zeroed(kLargeBytes);
  out_.Send(7, message);
  far_.AwaitMessage(Tag(7));
  const Operation receive = in_.Receive(7, buffer);

  EXPECT_EQ(far_->Cancel(receive.context()), WHARF_ERR_NOT_FOUND);
  EXPECT_EQ(receive.Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(buffer, message));
}

TEST_P(Matching, AHundredThousandReceivesMatchInReverse) {
  const size_t count = Scaled(100'000);
  std::vector<Operation> receives;
  receives.reserve(count);
  for (uint64_t tag = 0; tag < count; ++tag) {
    receives.push_back(Post(Tag(tag, tag % 2 == 0 ? WHARF_ANY_ENDPOINT : in_.id())));
  }
  EXPECT_EQ(far_->Query().pending_operations, count);
  for (uint64_t tag = count; tag-- > 0;) {
    Send(out_, tag, ~tag);
  }
  for (uint64_t tag = 0; tag < count; ++tag) {
    ASSERT_EQ(SerialOf(receives[tag]), ~tag);
  }
}

TEST_P(Matching, ManyUnexpectedMessagesMatchInReverse) {
  const size_t count = Scaled(30'000);
  for (uint64_t tag = 0; tag < count; ++tag) {
    Send(out_, tag, ~tag);
  }
  for (uint64_t tag = count; tag-- > 0;) {
    ASSERT_EQ(SerialOf(Post(Tag(tag))), ~tag);
  }
}

// Takes random steps on the far worker and on a reference: two lists, searched from the front.
class MatchingProperty : public Matching {
 protected:
  struct Sent {
    uint64_t tag;
    wharf_endpoint_t endpoint;
    uint64_t serial;
  };
  struct Posted {
    Match match;
    Operation receive;
  };

  static bool Matches(const Match& match, const Sent& sent) {
    return ((match.tag ^ sent.tag) & match.mask) == 0 &&
           (match.from == WHARF_ANY_ENDPOINT || match.from == sent.endpoint);
  }

  static void ExpectToDescribe(const Event& event, const Sent& sent) {
    EXPECT_EQ(event.status, WHARF_OK);
    EXPECT_EQ(event.immediate, sent.serial);
    EXPECT_EQ(event.tag, sent.tag);
    EXPECT_EQ(event.endpoint, sent.endpoint);
  }

  size_t Below(size_t limit) { return random_() % limit; }
  uint64_t RandomTag() { return Below(4) | Below(2) << 63; }
  const Connection& RandomConnection() { return connections_[Below(connections_.size())]; }
  Match RandomMatch() {
    constexpr uint64_t kMasks[] = {WHARF_EXACT_TAG, WHARF_EXACT_TAG,   WHARF_EXACT_TAG, 1, 3,
                                   ~uint64_t{1},    uint64_t{1} << 63, WHARF_ANY_TAG};
    return {.tag = RandomTag(),
            .mask = kMasks[Below(std::size(kMasks))],
            .from = Below(2) == 0 ? WHARF_ANY_ENDPOINT : RandomConnection().in.id()};
  }

  std::list<Sent>::iterator FindUnexpected(const Match& match) {
    return std::ranges::find_if(unexpected_,
                                [&](const Sent& sent) { return Matches(match, sent); });
  }

  // Waits for the message to arrive, which fixes its order among those of other endpoints.
  void StepSend() {
    const auto& [out, in] = RandomConnection();
    const Sent sent = {.tag = RandomTag(), .endpoint = in.id(), .serial = ++last_serial_};
    const auto taker = std::ranges::find_if(
        posted_, [&](const Posted& posted) { return Matches(posted.match, sent); });
    Send(out, sent.tag, sent.serial, /*rendezvous=*/Below(4) == 0);
    if (taker != posted_.end()) {
      ExpectToDescribe(taker->receive.Await(), sent);
      posted_.erase(taker);
    } else {
      unexpected_.push_back(sent);
      driver_.Until([&] { return far_->Query().unexpected_messages == unexpected_.size(); });
    }
  }

  void StepPost(const Match& match) {
    const Operation receive = Post(match);
    if (const auto found = FindUnexpected(match); found != unexpected_.end()) {
      ExpectToDescribe(receive.Await(), *found);
      unexpected_.erase(found);
    } else {
      posted_.push_back({match, receive});
    }
  }

  void StepProbe(const Match& match) {
    const std::optional<Event> probed = far_->Probe(match);
    const auto found = FindUnexpected(match);
    ASSERT_EQ(probed.has_value(), found != unexpected_.end());
    if (probed) {
      ExpectToDescribe(*probed, *found);
    }
  }

  void StepClaim(const Match& match) {
    std::optional<Message> claimed = far_->Claim(match);
    const auto found = FindUnexpected(match);
    ASSERT_EQ(claimed.has_value(), found != unexpected_.end());
    if (claimed) {
      ExpectToDescribe(claimed->event(), *found);
      if (Below(2) == 0) {
        ExpectToDescribe(far_.ReceiveClaimed(*claimed, {}).Await(), *found);
      }
      unexpected_.erase(found);
    }
  }

  void StepCancel() {
    if (!posted_.empty()) {
      const auto victim = std::next(posted_.begin(), static_cast<ptrdiff_t>(Below(posted_.size())));
      Cancel(victim->receive);
      posted_.erase(victim);
    }
  }

  void Step(size_t send_percent) {
    if (Below(100) < send_percent) {
      StepSend();
    } else if (const size_t choice = Below(10); choice < 6) {
      StepPost(RandomMatch());
    } else if (choice < 8) {
      StepProbe(RandomMatch());
    } else if (choice < 9) {
      StepClaim(RandomMatch());
    } else {
      StepCancel();
    }
  }

  std::mt19937_64 random_;
  TestWorker neighbour_{driver_, far_client_};
  // Two on one channel, one in another class, and one from another worker.
  const std::vector<Connection> connections_ = {connection_, Connect(near_, far_),
                                                Connect(near_, far_, {.traffic_class = "gold"}),
                                                Connect(neighbour_, far_)};
  std::list<Sent> unexpected_;
  std::list<Posted> posted_;
  uint64_t last_serial_ = 0;
};
WHARF_ON_EVERY_BED(MatchingProperty);

TEST_P(MatchingProperty, AgreesWithAReference) {
  constexpr size_t kSteps = 400;
  for (uint64_t seed = 1; seed <= Scaled(20); ++seed) {
    random_.seed(seed);
    for (size_t step = 0; step < kSteps; ++step) {
      // First one list grows, then the other.
      Step(/*send_percent=*/(step < kSteps / 2) == (seed % 2 == 0) ? 60 : 20);
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
    while (!posted_.empty()) {
      StepCancel();
    }
    while (!unexpected_.empty()) {
      StepPost({});
    }
    EXPECT_FALSE(far_->Probe({}));
    driver_.AwaitAllResults();
  }
}

}  // namespace
}  // namespace wharf::test
