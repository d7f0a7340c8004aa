#ifndef WHARF_CLIENT_LIB_REGION_H_
#define WHARF_CLIENT_LIB_REGION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "client/lib/connection.h"
#include "proto/daemon_records.h"
#include "transport/os/mapping.h"

namespace wharf::client {

// Memory that the daemon knows by an id.
struct Region {
  wire::LocalRange RangeOf(const std::byte* start, size_t length) const {
    return {id, static_cast<uint64_t>(start - bytes.data()), length};
  }

  std::span<std::byte> bytes;
  uint64_t id = 0;
  std::atomic<uint32_t> uses = 0;
};

struct HostRegion : Region {
  // Seals, fills and maps the memfd, and gives it to the daemon. Throws Failure.
  HostRegion(Connection& connection, int memfd);

  Mapping mapping;
  Fd memfd;  // If it is kept for the next daemon.
};

struct EndRegionUse {
  // Acquired by whoever would remove the region.
  void operator()(Region* region) const { region->uses.fetch_sub(1, std::memory_order_release); }
};
// Keeps a region from being freed.
template <typename Kind>
using UseOf = std::unique_ptr<Kind, EndRegionUse>;
using RegionUse = UseOf<Region>;

template <typename Kind>
UseOf<Kind> Use(Kind* region) {
  if (region != nullptr) {
    region->uses.fetch_add(1, std::memory_order_relaxed);
  }
  return UseOf<Kind>(region);
}

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_REGION_H_
