#ifndef WHARF_CLIENT_LIB_BUFFER_H_
#define WHARF_CLIENT_LIB_BUFFER_H_

#include <sys/uio.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "client/lib/copier.h"
#include "client/lib/locator.h"
#include "proto/record.h"

namespace wharf::client {

// The sum of the parts' lengths. Throws Failure if they cannot be real.
size_t TotalLength(std::span<const iovec> parts);

// An application's memory, of any type, in one piece or several. Offsets must lie within it.
class Buffer {
 public:
  struct Part {
    std::span<std::byte> bytes;
    Location where;
    size_t end;  // The offset at which it ends.
  };

  Buffer() = default;
  // Of host memory.
  Buffer(const void* data, size_t size)
      : data_(static_cast<std::byte*>(const_cast<void*>(data))), size_(size) {}
  // Copies the list, locates each part, and notes the GPU work to wait for. Throws Failure.
  Buffer(std::span<const iovec> parts, Locator& locator, Copier& copier);

  size_t size() const { return size_; }
  // Whether it is one piece of plain host memory. If not, data() is null.
  bool is_simple() const { return !details_; }
  std::byte* data() const { return data_; }
  // Of some part that is on a GPU, if any is.
  Location gpu() const { return details_ ? details_->gpu : Location(); }
  // Null unless it is one piece of device memory.
  const Part* device_part() const {
    const bool is_one = details_ && details_->parts.size() == 1;
    return is_one && details_->gpu.type == WHARF_MEMORY_DEVICE ? details_->parts.data() : nullptr;
  }

  // Nothing may touch it before one of these has said WHARF_OK. See EarlierWork.
  wharf_status_t Poll() { return details_ ? details_->earlier.Poll() : WHARF_OK; }
  wharf_status_t Await() { return details_ ? details_->earlier.Await() : WHARF_OK; }

  // Both return false if a GPU failed.
  [[nodiscard]] bool Write(size_t offset, Bytes from) {
    if (details_) [[unlikely]] {
      return Scatter(offset, from);
    }
    CopyBytes(data_ + offset, from);
    return true;
  }
  [[nodiscard]] bool Read(size_t offset, std::span<std::byte> into);

 private:
  struct Details {
    Copier& copier;
    std::vector<Part> parts{};
    Location gpu{};
    EarlierWork earlier{};
  };
  // Out of line, so that moving a simple buffer stays a few instructions.
  struct DeleteDetails {
    void operator()(Details* details) const;
  };

  bool Scatter(size_t offset, Bytes from);
  // The contiguous bytes at `offset`, up to `limit` of them.
  Part PieceAt(size_t offset, size_t limit) const;

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  std::unique_ptr<Details, DeleteDetails> details_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_BUFFER_H_
