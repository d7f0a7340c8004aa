#ifndef WHARF_CLIENT_LIB_ADDRESS_INDEX_H_
#define WHARF_CLIENT_LIB_ADDRESS_INDEX_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace wharf::client {

// Finds an address among sorted ones in a few loads, where a binary search of 10,000 waits for
// fourteen in turn. A node cuts the span of its addresses into equal buckets, one or two for each,
// and a bucket that is still crowded gets a node of its own.
class AddressIndex {
 public:
  // Ascending and distinct, the first being zero.
  explicit AddressIndex(std::vector<uintptr_t> starts)
      : starts_(std::move(starts)), count_(starts_.size()) {
    root_ = Cover(1, count_);
    starts_.resize(count_ + kCompared, UINTPTR_MAX);
  }

  // The position of the last start that is not above the address.
  // Meanwhile it fetches the likely ones of `records`, which has an element for each start.
  template <typename Record>
  size_t Find(uintptr_t address, const Record* records) const {
    uint32_t entry = root_;
    while ((entry & kIsNode) != 0) {
      const Node& node = nodes_[entry & ~kIsNode];
      entry = buckets_[node.first_bucket + node.BucketOf(address)];
    }
#pragma GCC unroll kCompared
    for (size_t offset = 0; offset < kCompared * sizeof(Record); offset += kCacheLineBytes) {
      __builtin_prefetch(
          reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(records + entry) + offset));
    }
    size_t position = entry;
#pragma GCC unroll kCompared
    for (size_t i = 1; i <= kCompared; ++i) {
      position += starts_[entry + i] <= address ? 1 : 0;
    }
    return std::min(position, count_ - 1);
  }
  // The start after that position, or the end of the address space.
  uintptr_t StartAfter(size_t position) const { return starts_[position + 1]; }

 private:
  // An entry is a node, or the position before at most this many starts that are left to compare.
  static constexpr size_t kCompared = 8;
  static constexpr size_t kCacheLineBytes = 64;
  static constexpr uint32_t kIsNode = uint32_t{1} << 31;

  struct Node {
    size_t BucketOf(uintptr_t address) const {
      // A branch, which is predicted, where a clamp would lengthen every lookup.
      if (__builtin_expect_with_probability(address - low > high - low, 0, 0.999) != 0) {
        return address < low ? 0 : (high - low) >> shift;
      }
      return (address - low) >> shift;
    }

    uintptr_t low;
    uintptr_t high;
    uint32_t first_bucket;
    uint32_t shift;
  };

  // The entry for the starts from `first` to before `last`.
  uint32_t Cover(size_t first, size_t last) {
    if (last - first <= kCompared) {
      return static_cast<uint32_t>(first - 1);
    }
    Node node{starts_[first], starts_[last - 1], static_cast<uint32_t>(buckets_.size()), 0};
    node.shift =
        static_cast<uint32_t>(std::bit_width((node.high - node.low) / (2 * (last - first))));
    const size_t buckets = node.BucketOf(node.high) + 1;
    buckets_.resize(buckets_.size() + buckets);
    for (size_t bucket = 0, end = first; bucket < buckets; ++bucket) {
      const size_t begin = end;
      while (end < last && node.BucketOf(starts_[end]) == bucket) {
        ++end;
      }
      const uint32_t entry = Cover(begin, end);
      buckets_[node.first_bucket + bucket] = entry;
    }
    nodes_.push_back(node);
    return static_cast<uint32_t>(nodes_.size() - 1) | kIsNode;
  }

  std::vector<uintptr_t> starts_;
  size_t count_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> buckets_;
  uint32_t root_ = 0;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_ADDRESS_INDEX_H_
