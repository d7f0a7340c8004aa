// Who gets the wire: priorities, then weights between classes, then fair shares within a class.
#ifndef WHARF_DAEMON_ENGINE_SCHEDULER_H_
#define WHARF_DAEMON_ENGINE_SCHEDULER_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/engine/bulk_window.h"
#include "daemon/engine/outbox.h"

namespace wharf::daemon {

class Scheduler;

// Decides which of the classes that lead to one peer sends next. Each priority has a window of its
// own, so no class waits for a lower one's data to land, and none is ever shut out.
class PeerQueue final : public Flushable {
 public:
  PeerQueue(Reactor& reactor, const Scheduler& scheduler, bool loops_back)
      : reactor_(reactor), scheduler_(scheduler), loops_back_(loops_back) {}

  bool empty() const { return outboxes_.empty(); }
  void Add(Outbox& outbox);
  void Remove(Outbox& outbox);
  void SortByPriority();

  // Sends all that the windows and rate limits allow.
  void Pump();
  uint64_t InFlight(uint8_t priority) const;
  void OnAcknowledged(uint8_t priority, const Flight& flight) {
    windows_[priority].OnAcknowledged(flight, reactor_.now());
  }

 private:
  using Band = std::span<Outbox* const>;

  void Flush() override { Pump(); }
  Duration TargetDelay(Band band) const;
  bool PumpBand(Band band, uint64_t window_bytes) const;

  Reactor& reactor_;
  const Scheduler& scheduler_;
  const bool loops_back_;
  std::vector<Outbox*> outboxes_;  // Highest priority first.
  std::array<BulkWindow, kPriorities> windows_;
};

// Gives each link that has channels an outbox, and keeps what they share across the node.
class Scheduler {
 public:
  // A class counts as active for this long after it has carried data.
  static constexpr Duration kActivity = std::chrono::seconds(1);
  static constexpr Duration kSilence = std::chrono::milliseconds(250);

  explicit Scheduler(Reactor& reactor) : reactor_(reactor) {}

  // Other threads may use it.
  Meters& meters() { return meters_; }

  // Gives it an outbox, unless it has one.
  void Add(Link& link);
  void Join(Channel& channel);
  // Its channels have left.
  void Remove(const Link& link);

  // The peer is sending much on this link.
  void OnBulkArriving(Link& link) const;
  void OnPolicyChanged();
  void Tick();

  bool HasActivityAbove(uint8_t priority) const;
  // Whether anyone but one client, on one link, has a channel to another node.
  bool is_shared() const { return senders_ > 1; }

 private:
  ClassState& StateOf(const std::string& name);
  void Configure(const std::string& name, ClassState& state);

  Reactor& reactor_;
  Meters meters_;
  std::array<TimePoint, kPriorities> active_at_{};
  size_t senders_ = 0;
  std::map<std::string, ClassState> classes_;
  // Nothing within the node touches the wire, so there all classes are equal and unlimited.
  TimePoint local_activity_;
  size_t local_senders_ = 0;
  ClassState local_class_{.active_at = &local_activity_, .senders = &local_senders_};
  std::map<uint64_t, std::shared_ptr<PeerQueue>> peers_;  // By node.
  std::map<const Link*, Outbox> outboxes_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_SCHEDULER_H_
