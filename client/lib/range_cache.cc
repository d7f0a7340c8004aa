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

std::optional<size_t> RangeTable::Remove(uintptr_t start, const Region* region) {
  const std::scoped_lock lock(mutex_);
  const auto entry = ranges_.find(start);
  if (entry == ranges_.end() || entry->second.region != region) {
    return std::nullopt;
  }
  Changed();
  return ranges_.extract(entry).mapped().size;
}

void RangeTable::Changed() {
  snapshot_.reset();
  lookups_without_snapshot_ = 0;
  ++version_;
}

void RangeTable::MakeSnapshot() {
  std::vector<KnownRange> ranges(1);
  std::vector<uintptr_t> starts(1);
  for (const auto& [start, range] : ranges_) {
    ranges.push_back(range);
    starts.push_back(start);
  }
  snapshot_ =
      std::make_shared<Snapshot>(Snapshot{std::move(ranges), AddressIndex(std::move(starts))});
}

[[gnu::always_inline]] inline RangeCache::Answer RangeCache::Classify(uintptr_t address,
                                                                      size_t length,
                                                                      const KnownRange& range,
                                                                      uintptr_t next) {
  const bool switched_off = (stamp_ & 1) != 0;
  if (range.Holds(address, 0) && (range.region != nullptr || !switched_off)) {
    if (range.type == WHARF_MEMORY_HOST) {
      recent_hosts_[SlotOf(address)] = {range.start, range.size};
    }
    return Hit{&range, range.Holds(address, length)};
  }
  if (!table_.complete_ || switched_off) {
    return CannotTell{};
  }
  const uintptr_t gap = range.start + range.size;
  recent_hosts_[SlotOf(address)] = {gap, next - gap};
  return Miss{};
}

RangeCache::Answer RangeCache::Find(const void* data, size_t length) {
  const auto address = reinterpret_cast<uintptr_t>(data);
  if (stamp_ != CurrentStamp() || !snapshot_) [[unlikely]] {
    return FindInTable(address, length);
  }
  const size_t index = snapshot_->starts.Find(address, snapshot_->ranges.data());
  return Classify(address, length, snapshot_->ranges[index], snapshot_->starts.StartAfter(index));
}

[[gnu::noinline]] RangeCache::Answer RangeCache::FindInTable(uintptr_t address, size_t length) {
  const std::scoped_lock lock(table_.mutex_);
  if (const uint64_t stamp = CurrentStamp(); std::exchange(stamp_, stamp) != stamp) {
    recent_hosts_ = {};
  }
  const auto& ranges = table_.ranges_;
  if (!table_.snapshot_ && ++table_.lookups_without_snapshot_ > ranges.size() / 4) {
    table_.MakeSnapshot();
  }
  snapshot_ = table_.snapshot_;
  const auto next = ranges.upper_bound(address);
  found_ = next == ranges.begin() ? KnownRange() : std::prev(next)->second;
  return Classify(address, length, found_, next == ranges.end() ? UINTPTR_MAX : next->first);
}

}  // namespace wharf::client
