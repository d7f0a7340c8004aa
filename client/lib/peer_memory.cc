#include "client/lib/peer_memory.h"

#include <unistd.h>

#include <utility>

#include "proto/attach_records.h"
#include "proto/status.h"
#include "transport/shm/memfd.h"

namespace wharf::client {
namespace {

Failure Unreachable() {
  return {WHARF_ERR_UNSUPPORTED_MEMORY, "this GPU cannot map the peer's memory"};
}

}  // namespace

PeerMemory::Range PeerMemory::Map(wire::RegionOffset place, uint64_t length, const Location* gpu) {
  try {
    return place.region == 0 ? Range() : MapOrThrow(place, length, gpu);
  } catch (const Failure&) {
    return {};  // The message can still be streamed.
  }
}

PeerMemory::Range PeerMemory::MapOrThrow(wire::RegionOffset place, uint64_t length,
                                         const Location* gpu) {
  auto& regions = gpu != nullptr ? gpu_regions_ : host_regions_;
  auto entry = regions.find(place.region);
  if (entry == regions.end()) {
    Range whole = gpu != nullptr ? MapGpuRegion(place.region, *gpu) : MapHostRegion(place.region);
    entry = regions.emplace(place.region, std::move(whole)).first;
  }
  const Range& whole = entry->second;
  if (!Contains(whole.bytes.size(), place.offset, length)) {
    throw Failure(WHARF_ERR_OUT_OF_BOUNDS, StatusString(WHARF_ERR_OUT_OF_BOUNDS));
  }
  return {whole.mapping, whole.bytes.subspan(place.offset, length)};
}

PeerMemory::Range PeerMemory::MapHostRegion(uint64_t region) {
  const auto answer = connection_.Call(wire::MapRegion{channel_, region}, {.fds_expected = 1});
  auto mapping = std::make_shared<const Mapping>(MapMemfd(answer.fds[0].get(), Pages::kOnDemand));
  return {mapping, mapping->bytes()};
}

PeerMemory::Range PeerMemory::MapGpuRegion(uint64_t region, const Location& gpu) {
  if (unreachable_.contains({region, gpu.context})) {
    throw Unreachable();
  }
  const wire::GpuPages pages = connection_.Call(wire::MapGpuRegion{channel_, region}).body;
  if (pages.process == static_cast<uint32_t>(getpid())) {
    auto* const start = reinterpret_cast<std::byte*>(pages.address);
    return {GpuHold(GpuHold(), start), {start, pages.length}};  // It owns nothing.
  }
  try {
    const GpuHold opened = gpu.driver->Open(gpu, pages.ticket);
    return {opened, {opened.get() - pages.ticket_offset, pages.length}};
  } catch (const Failure&) {
    unreachable_.emplace(region, gpu.context);
    throw Unreachable();
  }
}

void PeerMemory::Forget(uint64_t region) {
  unreachable_.clear();
  if (host_regions_.erase(region) + gpu_regions_.erase(region) != 0) {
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

wharf_status_t PeerMemory::MapWindow(const wire::WindowKey& key, const Location* gpu) {
  if (channel_ == 0) {
    return WHARF_ERR_DAEMON_LOST;
  }
  try {
    const auto [range, rights, on_gpu] = connection_.Call(wire::MapWindow{channel_, key}).body;
    // Asked for as a host region, a GPU's is refused.
    const Range mapped =
        MapOrThrow({range.region, range.offset}, range.length, on_gpu != 0 ? gpu : nullptr);
    windows_[key] = {mapped.bytes, rights, on_gpu != 0};
    return WHARF_OK;
  } catch (const Failure& failure) {
    return failure.status();
  }
}

}  // namespace wharf::client
