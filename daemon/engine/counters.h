#ifndef WHARF_DAEMON_ENGINE_COUNTERS_H_
#define WHARF_DAEMON_ENGINE_COUNTERS_H_

#include <cstdint>
#include <map>
#include <string>

namespace wharf::daemon {

// Plain integers: only the engine touches them.
struct Counters {
  uint64_t records_sent = 0;
  uint64_t records_received = 0;
  uint64_t records_held = 0;
  uint64_t frames_sent = 0;
  uint64_t frames_received = 0;
  uint64_t frames_dropped = 0;
  uint64_t bytes_replayed = 0;
  uint64_t inline_bytes_copied = 0;
  uint64_t bulk_bytes_read = 0;
  uint64_t bulk_bytes_carried = 0;
  uint64_t bulk_bytes_copied = 0;
  uint64_t accesses_served = 0;
  uint64_t accesses_refused = 0;
  uint64_t lanes_started = 0;
  uint64_t lane_errors = 0;
  uint64_t links_failed = 0;
  uint64_t workers_evicted = 0;
  uint64_t engine_sleeps = 0;

  std::map<std::string, uint64_t> ByName() const {
    return {
        {"records_sent", records_sent},
        {"records_received", records_received},
        {"records_held", records_held},
        {"frames_sent", frames_sent},
        {"frames_received", frames_received},
        {"frames_dropped", frames_dropped},
        {"bytes_replayed", bytes_replayed},
        {"inline_bytes_copied", inline_bytes_copied},
        {"bulk_bytes_read", bulk_bytes_read},
        {"bulk_bytes_carried", bulk_bytes_carried},
        {"bulk_bytes_copied", bulk_bytes_copied},
        {"accesses_served", accesses_served},
        {"accesses_refused", accesses_refused},
        {"lanes_started", lanes_started},
        {"lane_errors", lane_errors},
        {"links_failed", links_failed},
        {"workers_evicted", workers_evicted},
        {"engine_sleeps", engine_sleeps},
    };
  }
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_COUNTERS_H_
