#ifndef WHARF_TRANSPORT_OS_MAPPING_H_
#define WHARF_TRANSPORT_OS_MAPPING_H_

#include <sys/mman.h>

#include <cstddef>
#include <span>
#include <utility>

namespace wharf {

// Owns mapped memory.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping() {
    if (*this) {
      munmap(bytes_.data(), bytes_.size());
    }
  }

  // A child process does not inherit it.
  static Mapping Shared(int fd, size_t length, bool populate) {
    return Make(length, MAP_SHARED | (populate ? MAP_POPULATE : 0), fd, MADV_DONTFORK);
  }
  // A child process finds it zeroed.
  static Mapping WipedOnFork(size_t length) {
    return Make(length, MAP_PRIVATE | MAP_ANONYMOUS, -1, MADV_WIPEONFORK);
  }

  explicit operator bool() const { return bytes_.data() != nullptr; }
  std::span<std::byte> bytes() const { return bytes_; }
  template <typename Layout>
  Layout& As() const {
    return *reinterpret_cast<Layout*>(bytes_.data());
  }

 private:
  static Mapping Make(size_t length, int flags, int fd, int advice) {
    Mapping mapping;
    void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (start != MAP_FAILED) {
      mapping.bytes_ = {static_cast<std::byte*>(start), length};
    }
    return mapping && madvise(start, length, advice) == 0 ? std::move(mapping) : Mapping();
  }

  std::span<std::byte> bytes_;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_MAPPING_H_
