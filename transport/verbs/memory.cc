#include "transport/verbs/memory.h"

#include <sys/resource.h>

#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace wharf::verbs {

absl::Status PinningError(int cause, const std::string& action) {
  const std::string text =
      absl::StrCat("cannot ", action, ": ", std::generic_category().message(cause));
  rlimit limit{};
  // The kernel answers EPERM to a limit of zero.
  if ((cause != ENOMEM && cause != EPERM) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
      limit.rlim_cur == RLIM_INFINITY) {
    return absl::UnavailableError(text);
  }
  return absl::ResourceExhaustedError(
      absl::StrCat(text, "; wharfd may lock ", limit.rlim_cur,
                   " bytes in all: raise RLIMIT_MEMLOCK (LimitMEMLOCK= in systemd, or ulimit -l)"));
}

absl::StatusOr<Owned<ibv_mr>> RegisterMemory(ibv_pd& pd, std::span<std::byte> memory,
                                             unsigned access) {
  Owned<ibv_mr> mr(ibv_reg_mr(&pd, memory.data(), memory.size(), access));
  if (!mr) {
    const int cause = errno;
    return PinningError(
        cause, absl::StrCat("register ", memory.size(), " bytes with ", pd.context->device->name));
  }
  return mr;
}

absl::StatusOr<Owned<ibv_mr>> RegisterGpuMemory(ibv_pd& pd, int dma_buf,
                                                std::span<std::byte> addresses, unsigned access) {
  Owned<ibv_mr> mr(ibv_reg_dmabuf_mr(&pd, 0, addresses.size(),
                                     reinterpret_cast<uintptr_t>(addresses.data()), dma_buf,
                                     static_cast<int>(access)));
  if (!mr) {
    const int cause = errno;
    return absl::UnavailableError(
        absl::StrCat(pd.context->device->name,
                     " cannot register the dma-buf: ", std::generic_category().message(cause)));
  }
  return mr;
}

absl::StatusOr<RegisteredBuffer> RegisteredBuffer::Create(ibv_pd& pd, size_t bytes) {
  RegisteredBuffer buffer;
  buffer.mapping_ = Mapping::WipedOnFork(bytes);
  if (!buffer.mapping_) {
    return absl::ErrnoToStatus(errno, "cannot map a buffer");
  }
  absl::StatusOr<Owned<ibv_mr>> mr = RegisterMemory(pd, buffer.bytes(), IBV_ACCESS_LOCAL_WRITE);
  if (!mr.ok()) {
    return mr.status();
  }
  buffer.mr_ = *std::move(mr);
  return buffer;
}

}  // namespace wharf::verbs
