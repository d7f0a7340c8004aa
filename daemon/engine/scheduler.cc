#include "daemon/engine/scheduler.h"

#include <algorithm>
#include <functional>

namespace wharf::daemon {
namespace {

// While a priority has more to send than its window takes, each lower one gets this part of it.
constexpr uint64_t kWindowsPerLowerWindow = 32;
// Among equals, the queue need only be short enough that the order of turns decides who gets what.
constexpr int kSharedDelayFactor = 10;

uint8_t PriorityOf(const Outbox* outbox) { return outbox->settings().priority; }

}  // namespace

void PeerQueue::Add(Outbox& outbox) {
  outboxes_.push_back(&outbox);
  SortByPriority();
}

void PeerQueue::Remove(Outbox& outbox) {
  std::erase(outboxes_, &outbox);
  reactor_.FlushLater(*this);
}

void PeerQueue::SortByPriority() { std::ranges::sort(outboxes_, std::greater(), PriorityOf); }

uint64_t PeerQueue::InFlight(uint8_t priority) const {
  uint64_t bytes = 0;
  for (const Outbox* outbox : outboxes_) {
    bytes += PriorityOf(outbox) == priority ? outbox->in_flight() : 0;
  }
  return bytes;
}

Duration PeerQueue::TargetDelay(Band band) const {
  if (loops_back_) {
    return BulkWindow::kNoTarget;
  }
  const Duration delay = reactor_.policy().queue_delay;
  if (scheduler_.HasActivityAbove(PriorityOf(band.front())) ||
      std::ranges::any_of(band, &Outbox::is_asked_to_yield)) {
    return delay;
  }
  return scheduler_.is_shared() ? kSharedDelayFactor * delay : BulkWindow::kNoTarget;
}

void PeerQueue::Pump() {
  uint64_t left_over = 0;  // By a higher priority, if one is waiting.
  for (Band rest = outboxes_; !rest.empty();) {
    const uint8_t priority = PriorityOf(rest.front());
    const Band band =
        rest.first(static_cast<size_t>(std::ranges::count(rest, priority, PriorityOf)));
    rest = rest.subspan(band.size());
    BulkWindow& window = windows_[priority];
    window.Aim(TargetDelay(band), reactor_.now());
    if (left_over != 0) {
      PumpBand(band, left_over);
    } else if (PumpBand(band, window.bytes())) {
      left_over = std::max(window.bytes() / kWindowsPerLowerWindow, BulkWindow::kMinBytes / 2);
    }
  }
  // No event says that a link has gone silent, and so has freed its part of a window.
  if (outboxes_.size() > 1 && std::ranges::any_of(outboxes_, &Outbox::has_work)) {
    reactor_.TickBy(reactor_.now() + Scheduler::kSilence);
  }
}

// Returns whether the window holds something back.
bool PeerQueue::PumpBand(Band band, uint64_t window_bytes) const {
  const uint64_t piece_bytes =
      std::clamp<uint64_t>(window_bytes / 2, BulkWindow::kMinBytes / 2, kMaxChunkBytes);
  for (;;) {
    const uint64_t in_flight = InFlight(PriorityOf(band.front()));
    const bool has_room = in_flight == 0 || in_flight + piece_bytes / 2 <= window_bytes;
    Outbox* next = nullptr;
    for (Outbox* outbox : band) {
      if (outbox->CanServe() && (next == nullptr || outbox->lead < next->lead)) {
        next = outbox;
      }
    }
    for (Outbox* outbox : band) {
      outbox->SetRoom(piece_bytes, /*open=*/has_room && next == nullptr);
    }
    if (next == nullptr || !has_room) {
      return next != nullptr;
    }
    // A class that had nothing to send has saved nothing up.
    const double level = next->lead;
    for (Outbox* outbox : band) {
      outbox->lead = std::max(outbox->lead - level, 0.0);
    }
    next->lead = static_cast<double>(next->Serve()) / next->settings().weight;
  }
}

void Scheduler::Add(Link& link) {
  if (link.outbox == nullptr) {
    std::shared_ptr<PeerQueue>& peer = peers_[link.peer().node_id];
    if (!peer) {
      peer = std::make_shared<PeerQueue>(reactor_, *this, link.loops_back());
    }
    ClassState& state = link.loops_back() ? local_class_ : StateOf(link.traffic_class());
    outboxes_.try_emplace(&link, reactor_, link, state, peer);
  }
}

void Scheduler::Join(Channel& channel) {
  Add(*channel.link);
  channel.link->outbox->Join(channel.flow, channel.worker->client(), meters_);
}

void Scheduler::Remove(const Link& link) {
  if (outboxes_.erase(&link) != 0 && peers_.at(link.peer().node_id)->empty()) {
    peers_.erase(link.peer().node_id);
  }
}

ClassState& Scheduler::StateOf(const std::string& name) {
  const auto [entry, added] = classes_.try_emplace(name);
  if (added) {
    Configure(name, entry->second);
  }
  return entry->second;
}

void Scheduler::Configure(const std::string& name, ClassState& state) {
  const auto& classes = reactor_.policy().classes;
  if (const auto entry = classes.find(name); entry != classes.end()) {
    if (state.settings.bytes_per_second != entry->second.bytes_per_second) {
      state.bucket = {};
      state.refilled_at = {};
    }
    state.settings = entry->second;
  }
  state.senders = &senders_;
  state.active_at = &active_at_[state.settings.priority];
}

void Scheduler::OnPolicyChanged() {
  for (auto& [name, state] : classes_) {
    Configure(name, state);
  }
  for (auto& [link, outbox] : outboxes_) {
    outbox.OnPolicyChanged();
  }
  for (const auto& [node, peer] : peers_) {
    peer->SortByPriority();
    reactor_.FlushLater(*peer);
  }
}

bool Scheduler::HasActivityAbove(uint8_t priority) const {
  return std::ranges::any_of(std::span(active_at_).subspan(priority + 1U), [this](TimePoint at) {
    return at != TimePoint() && reactor_.now() - at < kActivity;
  });
}

void Scheduler::OnBulkArriving(Link& link) const {
  Outbox* outbox = link.outbox;
  if (outbox == nullptr || link.loops_back()) {
    return;
  }
  outbox->NoteActivity();
  if (HasActivityAbove(PriorityOf(outbox)) && outbox->TakeYieldTurn()) {
    link.Send(MakeRecord(0, wire::Yield{}));
  }
}

void Scheduler::Tick() {
  for (auto& [name, state] : classes_) {
    while (!state.line.empty() && reactor_.now() >= state.refilled_at) {
      std::ranges::min(state.line, {}, &Outbox::rank)->TakeTurn();
    }
    if (!state.line.empty()) {
      reactor_.TickBy(state.refilled_at);
    }
  }
  for (auto& [link, outbox] : outboxes_) {
    outbox.PublishWait();
    if (outbox.has_work()) {
      reactor_.FlushLater(outbox.peer());
    }
  }
}

}  // namespace wharf::daemon
