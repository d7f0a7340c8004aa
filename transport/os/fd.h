#ifndef WHARF_TRANSPORT_OS_FD_H_
#define WHARF_TRANSPORT_OS_FD_H_

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace wharf {

// Owns a descriptor. Throughout transport/os, a factory that fails returns an empty object and
// leaves the cause in errno: libwharf uses this code, and links no status library.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) {
      const int cause = errno;
      close(fd_);
      errno = cause;
    }
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_FD_H_
