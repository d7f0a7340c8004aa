#ifndef WHARF_CLIENT_LIB_LOCATOR_H_
#define WHARF_CLIENT_LIB_LOCATOR_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "client/lib/gpu.h"
#include "client/lib/range_cache.h"

namespace wharf::client {

// Throws Failure unless memory of this type and device can exist here.
void CheckMemoryType(wharf_memory_type_t type, int device, const GpuDriver* driver);

// Tells one worker where a buffer is, by the cheapest way that cannot be wrong.
class Locator {
 public:
  // `driver` is null on a machine without one.
  Locator(GpuDriver* driver, RangeTable& table, const std::atomic<uint32_t>& cache_is_off)
      : all_host_(driver == nullptr), driver_(driver), cache_(table, cache_is_off) {}

  uint64_t driver_lookups() const { return driver_lookups_; }

  // For the hot paths. If it says no, Locate() knows.
  bool IsSurelyHost(const void* data, size_t length) const {
    return all_host_ || (cache_.RemembersAsHost(data, length) && stated_ == WHARF_MEMORY_UNKNOWN);
  }
  // Throws Failure for memory that cannot be moved.
  Location Locate(const void* data, size_t length) {
    return IsSurelyHost(data, length) ? Location() : LookUp(data, length);
  }
  // The region of host memory that holds all these bytes, or null.
  Region* FindRegion(const void* data, size_t length);

  // The application vouches for all buffers from now on. Throws Failure.
  void State(wharf_memory_type_t type, int device);

 private:
  Location LookUp(const void* data, size_t length);

  bool all_host_;
  wharf_memory_type_t stated_ = WHARF_MEMORY_UNKNOWN;
  int stated_device_ = WHARF_UNKNOWN_DEVICE;
  GpuDriver* const driver_;
  RangeCache cache_;
  uint64_t driver_lookups_ = 0;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_LOCATOR_H_
