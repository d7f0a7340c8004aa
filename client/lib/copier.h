// Copying memory that a GPU may own, and waiting for the kernels that use it.
#ifndef WHARF_CLIENT_LIB_COPIER_H_
#define WHARF_CLIENT_LIB_COPIER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "client/lib/gpu.h"

namespace wharf::client {

// The application's GPU work that must end before an operation touches its buffers.
class EarlierWork {
 public:
  // Throws Failure.
  void Include(const Location& where, const Order& order) {
    if (!where.is_host()) {
      Capture(where, order);
    }
  }
  // WHARF_OK, WHARF_PENDING or WHARF_ERR_GPU.
  wharf_status_t Poll() { return captured_.empty() ? WHARF_OK : Check(/*wait=*/false); }
  wharf_status_t Await() { return Check(/*wait=*/true); }

 private:
  struct Captured {
    void* context;
    std::unique_ptr<GpuWork> work;
  };

  void Capture(const Location& where, const Order& order);
  wharf_status_t Check(bool wait);

  std::vector<Captured> captured_;
};

// One worker's copies. Those of one batch share one wait for the GPU, and none outlasts Finish(),
// so buffers change hands exactly as they do when the CPU copies.
class Copier {
 public:
  // `where` is the side that is on a GPU, if any is.
  void Add(const Location& where, std::byte* to, Bytes from) {
    if (where.on_gpu()) {
      Defer(where, to, from);
    } else {
      CopyBytes(to, from);
    }
  }
  // Returns whether all that was added has been copied.
  [[nodiscard]] bool Finish() { return moves_.empty() || Submit(); }
  [[nodiscard]] bool Copy(const Location& where, std::byte* to, Bytes from) {
    Add(where, to, from);
    return Finish();
  }

  Order order;
  // Bytes of this worker's GPU buffers: that it has had the driver copy, those among them that
  // went straight from or to a peer's GPU, and those that it left to the NIC.
  uint64_t gpu_bytes_copied = 0;
  uint64_t gpu_bytes_ipc = 0;
  uint64_t gpu_bytes_nic = 0;

 private:
  void Defer(const Location& where, std::byte* to, Bytes from);
  bool Submit();

  Location where_;
  std::vector<Move> moves_;
  bool failed_ = false;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_COPIER_H_
