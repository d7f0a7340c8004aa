#include "client/lib/range_cache.h"

#include <iterator>
#include <utility>

namespace wharf::client {

bool RangeTable::Add(const KnownRange& range) {
  const std::scoped_lock lock(mutex_);
  auto first = ranges_.lower_bound(range.start);
  if (first != ranges_.begin() && std::prev(first)->second.Holds(range.start, 0)) {
    --first;
  }
  const auto last = ranges_.lower_bound(range.start + range.size);
  if (first != last && range.region == nullptr) {
    return false;
  }
  ranges_.erase(first, last);
  Changed();
  ranges_.emplace(range.start, range);
  return true;
}

bool RangeTable::Remove(uintptr_t start, const Region* region) {
  const std::scoped_lock lock(mutex_);
  const auto entry = ranges_.find(start);
  if (entry == ranges_.end() || entry->second.region != region) {
    return false;
  }
  ranges_.erase(entry);
  Changed();
  return true;
}

void RangeTable::Changed() {
  snapshot_.reset();
  ++version_;
}

RangeCache::Answer RangeCache::Find(const void* data, size_t length) {
  if (stamp_ != CurrentStamp()) [[unlikely]] {
    Refresh();
  }
  const auto address = reinterpret_cast<uintptr_t>(data);
  const size_t index = snapshot_->starts.Find(address, snapshot_->ranges.data());
  const KnownRange& range = snapshot_->ranges[index];
  const bool switched_off = (stamp_ & 1) != 0;
  if (range.Holds(address, 0) && (range.region != nullptr || !switched_off)) {
    if (range.type == WHARF_MEMORY_HOST) {
      recent_hosts_[SlotOf(address)] = range;
    }
    return Hit{&range, range.Holds(address, length)};
  }
  if (!table_.complete_ || switched_off) {
    return CannotTell{};
  }
  const uintptr_t gap = range.start + range.size;
  recent_hosts_[SlotOf(address)] = {gap, snapshot_->starts.StartAfter(index) - gap};
  return Miss{};
}

void RangeCache::Refresh() {
  const std::scoped_lock lock(table_.mutex_);
  if (!table_.snapshot_) {
    std::vector<KnownRange> ranges(1);
    std::vector<uintptr_t> starts(1);
    for (const auto& [start, range] : table_.ranges_) {
      ranges.push_back(range);
      starts.push_back(start);
    }
    table_.snapshot_ = std::make_shared<RangeTable::Snapshot>(
        RangeTable::Snapshot{std::move(ranges), AddressIndex(std::move(starts))});
  }
  snapshot_ = table_.snapshot_;
  stamp_ = CurrentStamp();
  recent_hosts_ = {};
}

}  // namespace wharf::client
