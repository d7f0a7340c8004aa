#include "transport/verbs/ah_cache.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wharf::verbs {
namespace {

constexpr std::array kCauseNames{"",      "neighbour", "route", "timeout",
                                 "flush", "gid",       "lid",   "port"};
constexpr size_t kMaxDistrusted = 65536;

// Without one, mlx5 gives each AH a random UDP port, so a new AH would take another path.
uint32_t FlowLabelOf(const AhKey& key) {
  uint32_t hash = key.dscp;
  for (size_t i = 0; i < key.source.bytes.size(); ++i) {
    hash = (hash * 31 + key.source.bytes[i]) * 31 + key.destination.bytes[i];
  }
  return hash % 0xfffff + 1;
}

bool HasNewMac(const NextHop& before, const NextHop& now) {
  return before.IsSameNeighbour(now) && !now.mac.empty() && now.mac != before.mac;
}

}  // namespace

AhCache::AhCache(ibv_pd& pd, Host& host, std::function<void()> on_change)
    : pd_(pd), host_(host), on_change_(std::move(on_change)) {}

absl::StatusOr<std::unique_ptr<AhCache::Lease>> AhCache::Acquire(const Path& path,
                                                                 const TrafficMarks& marks,
                                                                 bool pinned) {
  const AhKey key{.port = path.local.port,
                  .gid_index = path.local.gid_index,
                  .source = path.local.address.gid,
                  .destination = path.remote.gid,
                  .lid = path.remote.lid,
                  .dscp = marks.dscp,
                  .service_level = marks.service_level};
  const auto lease = [&](Handle handle) {
    handle->classes_.insert(marks.name);
    ++handle->users_;
    return std::make_unique<Lease>(std::move(handle));
  };
  std::unique_lock lock(mutex_);
  const bool shared = pinned || policy_.ttl != Duration::zero();
  for (;;) {
    if (Handle held = pinned_.contains(key) ? pinned_[key].lock() : nullptr) {
      ++statistics_.hits;
      return lease(std::move(held));
    }
    if (const auto found = cached_.find(key); found != cached_.end()) {
      if (!IsExpired(**found->second)) {
        ++statistics_.hits;
        by_use_.splice(by_use_.end(), by_use_, found->second);
        return lease(by_use_.back());
      }
      ++statistics_.expirations;
      Forget(**found->second);
    }
    if (!resolving_.contains(key)) {
      break;
    }
    const std::shared_future<Resolution> other = resolving_[key];
    lock.unlock();
    if (!other.get().ok()) {
      return other.get().status();
    }
    lock.lock();
  }

  ++statistics_.misses;
  std::promise<Resolution> promise;
  resolving_[key] = promise.get_future().share();
  lock.unlock();
  const Resolution resolved = Resolve(key, path, marks);
  lock.lock();
  resolving_.erase(key);
  promise.set_value(resolved);
  if (!resolved.ok()) {
    return resolved.status();
  }
  const Handle& handle = *resolved;
  handle->pinned_ = pinned;
  if (shared && handle->invalidation() == Invalidation::kNone) {
    if (pinned) {
      pinned_[key] = handle;
    } else {
      cached_[key] = by_use_.insert(by_use_.end(), handle);
    }
  }
  Trim();
  return lease(handle);
}

AhCache::Resolution AhCache::Resolve(const AhKey& key, const Path& path,
                                     const TrafficMarks& marks) {
  const auto next_hop = [&] {
    return path.remote.is_roce() ? host_.FindNextHop(key.source, key.destination) : std::nullopt;
  };
  std::unique_lock lock(mutex_);
  const uint64_t flushes = flushes_;
  const bool distrust = distrusted_.erase(key.destination) > 0;
  lock.unlock();
  std::optional<NextHop> hop = next_hop();
  if (hop) {
    host_.Probe(*hop, distrust);
    hop = next_hop();
  }

  ibv_ah_attr vector = AddressVector(path, marks.dscp, marks.service_level);
  vector.grh.flow_label = path.remote.is_roce() ? FlowLabelOf(key) : 0;
  auto created = std::make_unique<AddressHandle>();
  created->ah_.reset(ibv_create_ah(&pd_, &vector));
  if (!created->ah_) {
    return PathError(path, "cannot make an address handle: " + ResolutionErrorText(errno));
  }
  created->key_ = key;
  created->peer_ = path.remote.ToString();
  created->created_ = host_.now();
  created->hop_ = hop && hop->mac.empty() ? next_hop() : hop;

  lock.lock();
  const auto entry = live_.emplace(key.destination, std::weak_ptr<AddressHandle>());
  Handle handle(created.release(), [this, entry](AddressHandle* unused) {
    host_.Offload([this, entry, unused] {
      const std::unique_ptr<AddressHandle> doomed(unused);
      const std::lock_guard lock(mutex_);
      if (const auto pin = pinned_.find(doomed->key_);
          pin != pinned_.end() && pin->second.expired()) {
        pinned_.erase(pin);
      }
      live_.erase(entry);
    });
  });
  entry->second = handle;
  lock.unlock();
  // News that came before it was listed has passed it by.
  Recheck({handle});
  if (flushes != flushes_) {
    Invalidate(
        Invalidation::kFlush, [&](const AddressHandle& other) { return &other == handle.get(); },
        &key.destination);
  }
  return handle;
}

bool AhCache::IsExpired(const AddressHandle& handle) const {
  return host_.now() >= After(handle.created_, policy_.ttl);
}

TimePoint AhCache::ExpiryOf(const AddressHandle& handle) const {
  const std::lock_guard lock(mutex_);
  return handle.pinned_ || policy_.ttl == Duration::zero() ? TimePoint::max()
                                                           : After(handle.created_, policy_.ttl);
}

// `handle` may be gone afterwards.
void AhCache::Forget(const AddressHandle& handle) {
  if (const auto pin = pinned_.find(handle.key_);
      pin != pinned_.end() && pin->second.lock().get() == &handle) {
    pinned_.erase(pin);
  }
  if (const auto found = cached_.find(handle.key_);
      found != cached_.end() && found->second->get() == &handle) {
    by_use_.erase(cached_.extract(found).mapped());
  }
}

void AhCache::Trim() {
  while (!by_use_.empty() &&
         (by_use_.size() > policy_.max_entries || IsExpired(*by_use_.front()))) {
    ++(IsExpired(*by_use_.front()) ? statistics_.expirations : statistics_.evictions);
    Forget(*by_use_.front());
  }
}

void AhCache::Sweep() {
  for (auto next = by_use_.begin(); next != by_use_.end();) {
    if (const AddressHandle& handle = **next++; IsExpired(handle)) {
      ++statistics_.expirations;
      Forget(handle);
    }
  }
  Trim();
}

std::vector<AhCache::Handle> AhCache::LiveHandles(const Gid* destination) {
  const std::lock_guard lock(mutex_);
  std::vector<Handle> handles;
  const auto [first, last] = destination != nullptr ? live_.equal_range(*destination)
                                                    : std::pair(live_.begin(), live_.end());
  for (auto entry = first; entry != last; ++entry) {
    if (Handle handle = entry->second.lock()) {
      handles.push_back(std::move(handle));
    }
  }
  return handles;
}

size_t AhCache::Invalidate(Invalidation cause,
                           absl::FunctionRef<bool(const AddressHandle&)> matches,
                           const Gid* destination) {
  size_t count = 0;
  for (const Handle& handle : LiveHandles(destination)) {
    if (!matches(*handle)) {
      continue;
    }
    const std::lock_guard lock(mutex_);
    if (handle->invalidation() == Invalidation::kNone) {
      ++statistics_.invalidations[static_cast<size_t>(cause)];
      ++count;
    }
    handle->invalidation_ = std::max(handle->invalidation(), cause);
    Forget(*handle);
    // The other causes are the kernel's own news.
    if (cause >= Invalidation::kTimeout && distrusted_.size() < kMaxDistrusted) {
      distrusted_.insert(handle->key_.destination);
    }
  }
  if (count > 0) {
    spdlog::info("{}: {} address handles are stale ({})", pd_.context->device->name, count,
                 kCauseNames[static_cast<size_t>(cause)]);
    on_change_();
  }
  return count;
}

size_t AhCache::Flush() {
  ++flushes_;
  return Invalidate(Invalidation::kFlush, [](const AddressHandle&) { return true; });
}

size_t AhCache::InvalidatePort(uint8_t port, Invalidation cause) {
  ++flushes_;
  // The event does not say which GID has changed, and any new address of the netdev raises it.
  std::map<uint8_t, Gid> table;
  const auto has_moved = [&](const AhKey& key) {
    if (ibv_gid_entry entry{}; table.try_emplace(key.gid_index).second &&
                               ibv_query_gid_ex(pd_.context, port, key.gid_index, &entry, 0) == 0) {
      table[key.gid_index] = {std::to_array(entry.gid.raw)};
    }
    return table[key.gid_index] != key.source;
  };
  return Invalidate(cause, [&](const AddressHandle& handle) {
    return handle.key_.port == port && (cause != Invalidation::kGid || has_moved(handle.key_));
  });
}

size_t AhCache::ReportTimeout(const AddressHandle& handle) {
  if (handle.invalidation() != Invalidation::kNone) {
    return 0;
  }
  return Invalidate(
      Invalidation::kTimeout, [](const AddressHandle&) { return true; }, &handle.key_.destination);
}

void AhCache::OnNeighbour(const NextHop& hop) {
  Invalidate(Invalidation::kNeighbour, [&](const AddressHandle& handle) {
    return handle.hop_ && HasNewMac(*handle.hop_, hop);
  });
}

void AhCache::OnRoutesChanged() { Recheck(LiveHandles()); }

void AhCache::Recheck(const std::vector<Handle>& handles) {
  std::map<Invalidation, std::set<const AddressHandle*>> stale;
  for (const Handle& handle : handles) {
    if (!handle->hop_ || handle->invalidation() != Invalidation::kNone) {
      continue;
    }
    const std::optional<NextHop> now =
        host_.FindNextHop(handle->key_.source, handle->key_.destination);
    if (!now || !now->IsSameNeighbour(*handle->hop_)) {
      stale[Invalidation::kRoute].insert(handle.get());
    } else if (HasNewMac(*handle->hop_, *now)) {
      stale[Invalidation::kNeighbour].insert(handle.get());
    }
  }
  for (const auto& group : stale) {
    Invalidate(group.first,
               [&](const AddressHandle& each) { return group.second.contains(&each); });
  }
}

void AhCache::SetPolicy(const AhCachePolicy& policy) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(policy_, policy) != policy) {
    ++policy_revision_;
    Sweep();
    on_change_();
  }
}

void AhCache::Clear() {
  const std::lock_guard lock(mutex_);
  cached_.clear();
  by_use_.clear();
}

std::vector<AhReport> AhCache::List() {
  {
    const std::lock_guard lock(mutex_);
    Sweep();
  }
  std::vector<AhReport> reports;
  for (const Handle& handle : LiveHandles()) {
    const std::lock_guard lock(mutex_);
    const auto found = cached_.find(handle->key_);
    const bool cached = found != cached_.end() && *found->second == handle;
    const char* state = handle->pinned_ ? "pinned" : "private";
    if (handle->invalidation() != Invalidation::kNone) {
      state = "stale";
    }
    reports.push_back({.device = absl::StrCat(pd_.context->device->name, ":", handle->key_.port),
                       .peer = handle->peer_,
                       .classes = {handle->classes_.begin(), handle->classes_.end()},
                       .dscp = handle->key_.dscp,
                       .service_level = handle->key_.service_level,
                       .age = host_.now() - handle->created_,
                       .users = handle->users_,
                       .state = cached ? "cached" : state});
  }
  return reports;
}

AhCache::Statistics AhCache::ReadStatistics() {
  const std::lock_guard lock(mutex_);
  Sweep();
  statistics_.entries = cached_.size() + pinned_.size();
  statistics_.live = live_.size();
  return statistics_;
}

void AhCache::Statistics::AddTo(std::map<std::string, uint64_t>& counters) const {
  counters["ah_cache_hits"] += hits;
  counters["ah_cache_misses"] += misses;
  counters["ah_cache_expirations"] += expirations;
  counters["ah_cache_evictions"] += evictions;
  counters["ah_cache_entries"] += entries;
  counters["ahs_live"] += live;
  for (size_t cause = 1; cause < invalidations.size(); ++cause) {
    counters["ah_cache_invalidations"] += invalidations[cause];
    counters[absl::StrCat("ah_cache_invalidations_", kCauseNames[cause])] += invalidations[cause];
  }
}

}  // namespace wharf::verbs
