// Sleeping, waking, and workers on several threads.
#include <poll.h>
#include <sys/epoll.h>

#include <array>
#include <chrono>
#include <future>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/contract/contract.h"
#include "tests/support/system_call.h"
#include "transport/os/fd.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;

constexpr int kPatienceMilliseconds = kPatience / 1ms;
constexpr auto kSpin = 20us;

// These return a worker's next event. Neither has a timer that would cover up a lost wake-up.
Event NextByWait(TestWorker& worker) {
  Event event = {};
  if (worker->Wait({&event, 1}, kPatience).empty()) {
    throw std::runtime_error("wharf_wait() slept through an event");
  }
  return event;
}

Event NextByEpoll(TestWorker& worker) {
  const Fd epoll(CheckCall(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  epoll_event interest = {.events = EPOLLIN, .data = {}};
  CheckCall(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, worker->fd(), &interest), "epoll_ctl");
  Event event = {};
  while (worker->Progress({&event, 1}).empty()) {
    if (worker->Arm() == WHARF_OK &&
        epoll_wait(epoll.get(), &interest, 1, kPatienceMilliseconds) == 0) {
      throw std::runtime_error("the descriptor stayed quiet with an event due");
    }
  }
  return event;
}

class Waiting : public ContractTest {
 protected:
  using NextEvent = Event (*)(TestWorker&);

  // One side of a ping-pong. It pauses at random, for times around the other side's spin limit and
  // now and then past the daemons' as well.
  static void Bounce(const TestEndpoint& endpoint, bool serves, size_t rounds, NextEvent next) {
    std::mt19937 random(serves ? 1 : 2);
    for (uint64_t turn = 0; turn < 2 * rounds; ++turn) {
      if ((turn % 2 == 0) == serves) {
        const Duration limit = random() % 32 == 0 ? 25 * kSpin : 2 * kSpin;
        const TimePoint until = Clock::now() + limit * (random() % 100) / 100;
        while (Clock::now() < until) {
        }
        ASSERT_EQ(endpoint.ref().Send(turn, {}), WHARF_OK);
      } else {
        ASSERT_EQ(endpoint.ref().Receive(turn, {}), WHARF_PENDING);
        const Event event = next(endpoint.worker());
        ASSERT_EQ(event.type, WHARF_EVENT_RECEIVE);
        ASSERT_EQ(event.status, WHARF_OK);
      }
    }
  }

  void PingPong(NextEvent next) {
    TestWorker left(driver_, near_client_, {.spin = kSpin});
    TestWorker right(driver_, far_client_, {.spin = kSpin});
    const Connection connection = Connect(left, right);
    const size_t rounds = Scaled(3000);
    auto other = std::async(std::launch::async, Bounce, connection.in, false, rounds, next);
    Bounce(connection.out, true, rounds, next);
    other.get();
  }

  std::array<Event, 4> events_ = {};
};
WHARF_ON_EVERY_BED(Waiting);

TEST_P(Waiting, EndsWithNoEventAfterTheTimeout) {
  for (const Duration spin : {Duration(), kNoSpin, kForever}) {
    Worker worker = near_client_.CreateWorker({.spin = spin});
    EXPECT_TRUE(worker.Wait(events_, 0ns).empty());
    const TimePoint start = Clock::now();
    EXPECT_TRUE(worker.Wait(events_, 5ms).empty());
    EXPECT_GE(Clock::now() - start, 5ms);
  }
}

TEST_P(Waiting, EventsBeyondTheCapacityAreKept) {
  for (uint64_t tag = 0; tag < 10; ++tag) {
    ASSERT_EQ(in_.ref().Receive(tag, {}), WHARF_PENDING);
    ASSERT_EQ(out_.ref().Send(tag, {}), WHARF_OK);
  }
  for (uint64_t tag = 0; tag < 10; ++tag) {
    EXPECT_EQ(NextByWait(far_).tag, tag);
  }
}

TEST_P(Waiting, AWakeEndsOnlyTheNextSleep) {
  near_->Wake();
  TimePoint start = Clock::now();
  EXPECT_TRUE(near_->Wait(events_, kPatience).empty());
  EXPECT_LT(Clock::now() - start, kPatience);

  start = Clock::now();
  EXPECT_TRUE(near_->Wait(events_, 5ms).empty());
  EXPECT_GE(Clock::now() - start, 5ms);
}

TEST_P(Waiting, AWakeFromAnotherThreadIsNeverLost) {
  for (const Duration spin : {Duration(kSpin), kNoSpin, kForever}) {
    Worker worker = near_client_.CreateWorker({.spin = spin});
    for (size_t round = 0; round < Scaled(100); ++round) {
      const std::jthread waker([&] { worker.Wake(); });
      const TimePoint start = Clock::now();
      ASSERT_TRUE(worker.Wait(events_, kPatience).empty());
      ASSERT_LT(Clock::now() - start, kPatience);
    }
  }
}

TEST_P(Waiting, TheDescriptorIsQuietUntilThereIsWork) {
  Worker worker = near_client_.CreateWorker();
  pollfd descriptor = {.fd = worker.fd(), .events = POLLIN, .revents = 0};
  const auto stays_quiet = [&] {
    return worker.Progress(events_).empty() && worker.Arm() == WHARF_OK &&
           poll(&descriptor, 1, 0) == 0;
  };
  for (int round = 0; round < 2; ++round) {
    // The library cannot tell whether a wake came before the sleep ended, so it may end one more.
    EXPECT_TRUE(stays_quiet() || stays_quiet());
    worker.Wake();
    EXPECT_EQ(poll(&descriptor, 1, kPatienceMilliseconds), 1);
  }
}

TEST_P(Waiting, ArmingIsRefusedWhileAnEventWaits) {
  const Operation receive = in_.Receive(1, {});
  ASSERT_EQ(far_->Cancel(receive.context()), WHARF_OK);
  EXPECT_EQ(far_->Arm(), WHARF_ERR_BUSY);
}

TEST_P(Waiting, NoWakeUpIsLostInWait) { PingPong(NextByWait); }

TEST_P(Waiting, NoWakeUpIsLostInEpoll) { PingPong(NextByEpoll); }

// Each side sleeps whenever it can, so every return of credit or ring space has to wake it.
TEST_P(Waiting, SleepersAreWokenForRoomAndForEachPieceOfALargeMessage) {
  const size_t count = Scaled(2000);
  const auto size_of = [](uint64_t tag) { return tag % 100 == 99 ? kLargeBytes : 4000; };
  const Bytes message = near_client_.Filled(kLargeBytes);
  const MutableBytes buffer = far_client_.Zeroed(kLargeBytes);
  auto receiver = std::async(std::launch::async, [&] {
    for (uint64_t tag = 0; tag < count; ++tag) {
      ASSERT_EQ(in_.ref().Receive(tag, buffer), WHARF_PENDING);
      ASSERT_EQ(NextByEpoll(far_).length, size_of(tag));
    }
  });

  for (uint64_t tag = 0; tag < count; ++tag) {
    Status status = WHARF_OK;
    while ((status = out_.ref().Send(tag, message.first(size_of(tag)))) == WHARF_WOULD_BLOCK) {
      ASSERT_EQ(NextByEpoll(near_).type, WHARF_EVENT_WRITABLE);
    }
    if (status == WHARF_PENDING) {
      ASSERT_EQ(NextByEpoll(near_).type, WHARF_EVENT_SEND);
    }
  }
  receiver.get();
  EXPECT_TRUE(SameBytes(buffer, message));
}

TEST_P(Waiting, ThreadsShareAClientAndItsRegions) {
  constexpr size_t kThreads = 4;
  constexpr size_t kSize = 100'000;
  const MutableBytes shared = far_client_.Filled(kSize, Memory::kRegion);
  const auto run = [&] {
    Driver driver;
    TestWorker left(driver, near_client_);
    TestWorker right(driver, far_client_);
    const auto [out, in] = Connect(left, right);
    const Handle handle = right.Export(shared, WHARF_READ);
    for (size_t round = 0; round < Scaled(30); ++round) {
      const Region fetched = near_client_.AllocateRegion(kSize);
      const Region returned = far_client_.AllocateRegion(kSize);
      ASSERT_EQ(out.Get(fetched.bytes().first(kSize), handle).Result(), WHARF_OK);
      out.Send(round, fetched.bytes());
      in.Receive(round, returned.bytes());
      driver.AwaitAllResults();
      ASSERT_TRUE(SameBytes(returned.bytes().first(kSize), shared));
    }
  };
  std::vector<std::future<void>> threads(kThreads);
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, run);
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

}  // namespace
}  // namespace wharf::test
