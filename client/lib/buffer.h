#ifndef WHARF_CLIENT_LIB_BUFFER_H_
#define WHARF_CLIENT_LIB_BUFFER_H_

#include <sys/uio.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "proto/record.h"

namespace wharf::client {

// The sum of the parts' lengths. Throws Failure if they cannot be real.
size_t TotalLength(std::span<const iovec> parts);

// An application's memory, in one piece or several. Offsets must lie within it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const void* data, size_t size)
      : data_(static_cast<std::byte*>(const_cast<void*>(data))), size_(size) {}
  // Copies the list. Throws Failure.
  explicit Buffer(std::span<const iovec> parts);

  size_t size() const { return size_; }
  // Null if it is in several pieces.
  std::byte* data() const { return data_; }

  void Write(size_t offset, Bytes from) {
    if (scattered_) [[unlikely]] {
      Scatter(offset, from);
    } else {
      CopyBytes(data_ + offset, from);
    }
  }
  void Read(size_t offset, std::span<std::byte> into);

 private:
  struct Scattered {
    std::vector<std::span<std::byte>> parts;
    std::vector<size_t> ends;  // The offset at which each part ends.
  };

  void Scatter(size_t offset, Bytes from);
  // The contiguous bytes at `offset`, up to `limit` of them.
  std::span<std::byte> PieceAt(size_t offset, size_t limit) const;

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  std::unique_ptr<Scattered> scattered_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_BUFFER_H_
