#include "client/tools/perf/plan.h"

#include <algorithm>
#include <stdexcept>

namespace wharf::tools {
namespace {

constexpr uint64_t kMaxWarmUp = 10'000;  // And a tenth of the count, as in ucx_perftest.
constexpr uint64_t kDefaultRunBytes = uint64_t{4} << 30;
constexpr uint64_t kMinDefaultCount = 16;
constexpr uint64_t kShortWindow = 32;
constexpr uint64_t kLongWindow = 256;
// To verify, each operation in flight needs a buffer of its own, and a region is pinned.
constexpr uint64_t kVerifiedWindowBytes = 4 << 20;

// About a second's worth of the smallest operations over TCP.
uint64_t MaxDefaultCount(const Plan& plan) {
  switch (plan.test) {
    case Test::kLatency:
      return 100'000;
    case Test::kRate:
    case Test::kBandwidth:
      return 10'000'000;
    case Test::kConnect:
      return 1000;
    default:
      return 1'000'000 / plan.batch;
  }
}

uint64_t DefaultWindow(const Plan& plan, uint64_t operation_bytes) {
  if (plan.test == Test::kLatency) {
    return 1;
  }
  const uint64_t window = operation_bytes <= WHARF_MAX_INLINE_BYTES ? kLongWindow : kShortWindow;
  return plan.verify ? std::clamp<uint64_t>(kVerifiedWindowBytes / operation_bytes, 2, window)
                     : window;
}

}  // namespace

Phase Plan::warm_up() const {
  // The first endpoint, which carries the plan, is all the warm-up that connecting gets.
  return {0, test == Test::kConnect ? 1 : std::clamp<uint64_t>(count / 10, 1, kMaxWarmUp)};
}

Phase Plan::timed() const {
  const uint64_t begin = warm_up().end;
  return {begin, test == Test::kConnect ? count : begin + count};
}

void Plan::FillDefaults() {
  const uint64_t bytes = std::max<uint64_t>(operation_bytes(), 1);
  if (count == 0) {
    count = std::max(std::min(kDefaultRunBytes / bytes, MaxDefaultCount(*this)), kMinDefaultCount);
  }
  if (window == 0) {
    window = DefaultWindow(*this, bytes);
  }
}

void Plan::Validate() const {
  if (version != kVersion || test > Test::kAtomic || memory > Memory::kCuda) {
    throw std::invalid_argument("this server serves only its own version of wharf-perf");
  }
  if (count == 0 || count > kMaxCount || window == 0 || window > kMaxWindow || batch == 0 ||
      batch > kMaxBatch) {
    throw std::invalid_argument("the count, window or batch is out of range");
  }
  if (size_bytes > kMaxOperationBytes / batch) {
    throw std::invalid_argument("an operation can move at most 1 TiB");
  }
  if (test == Test::kAtomic && memory == Memory::kCuda) {
    throw std::invalid_argument("device memory has no atomics");
  }
  if (test == Test::kAtomic && size_bytes != sizeof(uint64_t)) {
    throw std::invalid_argument("atomics have a size of 8 bytes");
  }
}

}  // namespace wharf::tools
