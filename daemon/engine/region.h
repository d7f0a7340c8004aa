// Clients' memory. Whatever may still touch it holds a shared_ptr, and the destructors below are
// what reports "nothing can touch it any more", so no path can report that early or forget to.
#ifndef WHARF_DAEMON_ENGINE_REGION_H_
#define WHARF_DAEMON_ENGINE_REGION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "daemon/engine/ledger.h"
#include "daemon/engine/reactor.h"
#include "proto/access_records.h"
#include "proto/attach_records.h"
#include "transport/lane.h"
#include "transport/os/fd.h"
#include "transport/os/mapping.h"
#include "transport/shm/exposed_memory.h"

namespace wharf::daemon {

// Made and destroyed off the engine. Destroyed bottom-up, so the NIC lets go first.
struct RegionBacking {
  // A GPU's pages are not mapped here. They get addresses that only a NIC's keys give a meaning to,
  // and at which the CPU would fault.
  std::span<std::byte> bytes() const {
    constexpr uintptr_t kUnmappable = uintptr_t{0xff} << 48;
    return gpu ? std::span(reinterpret_cast<std::byte*>(kUnmappable), gpu->length)
               : mapping.bytes();
  }

  std::shared_ptr<const Fd> memfd;
  Mapping mapping;
  Fd dma_buf;                                  // A GPU's, kept for the next daemon to register.
  std::unique_ptr<Registration> registration;  // Null without an RDMA device.
  std::optional<wire::GpuPages> gpu{};         // In place of the first two.
};

struct Region {
  ~Region() {
    reactor.Offload([doomed = std::move(backing)] {});
  }

  // `nic_reads` is the link's.
  bool CanCross(bool nic_reads) const {
    return !backing.gpu || (nic_reads && backing.registration);
  }

  MemoryKeys KeysFor(const LaneTraits& lane) const {
    return lane.pulls && backing.registration ? backing.registration->keys(lane.device_index)
                                              : MemoryKeys();
  }

  Reactor& reactor;
  uint64_t id;
  uint64_t client_id;
  RegionBacking backing;
  std::vector<Charge> charges{};
  absl::flat_hash_set<wire::WindowKey> windows{};
  std::set<uint64_t> mapped_by{};  // Worker ids.
};

// An exported range of a region.
struct Window {
  ~Window() {
    if (on_released) {
      on_released();
    }
  }

  std::shared_ptr<Region> region;
  ExposedMemory memory;
  std::set<uint64_t> mapped_by{};  // Worker ids.
  bool revoked = false;
  std::optional<std::pair<uint64_t, uint64_t>> revoker{};  // A worker, and its operation.
  Task on_released{};
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_REGION_H_
