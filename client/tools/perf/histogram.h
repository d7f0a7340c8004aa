#ifndef WHARF_CLIENT_TOOLS_PERF_HISTOGRAM_H_
#define WHARF_CLIENT_TOOLS_PERF_HISTOGRAM_H_

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <vector>

namespace wharf::tools {

// Any number of durations in fixed memory: exact up to 1024 ns, then to within 0.2%.
class Histogram {
 public:
  void Add(std::chrono::nanoseconds duration) {
    const auto value = static_cast<uint64_t>(duration.count());
    const uint64_t shift = static_cast<uint64_t>(std::bit_width(value >> kSignificantBits));
    ++buckets_[shift << kSignificantBits | value >> shift];
    ++count_;
  }

  // The least duration that at least this fraction of all do not exceed.
  std::chrono::nanoseconds Quantile(double fraction) const {
    const auto rank = static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(count_)));
    uint64_t bucket = 0;
    for (uint64_t seen = buckets_[0]; seen < std::min(rank, count_);) {
      seen += buckets_[++bucket];
    }
    const uint64_t significand = bucket & ((1 << kSignificantBits) - 1);
    return std::chrono::nanoseconds(significand << (bucket >> kSignificantBits));
  }

 private:
  static constexpr int kSignificantBits = 10;

  std::vector<uint64_t> buckets_ = std::vector<uint64_t>(64 << kSignificantBits);
  uint64_t count_ = 0;
};

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_HISTOGRAM_H_
