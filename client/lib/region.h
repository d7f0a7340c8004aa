#ifndef WHARF_CLIENT_LIB_REGION_H_
#define WHARF_CLIENT_LIB_REGION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "client/lib/connection.h"
#include "proto/daemon_records.h"
#include "transport/os/mapping.h"

namespace wharf::client {

struct Region {
  // Seals, fills and maps the memfd, and gives it to the daemon. Throws Failure.
  Region(Connection& connection, int memfd);

  wire::LocalRange RangeOf(const std::byte* start, size_t length) const {
    return {id, static_cast<uint64_t>(start - mapping.bytes().data()), length};
  }

  Mapping mapping;
  uint64_t id = 0;
  std::atomic<uint32_t> uses = 0;
};

struct EndRegionUse {
  // Acquired by RegionTable::Remove().
  void operator()(Region* region) const { region->uses.fetch_sub(1, std::memory_order_release); }
};
// Keeps a region from being freed.
using RegionUse = std::unique_ptr<Region, EndRegionUse>;

inline RegionUse Use(Region* region) {
  if (region != nullptr) {
    region->uses.fetch_add(1, std::memory_order_relaxed);
  }
  return RegionUse(region);
}

// A client's regions, by address. Safe from any thread.
class RegionTable {
 public:
  void Add(Region& region);
  // False if it is in use.
  bool Remove(Region& region);

 private:
  friend class RegionIndex;

  std::mutex mutex_;
  std::map<const std::byte*, Region*> regions_;
  std::atomic<uint64_t> version_ = 0;
};

// One worker's copy of the table. It takes the lock only after a region has come or gone.
class RegionIndex {
 public:
  explicit RegionIndex(RegionTable& table) : table_(table) {}

  // The region that holds all these bytes, or null.
  Region* Find(const std::byte* start, size_t length);

 private:
  struct Entry {
    uintptr_t start;
    size_t size;
    Region* region;
  };

  RegionTable& table_;
  uint64_t version_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_REGION_H_
