#ifndef WHARF_TRANSPORT_OS_BYTE_QUEUE_H_
#define WHARF_TRANSPORT_OS_BYTE_QUEUE_H_

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

namespace wharf {

// A contiguous FIFO of bytes that grows on demand. Its owner bounds it.
class ByteQueue {
 public:
  bool empty() const { return begin_ == end_; }
  size_t size() const { return end_ - begin_; }
  // Valid until the queue next grows or shrinks.
  std::span<const std::byte> bytes() const { return {storage_.get() + begin_, size()}; }

  // Adds `length` bytes at the back, for the caller to fill.
  std::byte* Extend(size_t length) {
    if (capacity_ - end_ < length) [[unlikely]] {
      MakeRoom(length);
    }
    end_ += length;
    return storage_.get() + end_ - length;
  }
  void Append(std::span<const std::byte> data) { std::ranges::copy(data, Extend(data.size())); }

  void Drop(size_t length) {
    begin_ += length;
    if (empty()) {
      begin_ = end_ = 0;
    }
  }
  void ShrinkIfEmpty() {
    if (empty() && capacity_ != 0) {
      *this = ByteQueue();
    }
  }

 private:
  // Leaves half of the storage free, so each byte moves a constant number of times on average.
  void MakeRoom(size_t length) {
    const std::span<const std::byte> kept = bytes();
    const size_t wanted = 2 * (kept.size() + length);
    if (wanted > capacity_) {
      auto larger = std::make_unique_for_overwrite<std::byte[]>(wanted);
      std::ranges::copy(kept, larger.get());
      storage_ = std::move(larger);
      capacity_ = wanted;
    } else {
      std::ranges::copy(kept, storage_.get());
    }
    begin_ = 0;
    end_ = kept.size();
  }

  std::unique_ptr<std::byte[]> storage_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_BYTE_QUEUE_H_
