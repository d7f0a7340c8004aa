// How much each client sends to each peer in each class, and what holds it up. The engine writes;
// readers add up on their own threads, and never wait for it or make it wait.
#ifndef WHARF_DAEMON_ENGINE_METERS_H_
#define WHARF_DAEMON_ENGINE_METERS_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/engine/traffic.h"
#include "transport/os/clock.h"

namespace wharf::daemon {

// One client's, on one link.
struct Meter {
  // There is one writer, so this needs no locked instruction.
  template <typename T>
  static void Add(std::atomic<T>& value, std::type_identity_t<T> amount) {
    value.store(value.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  void Queue(int64_t bytes, TimePoint now) {
    const std::chrono::duration<double> elapsed = now - queue_changed_at;
    const auto queued = static_cast<double>(queued_bytes.load(std::memory_order_relaxed));
    Add(queued_byte_seconds, queued * elapsed.count());
    Add(queued_bytes, bytes);
    queue_changed_at = now;
  }

  std::atomic<uint64_t> bytes_sent = 0;
  std::atomic<uint64_t> bytes_received = 0;
  std::atomic<int64_t> queued_bytes = 0;
  std::atomic<double> queued_byte_seconds = 0;
  std::atomic<int32_t> channels_without_credit = 0;
  std::atomic<bool> closed = false;  // Releases the last values to Meters::Sweep().
  TimePoint queue_changed_at{};

  // Set before Meters::Add().
  PerAxis<std::string> names{};
  std::shared_ptr<const std::atomic<Wait>> link_wait{};  // What queued bytes wait for.
};

class Meters {
 public:
  // On the engine. Returns true if it is time that another thread called Read().
  bool Add(std::shared_ptr<const Meter> meter);
  // On any other thread.
  TrafficReport Read();

 private:
  using List = std::vector<std::shared_ptr<const Meter>>;
  static constexpr size_t kMinSweep = 1024;

  void Sweep();

  std::mutex fresh_mutex_;  // Held for one push or one swap.
  List fresh_;
  size_t sweep_at_ = kMinSweep;

  std::mutex reader_mutex_;
  List open_;
  TrafficReport closed_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_METERS_H_
