#ifndef WHARF_TRANSPORT_SHM_RING_FILLER_H_
#define WHARF_TRANSPORT_SHM_RING_FILLER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "proto/record.h"
#include "transport/os/clock.h"

namespace wharf {

// Copies a stream of full payloads into a ring. Ordinary stores are fastest while the two cores
// share a cache. When they do not, each line must first be taken back from the consumer, and going
// round the caches is twice as fast. Threads move, so this times both ways now and then.
class RingFiller {
 public:
  // `to` is on a slot boundary.
  void Copy(std::byte* to, std::span<const std::byte, kMaxPayloadBytes> from);

 private:
  static constexpr uint32_t kTrials = 5;

  uint32_t copies_ = 0;
  bool bypass_ = false;
  std::array<std::array<Duration, kTrials>, 2> trials_{};  // Cached, then bypassing.
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_SHM_RING_FILLER_H_
