#ifndef WHARF_TESTS_SOFTNIC_WORLD_H_
#define WHARF_TESTS_SOFTNIC_WORLD_H_

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "tests/softnic/bridge.h"
#include "tests/softnic/objects.h"

namespace wharf::softnic {

// The inside of a Network: its time, its NICs and the wire. Methods need `mutex`.
class World {
 public:
  explicit World(NetworkOptions options);
  ~World();

  static World* newest();

  Nic& AddNic(const NicOptions& options);
  Nic& FindNic(const std::string& name) const;
  const std::vector<std::unique_ptr<Nic>>& nics() const { return nics_; }

  TimePoint now() const { return options_.real_time ? Clock::now() : now_; }
  TimePoint next_event() const {
    return events_.empty() ? TimePoint::max() : events_.begin()->first;
  }
  void At(TimePoint time, std::function<void()> event);
  void RunUntil(TimePoint time);
  bool real_time() const { return options_.real_time; }
  uint64_t Random() { return random_(); }
  // This one takes `mutex` itself.
  void RunOffloaded();

  void Transmit(Nic& from, Packet packet);
  // What ARP would answer.
  std::optional<Mac> Ask(const Nic& from, Ip address) const;

  // Never the same twice, so a stale key or QP number names nothing.
  uint32_t NextNumber() { return ++last_number_; }
  uint64_t NextConnection();
  void Violation(const std::string& what) const;
  // The errno that FailVerb() has asked for, or zero.
  static int InjectedError(Nic& nic, const std::string& verb);

  std::mutex mutex;
  std::condition_variable event_acknowledged;
  Faults faults;
  std::deque<absl::AnyInvocable<void()>> offloaded;  // Unless it runs in real time.

 private:
  bool Chance(double probability);
  Duration WireTime(const Packet& packet) const;
  void Arrive(Packet packet);
  void Pump(const std::stop_token& stop);

  const NetworkOptions options_;
  World* const older_;
  std::mt19937_64 random_;
  TimePoint now_{std::chrono::hours(1)};
  std::multimap<TimePoint, std::function<void()>> events_;
  std::vector<std::unique_ptr<Nic>> nics_;
  std::map<Ip, Nic*> by_address_;
  uint32_t last_number_;
  uint64_t last_connection_ = 0;

  std::optional<Bridge> bridge_;
  Wakeup wakeup_;
  TimePoint pump_wakes_at_ = TimePoint::min();
  std::jthread pump_;
};

inline World& WorldOf(const ibv_context* context) { return *NicOf(context).world; }
inline std::unique_lock<std::mutex> Lock(const ibv_context* context) {
  return std::unique_lock(WorldOf(context).mutex);
}

}  // namespace wharf::softnic

#endif  // WHARF_TESTS_SOFTNIC_WORLD_H_
