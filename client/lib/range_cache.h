// The memory-type cache: what is known of the address space without asking a driver. It holds only
// ranges whose end it will hear of, so it cannot go stale.
#ifndef WHARF_CLIENT_LIB_RANGE_CACHE_H_
#define WHARF_CLIENT_LIB_RANGE_CACHE_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "client/lib/address_index.h"
#include "wharf/wharf.h"

namespace wharf::client {

struct Region;

struct AddressRange {
  bool Holds(uintptr_t address, size_t length) const {
    const size_t offset = address - start;
    return offset < size && length <= size - offset;
  }

  uintptr_t start = 0;
  size_t size = 0;
};

struct KnownRange : AddressRange {
  wharf_memory_type_t type = WHARF_MEMORY_UNKNOWN;
  int device = WHARF_UNKNOWN_DEVICE;
  Region* region = nullptr;  // Null if the application announced it.
  void* context = nullptr;   // The GPU driver's.
};

// A client's regions and announcements, none overlapping. Safe from any thread.
class RangeTable {
 public:
  // `complete`: the application announces all memory that is not plain host memory.
  explicit RangeTable(bool complete) : complete_(complete) {}

  // A region displaces what was announced there, which must have been freed. An announcement that
  // overlaps anything is refused.
  bool Add(const KnownRange& range);
  // Returns its size, if a range starts there and is that region's or, for null, an announcement.
  std::optional<size_t> Remove(uintptr_t start, const Region* region);

 private:
  friend class RangeCache;

  struct Snapshot {
    // Sorted. The first is an empty one at zero, so that every address follows some start.
    std::vector<KnownRange> ranges;
    AddressIndex starts;
  };

  void Changed();
  void MakeSnapshot();

  const bool complete_;
  std::mutex mutex_;
  std::map<uintptr_t, KnownRange> ranges_;
  // Made once the lookups since the last change have cost about as much as making it does.
  std::shared_ptr<const Snapshot> snapshot_;
  size_t lookups_without_snapshot_ = 0;
  std::atomic<uint64_t> version_ = 0;
};

// One worker's view of the table. It takes the lock only for a while after a change.
class RangeCache {
 public:
  // The first byte is in a known range, whose type or device may still be unknown.
  struct Hit {
    const KnownRange* range;  // Valid until the next call.
    bool covers;              // Whether the last byte is too.
  };
  // It is in none, and the cache is complete: host memory.
  struct Miss {};
  struct CannotTell {};
  using Answer = std::variant<Hit, Miss, CannotTell>;

  // While `switched_off` is not zero, announcements count for nothing.
  RangeCache(RangeTable& table, const std::atomic<uint32_t>& switched_off)
      : table_(table), switched_off_(switched_off) {}

  Answer Find(const void* data, size_t length);

  // Whether Find() has lately shown that these bytes are host memory, and still would.
  bool RemembersAsHost(const void* data, size_t length) const {
    const auto address = reinterpret_cast<uintptr_t>(data);
    return recent_hosts_[SlotOf(address)].Holds(address, length) && stamp_ == CurrentStamp();
  }

 private:
  static constexpr size_t kRecentHosts = 64;

  static size_t SlotOf(uintptr_t address) { return (address >> 21) % kRecentHosts; }
  uint64_t CurrentStamp() const {
    return table_.version_.load(std::memory_order_acquire) << 1 |
           (switched_off_.load(std::memory_order_relaxed) & 1);
  }
  Answer FindInTable(uintptr_t address, size_t length);
  // `range` is the last that starts at or before the address, and `next` the start after it.
  Answer Classify(uintptr_t address, size_t length, const KnownRange& range, uintptr_t next);

  RangeTable& table_;
  const std::atomic<uint32_t>& switched_off_;
  uint64_t stamp_ = UINT64_MAX;
  std::shared_ptr<const RangeTable::Snapshot> snapshot_;
  KnownRange found_;  // By FindInTable().
  std::array<AddressRange, kRecentHosts> recent_hosts_{};
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_RANGE_CACHE_H_
