#include "client/lib/locator.h"

#include <variant>

#include "proto/status.h"

namespace wharf::client {

void CheckMemoryType(wharf_memory_type_t type, int device, const GpuDriver* driver) {
  if (static_cast<uint32_t>(type) > WHARF_MEMORY_PINNED) {
    throw Failure(WHARF_ERR_UNSUPPORTED_MEMORY, "the memory type is not one that Wharf knows");
  }
  if (device < WHARF_UNKNOWN_DEVICE) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, "a device is an ordinal, or WHARF_UNKNOWN_DEVICE");
  }
  if (driver == nullptr && type != WHARF_MEMORY_UNKNOWN && type != WHARF_MEMORY_HOST) {
    throw Failure(WHARF_ERR_UNSUPPORTED_MEMORY, "this machine has no GPU driver");
  }
}

Region* Locator::FindRegion(const void* data, size_t length) {
  const RangeCache::Answer answer = cache_.Find(data, length);
  const auto* hit = std::get_if<RangeCache::Hit>(&answer);
  return hit != nullptr && hit->covers && hit->range->type == WHARF_MEMORY_HOST ? hit->range->region
                                                                                : nullptr;
}

void Locator::State(wharf_memory_type_t type, int device) {
  CheckMemoryType(type, device, driver_);
  stated_ = type;
  stated_device_ = device;
  all_host_ = driver_ == nullptr || type == WHARF_MEMORY_HOST;
}

Location Locator::LookUp(const void* data, size_t length) {
  if (length == 0 || data == nullptr) {
    return {};
  }
  if (stated_ != WHARF_MEMORY_UNKNOWN) {
    return driver_->Assume(stated_, stated_device_);
  }
  const RangeCache::Answer answer = cache_.Find(data, length);
  if (std::holds_alternative<RangeCache::Miss>(answer)) {
    return {};
  }
  if (const auto* hit = std::get_if<RangeCache::Hit>(&answer); hit != nullptr && hit->covers) {
    const KnownRange& known = *hit->range;
    if (known.type == WHARF_MEMORY_HOST) {
      return {};
    }
    if (known.type != WHARF_MEMORY_UNKNOWN && known.device != WHARF_UNKNOWN_DEVICE) {
      return {known.type, known.device, driver_, known.context, known.region};
    }
  }
  // The answer is not kept: nothing would tell us when the address is freed.
  ++driver_lookups_;
  return driver_->Locate({static_cast<const std::byte*>(data), length});
}

}  // namespace wharf::client
