#include "client/lib/staging.h"

#include <chrono>
#include <utility>

#include "client/lib/thresholds.h"
#include "proto/attach_records.h"
#include "proto/status.h"
#include "transport/shm/memfd.h"

namespace wharf::client {
namespace {

constexpr size_t kSlotsPerRegion = 4;
constexpr size_t kUsualRegions = 8;
// Past the usual, a channel gets one slot, so that a few silent peers cannot stop the rest.
constexpr size_t kMaxRegions = 64;
constexpr size_t kMaxSlotsPerChannel = 8;
constexpr Duration kPauseAfterRefusal = std::chrono::seconds(1);

}  // namespace

StagingPool::Slot::Slot(Slot&& other) noexcept
    : pool_(std::exchange(other.pool_, nullptr)), share_(other.share_), place_(other.place_) {}

StagingPool::Slot& StagingPool::Slot::operator=(Slot other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(share_, other.share_);
  std::swap(place_, other.place_);
  return *this;
}

StagingPool::Slot::~Slot() {
  if (pool_ != nullptr) {
    --*share_;
    pool_->free_.push_back(place_);  // Grow() reserved the room.
  }
}

std::byte* StagingPool::Slot::DataFor(const Location& other_side) const {
  if (other_side.on_gpu() && !place_.region->pin) {
    place_.region->pin = other_side.driver->Pin(other_side, place_.region->bytes);
  }
  return place_.data;
}

StagingPool::Slot StagingPool::Take(size_t& share) {
  Slot slot;
  const size_t taken = regions_.size() * kSlotsPerRegion - free_.size();
  const size_t allowed = taken < kUsualRegions * kSlotsPerRegion ? kMaxSlotsPerChannel : 1;
  if (share < allowed && (!free_.empty() || Grow())) {
    slot.pool_ = this;
    slot.share_ = &++share;
    slot.place_ = free_.back();
    free_.pop_back();
  }
  return slot;
}

bool StagingPool::Grow() {
  if (regions_.size() == kMaxRegions || CoarseNow() < grow_again_at_) {
    return false;
  }
  free_.reserve(kMaxRegions * kSlotsPerRegion);
  try {
    const Fd memfd = CreateMemfd("wharf-staging", kSlotsPerRegion * kStagingSlotBytes);
    regions_.push_back(std::make_unique<Backing>(connection_, memfd.get()));
  } catch (const Failure&) {
    // Callers make do with the slots that there are, or with rings.
    grow_again_at_ = CoarseNow() + kPauseAfterRefusal;
    return false;
  }
  Backing& region = *regions_.back();
  for (size_t slot = 0; slot < kSlotsPerRegion; ++slot) {
    free_.push_back({&region, &region.bytes[slot * kStagingSlotBytes]});
  }
  return true;
}

bool StagingPool::Forget() {
  if (free_.size() != regions_.size() * kSlotsPerRegion) {
    return false;
  }
  free_.clear();
  regions_.clear();
  grow_again_at_ = {};
  return true;
}

void StagingPool::RemoveRegions() {
  for (const std::unique_ptr<Backing>& region : regions_) {
    connection_.Tell(wire::RemoveRegion{region->id});
  }
}

}  // namespace wharf::client
