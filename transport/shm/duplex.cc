#include "transport/shm/duplex.h"

#include <algorithm>
#include <utility>

#include "proto/status.h"

namespace wharf {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

// A store leaves its core in well under a microsecond, so a short spin all but always finds the
// unannounced record. The later look is what the protocol relies on.
constexpr Duration kFirstLook = 2us;
constexpr Duration kSecondLook = 1ms;

constexpr Duration kSweepPeriod = 10ms;
// Polling this few costs less than a doorbell.
constexpr size_t kNeverParked = 4;

}  // namespace

Duplex::Duplex(DuplexSet& set, RingProducer out, RingConsumer in, Doorbell doorbell)
    : out_(out), in_(in), set_(set), doorbell_(std::move(doorbell)) {
  Start();
}

void Duplex::Restart(RingProducer out, RingConsumer in, Doorbell doorbell) {
  out_ = out;
  in_ = in;
  doorbell_ = std::move(doorbell);
  Start();
}

void Duplex::Start() {
  if (doorbell_ && !set_.loop_.Watch(doorbell_.watched_fd(), doorbell_.watched_events(), *this)) {
    throw Failure::FromErrno("watching a doorbell");
  }
  stopped_ = active_ = false;
  Activate();
  ++set_.size_;
}

Duplex::~Duplex() { StopPolling(); }

void Duplex::StopPolling() {
  if (!std::exchange(stopped_, true)) {
    set_.loop_.Unwatch(doorbell_.watched_fd(), *this);
    std::erase(set_.active_, this);
    --set_.size_;
  }
}

void Duplex::OnReady(uint32_t /*epoll_events*/) {
  if (!doorbell_.Answer()) {
    StopPolling();
    OnHangUp();
    return;
  }
  Activate();
}

void Duplex::Activate() {
  if (!active_ && !stopped_) {
    set_.active_.push_back(this);
    active_ = true;
    Disarm();
  }
}

bool Duplex::Arm() {
  if (ignores_input_) {
    return out_.Arm();
  }
  const RingConsumer::Armed armed = in_.Arm();
  if (armed == RingConsumer::Armed::kButLookAgain) {
    const TimePoint now = Clock::now();
    look_again_at_ = now + kSecondLook;
    while (in_.empty() && Clock::now() < now + kFirstLook) {
    }
  }
  return armed != RingConsumer::Armed::kNo && in_.empty() && out_.Arm();
}

void Duplex::Disarm() {
  in_.Disarm();
  out_.Disarm();
}

std::optional<TimePoint> DuplexSet::Arm() {
  const TimePoint now = Clock::now();
  TimePoint wake_by = TimePoint::max();
  for (Duplex* duplex : active_) {
    if (!duplex->Arm()) {
      Disarm();
      return std::nullopt;
    }
    if (duplex->look_again_at_ > now) {
      wake_by = std::min(wake_by, duplex->look_again_at_);
    }
  }
  return wake_by;
}

void DuplexSet::Disarm() {
  for (Duplex* duplex : active_) {
    duplex->Disarm();
  }
}

void DuplexSet::ParkIdle(TimePoint now) {
  if (active_.size() <= kNeverParked || now < next_sweep_) {
    return;
  }
  next_sweep_ = now + kSweepPeriod;
  std::erase_if(active_, [now](Duplex* duplex) {
    const uint32_t offset = duplex->in_.offset();
    const bool silent = std::exchange(duplex->offset_at_sweep_, offset) == offset;
    duplex->active_ =
        !(silent && duplex->doorbell_ && duplex->Arm() && duplex->look_again_at_ <= now);
    if (duplex->active_) {
      duplex->Disarm();
    }
    return !duplex->active_;
  });
}

}  // namespace wharf
