#ifndef WHARF_CLIENT_LIB_PEER_MEMORY_H_
#define WHARF_CLIENT_LIB_PEER_MEMORY_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

#include "client/lib/connection.h"
#include "client/lib/gpu.h"
#include "proto/peer_records.h"
#include "proto/segments.h"
#include "transport/os/mapping.h"
#include "transport/shm/exposed_memory.h"

namespace wharf::client {

struct WindowKeyHash {
  size_t operator()(const wire::WindowKey& key) const { return key[0]; }  // Already random.
};

// The regions and windows of a peer that shares memory with this process, mapped on first use.
class PeerMemory {
 public:
  struct Range {
    std::shared_ptr<const void> mapping;  // Null if the bytes cannot be mapped.
    std::span<std::byte> bytes;
  };

  PeerMemory(Connection& connection, WorkerSegment& segment, ChannelId channel)
      : connection_(connection), segment_(segment), channel_(channel) {}

  // `gpu` is null for a host region. For a GPU's, it is the device memory on this side.
  Range Map(wire::RegionOffset place, uint64_t length, const Location* gpu = nullptr);
  void Forget(uint64_t region);
  // Its channel has lost its daemon, so nobody could revoke a window.
  void Orphan() {
    windows_.clear();
    channel_ = 0;
  }

  // Returns `access(memory)`, or why the window cannot be reached. A revocation waits for it.
  // Without `gpu`, as in Map(), a window on a GPU cannot.
  template <typename Access>
  wharf_status_t WithWindow(const wire::WindowKey& key, const Location* gpu, Access access) {
    for (;;) {
      // Sequentially consistent: see WorkerSegment::mapped_accesses.
      const uint64_t odd = segment_.mapped_accesses.load(std::memory_order_relaxed) + 1;
      segment_.mapped_accesses.store(odd);
      const ExposedMemory* memory = FindWindow(key, segment_.revocations.load());
      wharf_status_t status = memory != nullptr ? access(*memory) : WHARF_OK;
      segment_.mapped_accesses.store(odd + 1, std::memory_order_release);
      if (memory == nullptr) {
        status = MapWindow(key, gpu);
      }
      if (memory != nullptr || status != WHARF_OK) {
        return status;
      }
    }
  }

 private:
  const ExposedMemory* FindWindow(const wire::WindowKey& key, uint64_t revocations) {
    if (revocations != revocations_seen_) [[unlikely]] {
      ForgetRevoked(revocations);
    }
    const auto entry = windows_.find(key);
    return entry == windows_.end() ? nullptr : &entry->second;
  }
  void ForgetRevoked(uint64_t revocations);
  wharf_status_t MapWindow(const wire::WindowKey& key, const Location* gpu);
  // These throw Failure.
  Range MapOrThrow(wire::RegionOffset place, uint64_t length, const Location* gpu);
  Range MapHostRegion(uint64_t region);
  Range MapGpuRegion(uint64_t region, const Location& gpu);

  Connection& connection_;
  WorkerSegment& segment_;
  ChannelId channel_;  // Zero once orphaned.
  std::unordered_map<uint64_t, Range> host_regions_;
  std::unordered_map<uint64_t, Range> gpu_regions_;
  // Regions that a context failed to map. An old mapping may have been in the way, so this is
  // forgotten when one goes.
  std::set<std::pair<uint64_t, void*>> unreachable_;
  std::unordered_map<wire::WindowKey, ExposedMemory, WindowKeyHash> windows_;
  uint64_t revocations_seen_ = 0;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_PEER_MEMORY_H_
