#include "transport/shm/ring_filler.h"

#include <algorithm>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace wharf {
namespace {

constexpr uint32_t kCopiesPerDecision = 512;
// The trials wait until the consumer has been round the ring, and holds its lines.
constexpr uint32_t kFirstTrial = 32;

void CopyPayload(std::byte* to, Bytes from, [[maybe_unused]] bool bypass) {
#if defined(__x86_64__)
  if (bypass) {
    for (size_t done = 0; done < from.size(); done += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[done])));
    }
    _mm_sfence();  // The release that publishes the record does not order these stores.
    return;
  }
#endif
  CopyBytes(to, from);
}

template <size_t kCount>
Duration Median(std::array<Duration, kCount> times) {
  std::ranges::sort(times);
  return times[kCount / 2];
}

}  // namespace

void RingFiller::Copy(std::byte* to, std::span<const std::byte, kMaxPayloadBytes> from) {
  const uint32_t trial = (copies_++ - kFirstTrial) % kCopiesPerDecision;
  if (trial >= 2 * kTrials) {
    CopyPayload(to, from, bypass_);
    return;
  }
  const TimePoint start = Clock::now();
  CopyPayload(to, from, /*bypass=*/trial >= kTrials);
  trials_[trial / kTrials][trial % kTrials] = Clock::now() - start;
  if (trial == 2 * kTrials - 1) {
    // It must win clearly, since the consumer then has to read from memory.
    bypass_ = Median(trials_[1]) * 3 < Median(trials_[0]) * 2;
  }
}

}  // namespace wharf
