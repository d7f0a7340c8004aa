#ifndef WHARF_CLIENT_LIB_STAGING_H_
#define WHARF_CLIENT_LIB_STAGING_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "client/lib/connection.h"
#include "client/lib/gpu.h"
#include "client/lib/region.h"
#include "transport/os/clock.h"

namespace wharf::client {

// Slots of region memory through which other memory reaches the daemon and the NIC. The pool
// starts empty and grows on demand, to a bound.
class StagingPool {
 public:
  struct Backing : HostRegion {
    using HostRegion::HostRegion;

    std::optional<GpuHold> pin;  // Tried when a GPU first uses it.
  };
  struct Place {
    Backing* region;
    std::byte* data;
  };

  // kStagingSlotBytes, or nothing. It goes back when destroyed.
  class Slot {
   public:
    Slot() = default;
    Slot(Slot&& other) noexcept;
    Slot& operator=(Slot other) noexcept;
    ~Slot();

    explicit operator bool() const { return pool_ != nullptr; }
    std::byte* data() const { return place_.data; }
    // The same, for a copy from or to there.
    std::byte* DataFor(const Location& other_side) const;
    wire::LocalRange First(size_t length) const { return place_.region->RangeOf(data(), length); }

   private:
    friend class StagingPool;

    StagingPool* pool_ = nullptr;
    size_t* share_ = nullptr;
    Place place_{};
  };

  explicit StagingPool(Connection& connection) : connection_(connection) {}

  // Whether there is any slot at all, so that one is worth waiting for.
  bool Prepare() { return !regions_.empty() || Grow(); }
  // `share` counts one channel's slots, so that a slow peer cannot take them all.
  Slot Take(size_t& share);
  // The daemon keeps each region until it is done with it.
  void RemoveRegions();
  // Drops the regions of a daemon that is gone. False, and nothing done, while a slot is taken.
  bool Forget();

 private:
  bool Grow();

  Connection& connection_;
  std::vector<std::unique_ptr<Backing>> regions_;
  std::vector<Place> free_;
  TimePoint grow_again_at_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_STAGING_H_
