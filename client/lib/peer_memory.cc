#include "client/lib/peer_memory.h"

#include <utility>

#include "proto/attach_records.h"
#include "proto/status.h"
#include "transport/shm/memfd.h"

namespace wharf::client {

PeerMemory::Range PeerMemory::Map(wire::RegionOffset place, uint64_t length) {
  try {
    return place.region == 0 ? Range() : MapOrThrow(place, length);
  } catch (const Failure&) {
    return {};  // The message can still be streamed.
  }
}

PeerMemory::Range PeerMemory::MapOrThrow(wire::RegionOffset place, uint64_t length) {
  auto entry = regions_.find(place.region);
  if (entry == regions_.end()) {
    const auto answer =
        connection_.Call(wire::MapRegion{channel_, place.region}, {.fds_expected = 1});
    auto mapping = std::make_shared<const Mapping>(MapMemfd(answer.fds[0].get(), Pages::kOnDemand));
    entry = regions_.emplace(place.region, std::move(mapping)).first;
  }
  const std::span<std::byte> all = entry->second->bytes();
  if (!Contains(all.size(), place.offset, length)) {
    throw Failure(WHARF_ERR_OUT_OF_BOUNDS, StatusString(WHARF_ERR_OUT_OF_BOUNDS));
  }
  return {entry->second, all.subspan(place.offset, length)};
}

void PeerMemory::Forget(uint64_t region) {
  if (regions_.erase(region) != 0) {
    windows_.clear();
  }
}

void PeerMemory::ForgetRevoked(uint64_t revocations) {
  const auto& keys = segment_.revoked_keys;
  const uint64_t first = std::exchange(revocations_seen_, revocations);
  for (uint64_t i = first; i != revocations && i - first < keys.size(); ++i) {
    windows_.erase({keys[i % keys.size()][0], keys[i % keys.size()][1]});
  }
  // Some of those keys may have been overwritten.
  if (segment_.revocations - first >= keys.size()) {
    windows_.clear();
  }
}

wharf_status_t PeerMemory::MapWindow(const wire::WindowKey& key) {
  try {
    const auto [range, rights] = connection_.Call(wire::MapWindow{channel_, key}).body;
    const Range mapped = MapOrThrow({range.region, range.offset}, range.length);
    windows_[key] = {mapped.bytes, static_cast<uint32_t>(rights)};
    return WHARF_OK;
  } catch (const Failure& failure) {
    return failure.status();
  }
}

}  // namespace wharf::client
