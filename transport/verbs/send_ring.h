#ifndef WHARF_TRANSPORT_VERBS_SEND_RING_H_
#define WHARF_TRANSPORT_VERBS_SEND_RING_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace wharf::verbs {

// Cuts messages from `kBytes` of registered memory, to be freed in the same order. Positions never
// wrap.
template <size_t kBytes>
class SendRing {
 public:
  uint64_t head() const { return head_; }

  bool Fits(size_t length) const { return EndOf(length) - tail_ <= kBytes; }
  std::span<std::byte> Take(std::span<std::byte> memory, size_t length) {
    const uint64_t start = StartOf(length);
    head_ = EndOf(length);
    return memory.subspan(start % kBytes, length);
  }
  void FreeUpTo(uint64_t head) { tail_ = head; }

 private:
  static constexpr size_t kCacheLineBytes = 64;

  uint64_t StartOf(size_t length) const {
    const size_t to_end = kBytes - head_ % kBytes;
    return to_end < length ? head_ + to_end : head_;
  }
  uint64_t EndOf(size_t length) const {
    return StartOf(length) + (length + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
  }

  uint64_t head_ = 0;
  uint64_t tail_ = 0;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_SEND_RING_H_
