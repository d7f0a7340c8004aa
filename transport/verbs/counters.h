#ifndef WHARF_TRANSPORT_VERBS_COUNTERS_H_
#define WHARF_TRANSPORT_VERBS_COUNTERS_H_

#include <atomic>
#include <cstdint>

namespace wharf::verbs {

// Has one writer at a time, so adding needs no locked instruction. Any thread may read it.
class Counter {
 public:
  void Add(uint64_t amount = 1) { value_.store(value() + amount, std::memory_order_relaxed); }
  uint64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

// One device's.
struct Counters {
  // Written under the locks of SharedQueues.
  Counter qps_created;
  Counter qps_destroyed;
  Counter receive_buffers_recovered;
  // Written by the engine.
  Counter doorbells;
  Counter work_requests;
  Counter signalled;
  Counter inlined;
  Counter reads;
  Counter receives;
  Counter async_events;
  Counter strays;
  Counter datagrams_repeated;
  Counter dcis_created;
  Counter dcis_taken_back;
  Counter dci_waits;
  // A pool is destroyed off the engine.
  std::atomic<uint64_t> dcis_live = 0;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_COUNTERS_H_
