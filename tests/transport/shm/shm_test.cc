#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "proto/status.h"
#include "transport/os/unix_socket.h"
#include "transport/os/wakeup.h"
#include "transport/shm/duplex.h"
#include "transport/shm/memfd.h"
#include "transport/shm/ring.h"

namespace wharf {
namespace {

using Memory = decltype(WorkerSegment::to_daemon);
using Armed = RingConsumer::Armed;

class RingTest : public testing::Test {
 protected:
  // The record's bytes all equal the low byte of its number.
  bool Write(uint32_t number, size_t length = kSlotBytes) {
    std::byte* record = producer_.Reserve(length);
    if (record != nullptr) {
      std::fill(record + sizeof(RecordHeader), record + length, static_cast<std::byte>(number));
      producer_.Publish({static_cast<uint16_t>(length), RecordType::kMessage, 0, number});
    }
    return record != nullptr;
  }
  // Returns whether the producer had to be woken.
  bool ReadAll() {
    bool wake = false;
    while (const std::optional<Record> record = consumer_.Peek()) {
      consumer_.Pop(*record);
      wake |= consumer_.ReturnRoom();
    }
    return wake;
  }
  void Fill() {
    while (Write(1)) {
    }
  }

  std::unique_ptr<Memory> memory_ = std::make_unique<Memory>();
  RingProducer producer_{*memory_};
  RingConsumer consumer_{*memory_};
};

TEST_F(RingTest, DeliversRecordsOfAnyLengthOnceAndInOrder) {
  std::mt19937 random(1);
  std::deque<size_t> lengths;
  uint32_t written = 0;
  for (uint32_t read = 0; read < 20'000;) {
    const size_t most = random() % 4 == 0 ? kMaxRecordBytes : 100;
    const size_t length = sizeof(RecordHeader) + random() % (most - sizeof(RecordHeader) + 1);
    // Long spells of each, so that the ring is often full and often empty.
    if (random() % 10 < (read / 500 % 2 == 0 ? 7U : 3U)) {
      if (Write(written, length)) {
        lengths.push_back(length);
        ++written;
      } else {
        ASSERT_FALSE(lengths.empty()) << "an empty ring refused " << length << " bytes";
      }
      continue;
    }
    const std::optional<Record> record = consumer_.Peek();
    ASSERT_EQ(record.has_value(), !lengths.empty());
    if (record) {
      ASSERT_EQ(record->channel(), read);
      ASSERT_EQ(record->length(), lengths.front());
      ASSERT_EQ(std::ranges::count(record->contents(), static_cast<std::byte>(read)),
                std::ssize(record->contents()));
      consumer_.Pop(*record);
      consumer_.ReturnRoom();
      lengths.pop_front();
      ++read;
    }
  }
}

TEST_F(RingTest, AProducerStaysInsideWhateverTheConsumerWrites) {
  std::mt19937 random(2);
  int accepted = 0;
  for (int i = 0; i < 20'000; ++i) {
    memory_->control.returned = static_cast<uint32_t>(random());
    const size_t length = sizeof(RecordHeader) + random() % kMaxPayloadBytes;
    if (const std::byte* record = producer_.Reserve(length)) {
      ASSERT_GE(record, memory_->data.data());
      ASSERT_LT(record + Footprint(length), memory_->data.data() + memory_->data.size());
      producer_.Publish({static_cast<uint16_t>(length), RecordType::kMessage, 0, 0});
      ++accepted;
    }
  }
  EXPECT_GT(accepted, 1000);
}

TEST_F(RingTest, AConsumerRefusesImpossibleLengths) {
  for (const size_t length : {size_t{0}, sizeof(RecordHeader) - 1, kMaxRecordBytes + 1}) {
    const RecordHeader header{static_cast<uint16_t>(length), RecordType::kMessage, 0, 0};
    CopyBytes(memory_->data.data(), BytesOf(header));
    EXPECT_THROW(consumer_.Peek(), ProtocolViolation) << length;
  }
}

TEST_F(RingTest, AConsumerRefusesARecordThatRunsPastTheEnd) {
  Fill();
  ReadAll();
  const RecordHeader header{2 * kSlotBytes, RecordType::kMessage, 0, 0};
  CopyBytes(&memory_->data[consumer_.offset()], BytesOf(header));
  EXPECT_THROW(consumer_.Peek(), ProtocolViolation);
}

TEST_F(RingTest, ASleepingConsumerIsWokenOnce) {
  ASSERT_TRUE(Write(1));
  EXPECT_FALSE(producer_.ConsumerNeedsWaking());
  EXPECT_EQ(consumer_.Arm(), Armed::kNo);
  ReadAll();
  ASSERT_EQ(consumer_.Arm(), Armed::kYes);
  ASSERT_TRUE(Write(2));
  EXPECT_TRUE(producer_.ConsumerNeedsWaking());
  EXPECT_FALSE(producer_.ConsumerNeedsWaking());
}

TEST_F(RingTest, AConsumerThatWasStreamingMustLookAgain) {
  Fill();
  ReadAll();
  EXPECT_EQ(consumer_.Arm(), Armed::kButLookAgain);
  EXPECT_EQ(consumer_.Arm(), Armed::kYes);
}

TEST_F(RingTest, AProducerIsWokenForRoomOnlyIfItSleeps) {
  Fill();
  EXPECT_FALSE(ReadAll());
  EXPECT_FALSE(producer_.Arm()) << "room came before it could sleep";
  Fill();
  EXPECT_TRUE(producer_.Arm());
  EXPECT_TRUE(ReadAll());
}

class CountingDuplex final : public Duplex {
 public:
  using Duplex::Duplex;

  size_t polls = 0;
  size_t records = 0;
  bool hung_up = false;

 private:
  bool Poll() override {
    ++polls;
    const size_t taken = Read(kWholeRing, [](const Record& /*record*/) { return true; });
    records += taken;
    return taken != 0;
  }
  void OnHangUp() override { hung_up = true; }
};

// Two ends, each in a set of its own.
struct DuplexPair {
  DuplexPair(DuplexSet& near_set, DuplexSet& far_set) {
    auto [one, other] = SocketPair(SOCK_STREAM);
    near.emplace(near_set, RingProducer(segment->to_daemon), RingConsumer(segment->to_worker),
                 Doorbell::BetweenWorkers(std::move(one)));
    far.emplace(far_set, RingProducer(segment->to_worker), RingConsumer(segment->to_daemon),
                Doorbell::BetweenWorkers(std::move(other)));
  }

  std::unique_ptr<WorkerSegment> segment = std::make_unique<WorkerSegment>();
  std::optional<CountingDuplex> near;
  std::optional<CountingDuplex> far;
};

class DuplexTest : public testing::Test {
 protected:
  static constexpr OutgoingRecord kRecord{
      {sizeof(RecordHeader), RecordType::kMessage, 0, 0}, {}, {}};

  EventLoop near_loop_;
  EventLoop far_loop_;
  DuplexSet near_{near_loop_};
  DuplexSet far_{far_loop_};
};

TEST_F(DuplexTest, IdleOnesAreNotPolledUntilTheirDoorbellRings) {
  std::deque<DuplexPair> pairs;
  for (int i = 0; i < 10; ++i) {
    pairs.emplace_back(near_, far_);
  }
  far_.ParkIdle(Clock::now());
  far_.Poll();
  EXPECT_EQ(pairs[3].far->polls, 0U);

  ASSERT_TRUE(pairs[3].near->TryWrite(kRecord));
  pairs[3].near->Notify();
  pairs[5].near.reset();
  far_loop_.Dispatch();
  far_.Poll();
  EXPECT_EQ(pairs[3].far->records, 1U);
  EXPECT_EQ(pairs[4].far->polls, 0U);
  EXPECT_TRUE(pairs[5].far->hung_up);
}

// Both sides sleep whenever they can, with no timeout of their own: a lost wake-up hangs this.
TEST_F(DuplexTest, NoWakeUpIsLostInEitherDirection) {
  constexpr size_t kRecords = 300'000;
  DuplexPair pair(near_, far_);
  const auto sleep = [](DuplexSet& set, EventLoop& loop) {
    if (const std::optional<TimePoint> wake_by = set.Arm()) {
      loop.Dispatch(*wake_by == TimePoint::max()
                        ? Duration::max()
                        : std::max(*wake_by - Clock::now(), Duration::zero()));
      set.Disarm();
    }
  };
  const std::jthread producer([&] {
    std::mt19937 random(3);
    for (size_t sent = 0; sent < kRecords; ++sent) {
      while (!pair.near->TryWrite(kRecord)) {
        sleep(near_, near_loop_);
      }
      pair.near->Notify();
      if (random() % 2000 == 0) {
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 100));
      }
    }
  });
  while (pair.far->records < kRecords) {
    if (!far_.Poll()) {
      sleep(far_, far_loop_);
    }
  }
  EXPECT_EQ(pair.far->records, kRecords);
}

TEST(Doorbell, OfTheDaemonHearsEachRingAndAcceptsNoBytes) {
  auto [near, far] = SocketPair(SOCK_STREAM);
  Fd event(eventfd(0, 0));
  const int workers_socket = far.get();
  Doorbell worker = Doorbell::ToDaemon(std::move(far), Fd(dup(event.get())), nullptr);
  const Doorbell daemon = Doorbell::ToWorker(std::move(near), std::move(event));
  struct Ignoring final : Watcher {
    void OnReady(uint32_t /*epoll_events*/) override {}
  } watcher;
  EventLoop loop;
  ASSERT_TRUE(loop.Watch(daemon.watched_fd(), daemon.watched_events(), watcher));
  for (int i = 0; i < 3; ++i) {
    EXPECT_FALSE(loop.Dispatch());
    worker.Ring();
    EXPECT_TRUE(loop.Dispatch());
  }
  EXPECT_EQ(send(workers_socket, "x", 1, MSG_NOSIGNAL), -1);
  daemon.Ring();
  EXPECT_TRUE(worker.Answer());
}

TEST(Doorbell, BringsAWorkerTheProcessOfADaemonThatHasTakenOver) {
  auto [near, far] = SocketPair(SOCK_STREAM);
  Doorbell worker = Doorbell::ToDaemon(std::move(far), Fd(), std::make_shared<const Fd>());
  const Wakeup stands_for_process;
  Doorbell::ToWorker(std::move(near), Fd()).Introduce(Fd(dup(stands_for_process.fd())));
  while (worker.Answer()) {
  }
  EXPECT_FALSE(Await(worker.daemon(), POLLIN, TimePoint()));
  stands_for_process.Signal();
  EXPECT_TRUE(Await(worker.daemon(), POLLIN, TimePoint()));
}

TEST(Memfd, IsMappedOnlyIfItsPagesCannotVanish) {
  const Fd memfd(memfd_create("test", MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(memfd.get(), 8192), 0);
  EXPECT_THROW(MapMemfd(memfd.get(), Pages::kOnDemand), Failure);
  SealAndFill(memfd.get());
  EXPECT_EQ(MapMemfd(memfd.get(), Pages::kAllPresent).bytes().size(), 8192U);
  EXPECT_THROW(MapMemfd(memfd.get(), Pages::kAllPresent, 8193), Failure);
  EXPECT_NE(ftruncate(memfd.get(), 0), 0);
}

TEST(Memfd, WithHolesIsNotChargedToWhoeverMapsIt) {
  EXPECT_THROW(MapMemfd(CreateMemfd("test", 8192).get(), Pages::kAllPresent), Failure);
}

}  // namespace
}  // namespace wharf
