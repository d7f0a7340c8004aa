#ifndef WHARF_CLIENT_TOOLS_COMMON_CUDA_DEVICE_H_
#define WHARF_CLIENT_TOOLS_COMMON_CUDA_DEVICE_H_

#include <cstddef>
#include <memory>
#include <span>

#include "client/lib/cuda_api.h"

namespace wharf::tools {

// The first GPU that CUDA_VISIBLE_DEVICES leaves, as an application uses it. Safe from any thread.
// Failures throw, with the reason.
class CudaDevice {
 public:
  using Memory = std::shared_ptr<std::byte>;

  static const CudaDevice& First();

  const cuda::Api& api() const { return api_; }
  [[nodiscard]] cuda::ContextScope Enter() const { return {api_, context_}; }
  void Check(cuda::Result result) const;

  Memory Allocate(size_t length) const;
  Memory AllocatePinned(size_t length) const;
  // Waits for these copies, and for no kernel.
  void Copy(std::byte* to, std::span<const std::byte> from, size_t times = 1) const;

 private:
  CudaDevice();

  const cuda::Api api_;
  cuda::Context context_ = nullptr;
  cuda::Stream stream_ = nullptr;
};

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_COMMON_CUDA_DEVICE_H_
