#include "tests/support/traffic.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "tests/support/bytes.h"

namespace wharf::test {
namespace {

// A round of messages has two large ones, and fits a channel's first credit.
constexpr size_t kMessagesPerRound = 24;
constexpr size_t kMaxSmallBytes = 2 * kKiB;
constexpr size_t kAdditionsPerRound = 8;

void Insist(const testing::AssertionResult& result, const char* what) {
  if (!result) {
    throw std::runtime_error(std::string(what) + " is wrong: " + result.message());
  }
}

}  // namespace

Traffic::Traffic(Connection connection, TestClient& sender, TestClient& receiver,
                 size_t large_bytes, uint64_t seed)
    : connection_(connection),
      large_bytes_(large_bytes),
      random_(seed),
      sent_patterns_{sender.Filled(2 * large_bytes),
                     sender.Filled(2 * large_bytes, Memory::kRegion)},
      inboxes_{receiver.Zeroed(2 * large_bytes + kMessagesPerRound * kMaxSmallBytes),
               receiver.Zeroed(inboxes_[0].size(), Memory::kRegion)},
      put_target_(receiver.Zeroed(large_bytes, Memory::kRegion)),
      get_source_(receiver.Filled(2 * large_bytes, Memory::kRegion)),
      get_target_(sender.Zeroed(large_bytes, Memory::kRegion)),
      put_handle_(connection.in.worker().Export(put_target_)),
      get_handle_(connection.in.worker().Export(get_source_)),
      counter_handle_(connection.in.worker().Export(receiver.Zeroed(8, Memory::kRegion))),
      previous_(sender.Zeroed(kAdditionsPerRound * sizeof(uint64_t), Memory::kHeap)) {}

bool Traffic::Kind::has_ended() const { return std::ranges::all_of(operations, &Operation::done); }

void Traffic::Kind::Check() {
  for (const Operation& operation : operations) {
    if (const Status status = operation.Result(); status != WHARF_OK) {
      throw Error(status, std::string("an operation failed: ") + wharf_status_string(status));
    }
  }
  if (!operations.empty()) {
    check();
    operations.clear();
    ++rounds;
  }
}

bool Traffic::is_due() const { return std::ranges::any_of(kinds_, &Kind::has_ended); }

void Traffic::Step() {
  // Within a node some kinds end at once, and would keep the others from ever making progress.
  connection_.out.worker().driver().Turn();
  for (Kind& kind : kinds_) {
    if (kind.has_ended()) {
      kind.Check();
      (this->*kind.start)(kind);
    }
  }
}

void Traffic::RunUntil(const std::function<bool()>& condition, Caller caller) {
  Driver& driver = connection_.out.worker().driver();
  for (Step(); !condition(); Step()) {
    driver.Until([&] { return is_due() || condition(); }, caller);
  }
}

void Traffic::RunRound(Caller caller) {
  const auto before = kinds_;
  const auto is_ahead = [](const Kind& now, const Kind& then) {
    return now.rounds >= then.rounds + 2;
  };
  RunUntil([&] { return std::ranges::equal(kinds_, before, is_ahead); }, caller);
}

void Traffic::Finish() {
  for (Kind& kind : kinds_) {
    kind.Check();
  }
  Insist(testing::AssertionResult(!connection_.in.worker()->Probe({.from = connection_.in.id()}))
             << "there is one more",
         "the number of messages");
}

uint64_t Traffic::rounds() const { return std::ranges::min(kinds_, {}, &Kind::rounds).rounds; }

Bytes Traffic::Sample(Bytes pattern, size_t length) {
  return pattern.subspan(random_() % (pattern.size() - length), length);
}

void Traffic::StartMessages(Kind& kind) {
  struct Expected {
    Operation receive;
    uint64_t tag;
    Bytes sent;
    Bytes buffer;
  };
  std::vector<Expected> expected;
  MutableBytes room = inboxes_[random_() % 2];
  for (size_t i = 0; i < kMessagesPerRound; ++i) {
    const size_t length = i % (kMessagesPerRound / 2) == 5
                              ? large_bytes_ - random_() % (large_bytes_ / 2)
                              : random_() % kMaxSmallBytes;
    const Bytes sent = Sample(sent_patterns_[random_() % 2], length);
    // It takes any tag, so that a message out of turn shows.
    const Operation receive =
        connection_.in.worker().Receive({.from = connection_.in.id()}, room.first(length));
    expected.push_back({receive, messages_, sent, room.first(length)});
    kind.operations.push_back(receive);
    kind.operations.push_back(connection_.out.Send(messages_++, sent));
    room = room.subspan(length);
  }
  kind.check = [expected = std::move(expected)] {
    for (const auto& [receive, tag, sent, buffer] : expected) {
      const Event& event = receive.Await();
      Insist(testing::AssertionResult(event.tag == tag) << event.tag << " came for " << tag,
             "the order of messages");
      Insist(SameBytes(buffer.first(event.length), sent), "a message");
    }
  };
}

void Traffic::StartPut(Kind& kind) {
  const Bytes data = Sample(sent_patterns_[random_() % 2], 1 + random_() % large_bytes_);
  kind.operations.push_back(connection_.out.Put(data, put_handle_));
  kind.check = [this, data] { Insist(SameBytes(put_target_.first(data.size()), data), "a put"); };
}

void Traffic::StartGet(Kind& kind) {
  const Bytes data = Sample(get_source_, 1 + random_() % large_bytes_);
  const MutableBytes buffer = get_target_.first(data.size());
  kind.operations.push_back(connection_.out.Get(
      buffer, get_handle_, static_cast<uint64_t>(data.data() - get_source_.data())));
  kind.check = [buffer, data] { Insist(SameBytes(buffer, data), "a get"); };
}

void Traffic::StartAtomics(Kind& kind) {
  const std::span found(reinterpret_cast<uint64_t*>(previous_.data()), kAdditionsPerRound);
  for (uint64_t& previous : found) {
    kind.operations.push_back(connection_.out.FetchAdd(counter_handle_, 0, 1, &previous));
  }
  kind.check = [this, found] {
    std::ranges::sort(found);
    for (const uint64_t previous : found) {
      Insist(testing::AssertionResult(previous == additions_) << previous << ", not " << additions_,
             "the counter");
      ++additions_;
    }
  };
}

}  // namespace wharf::test
