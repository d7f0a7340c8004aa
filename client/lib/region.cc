#include "client/lib/region.h"

#include <algorithm>

#include "proto/attach_records.h"
#include "transport/shm/exposed_memory.h"
#include "transport/shm/memfd.h"

namespace wharf::client {

Region::Region(Connection& connection, int memfd) {
  SealAndFill(memfd);
  mapping = MapMemfd(memfd, Pages::kAllPresent);
  id = connection.Call(wire::AddRegion{}, {.fd = memfd}).body.region;
}

void RegionTable::Add(Region& region) {
  const std::scoped_lock lock(mutex_);
  regions_.emplace(region.mapping.bytes().data(), &region);
  ++version_;
}

bool RegionTable::Remove(Region& region) {
  if (region.uses.load(std::memory_order_acquire) != 0) {
    return false;
  }
  const std::scoped_lock lock(mutex_);
  regions_.erase(region.mapping.bytes().data());
  ++version_;
  return true;
}

Region* RegionIndex::Find(const std::byte* start, size_t length) {
  if (version_ != table_.version_.load(std::memory_order_acquire)) {
    const std::scoped_lock lock(table_.mutex_);
    entries_.clear();
    for (const auto& [address, region] : table_.regions_) {
      entries_.push_back(
          {reinterpret_cast<uintptr_t>(address), region->mapping.bytes().size(), region});
    }
    version_ = table_.version_;
  }
  const auto address = reinterpret_cast<uintptr_t>(start);
  const auto next = std::ranges::upper_bound(entries_, address, {}, &Entry::start);
  if (next == entries_.begin()) {
    return nullptr;
  }
  const Entry& entry = *(next - 1);
  const size_t offset = address - entry.start;
  return offset < entry.size && Contains(entry.size, offset, length) ? entry.region : nullptr;
}

}  // namespace wharf::client
