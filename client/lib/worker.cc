#include "client/lib/worker.h"

#include <sys/timerfd.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "proto/address.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

// A system call every so many polls finds the parked rings that have woken.
constexpr uint32_t kPollsPerCheck = 64;
constexpr uint32_t kTurnsPerClockReading = 32;
// A GPU signals no descriptor, so a sleeper looks this often while operations wait for one.
constexpr Duration kGpuPollPause = std::chrono::microseconds(100);

}  // namespace

Worker::Worker(Client& client, WorkerPapers papers, WorkerAttachment attachment,
               const WorkerOptions& options)
    : client(client),
      address(Address{client.node_address(), "", attachment.id}.ToString()),
      papers(std::move(papers)),
      connection(std::move(attachment.connection)),
      daemon(*this, segment(), std::move(attachment.doorbell)),
      inbox(*this, events, options.max_unexpected_bytes),
      spin_(options.spin),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
  wakeup_drainer_.fd = wakeup_.fd();
  timer_drainer_.fd = timer_.get();
  if (!wakeup_ || !timer_ || !loop.Watch(wakeup_.fd(), EPOLLIN, wakeup_drainer_) ||
      !loop.Watch(timer_.get(), EPOLLIN, timer_drainer_)) {
    throw Failure::FromErrno("creating a worker's descriptors");
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): it parses only records that it wrote itself.
Worker::~Worker() {
  connector.UnlistenAll();
  exports.WithdrawFromDaemon();
  outgoing_staging.RemoveRegions();
  sink_staging.RemoveRegions();

  for (Channel* channel : channels.all()) {
    channel->SendBacklog();
    if (channel->direct() != nullptr) {
      channel->direct()->Leave();
    }
  }
  connection.Close();
  daemon.AwaitBuffers();
}

void Worker::Drainer::OnReady(uint32_t /*epoll_events*/) {
  eventfd_t count = 0;
  eventfd_read(fd, &count);
}

int Worker::Progress(std::span<wharf_event_t> output) { return Poll(output, CoarseNow()); }

[[gnu::always_inline]] inline int Worker::Poll(std::span<wharf_event_t> output, TimePoint now) {
  events.Open(output);
  // By the clock as well as by count, so that rare calls still notice a dead peer.
  if (now != last_check_ || armed_ || (duplexes.has_parked() && ++polls_ % kPollsPerCheck == 0))
      [[unlikely]] {
    CheckDescriptors(now);
  }
  worked_ = duplexes.Poll();
  if (!stalled_channels.empty()) [[unlikely]] {
    worked_ |= PumpStalled();
  }
  return events.Close();
}

void Worker::CheckDescriptors(TimePoint now) {
  last_check_ = now;
  if (std::exchange(armed_, false)) {
    duplexes.Disarm();
  }
  loop.Dispatch();
  duplexes.ParkIdle(Clock::now());
  channels.Sweep();
  if (daemon.lost()) [[unlikely]] {
    daemon.ReturnIfDue();
  }
  if (const TimePoint due = client.registrations().NextRelease(registration_idle());
      due != TimePoint::max() && Clock::now() >= due) {
    client.registrations().ReleaseIdle(registration_idle());
  }
}

Duration Worker::registration_idle() const {
  return std::chrono::milliseconds(segment().registration_idle_ms.load(std::memory_order_relaxed));
}

bool Worker::PumpStalled() {
  bool moved = false;
  for (Channel* channel = stalled_channels.front(); channel != nullptr;) {
    Channel* next = stalled_channels.After(*channel);
    moved |= channel->Pump();
    channel = next;
  }
  operations.Run();
  return moved;
}

int Worker::Wait(std::span<wharf_event_t> output, Duration timeout) {
  const auto worth_polling = [this] {
    return duplexes.MayHaveInput() || !stalled_channels.empty();
  };
  std::optional<TimePoint> deadline;
  spinner_.Reset();
  for (uint32_t turn = 0;; ++turn) {
    const TimePoint now = turn % kTurnsPerClockReading == 0 ? CoarseNow() : last_check_;
    if (const int count = Poll(output, now); count != 0) {
      return count;
    }
    if (woken_.load(std::memory_order_relaxed) && woken_.exchange(false)) {
      return 0;
    }
    if (!deadline) {
      deadline = timeout == Duration::max() ? TimePoint::max() : After(Clock::now(), timeout);
    }
    const Duration spin =
        spin_.value_or(Duration(segment().spin_ns.load(std::memory_order_relaxed)));
    if (!worked_ && timeout > Duration::zero() && spinner_.Spin(spin, worth_polling) &&
        spinner_.last_reading() < *deadline) {
      continue;
    }
    if (*deadline != TimePoint::max() && Clock::now() >= *deadline) {
      return 0;
    }
    if (worked_) {
      spinner_.Reset();
    } else {
      Sleep(*deadline);
    }
  }
}

// Returns the time by which to poll again, or nothing if there is work.
std::optional<TimePoint> Worker::Arm() {
  // A call since the last progress may have freed what a stalled channel waits for.
  if (events.has_waiting() || (!stalled_channels.empty() && PumpStalled())) {
    return std::nullopt;
  }
  // Progress looks at registrations once a clock tick, so a sleep of less than that is of no use.
  TimePoint by = client.registrations().NextRelease(registration_idle());
  by = by == TimePoint::max() ? by : std::max(by, Clock::now() + std::chrono::milliseconds(1));
  for (Channel* channel = stalled_channels.front(); channel != nullptr;
       channel = stalled_channels.After(*channel)) {
    if (channel->awaits_gpu()) {
      by = Clock::now() + kGpuPollPause;
      break;
    }
  }
  by = std::min(by, daemon.next_try());
  const std::optional<TimePoint> look_again = duplexes.Arm();
  return look_again ? std::optional(std::min(*look_again, by)) : std::nullopt;
}

void Worker::Sleep(TimePoint deadline) {
  const std::optional<TimePoint> look_again = Arm();
  if (!look_again) {
    return;
  }
  channels.Sweep();
  // An earlier Dispatch() may have drained the descriptor of a wake-up that is still unanswered.
  if (!woken_.load()) {
    const TimePoint until = std::min(deadline, *look_again);
    loop.Dispatch(until == TimePoint::max() ? Duration::max()
                                            : std::max(until - Clock::now(), Duration::zero()));
  }
  duplexes.Disarm();
}

bool Worker::ArmDescriptor() {
  const std::optional<TimePoint> look_again = Arm();
  if (!look_again) {
    return false;
  }
  armed_ = true;
  if (*look_again != TimePoint::max()) {
    const itimerspec once{.it_interval = {},
                          .it_value = ToTimespec(look_again->time_since_epoch())};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
  }
  if (woken_.exchange(false)) {
    wakeup_.Signal();
  }
  return true;
}

void Worker::Wake() {
  const int interrupted_errno = errno;
  woken_.store(true);
  wakeup_.Signal();
  errno = interrupted_errno;
}

}  // namespace wharf::client
