#ifndef WHARF_TRANSPORT_VERBS_MEMORY_H_
#define WHARF_TRANSPORT_VERBS_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "transport/os/mapping.h"
#include "transport/verbs/handles.h"

namespace wharf::verbs {

// For a verb that pins memory and has failed with errno `cause`. Where the locked-memory limit may
// be to blame, gives its value and the way to raise it.
absl::Status PinningError(int cause, const std::string& action);

absl::StatusOr<Owned<ibv_mr>> RegisterMemory(ibv_pd& pd, std::span<std::byte> memory,
                                             unsigned access);

// Work requests find the start of the dma-buf at `addresses`, which need not be mapped.
absl::StatusOr<Owned<ibv_mr>> RegisterGpuMemory(ibv_pd& pd, int dma_buf,
                                                std::span<std::byte> addresses, unsigned access);

// Zeroed memory of the daemon's own, which no peer can address.
class RegisteredBuffer {
 public:
  static absl::StatusOr<RegisteredBuffer> Create(ibv_pd& pd, size_t bytes);

  std::span<std::byte> bytes() const { return mapping_.bytes(); }
  ibv_sge Describe(std::span<const std::byte> part) const {
    return {.addr = reinterpret_cast<uintptr_t>(part.data()),
            .length = static_cast<uint32_t>(part.size()),
            .lkey = mr_->lkey};
  }

 private:
  Mapping mapping_;
  Owned<ibv_mr> mr_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_MEMORY_H_
