// GPU memory and kernels for tests, on hardware or on the double that $WHARF_CUDA_LIBRARY names.
#ifndef WHARF_TESTS_SUPPORT_GPU_H_
#define WHARF_TESTS_SUPPORT_GPU_H_

#include <cstddef>
#include <memory>
#include <span>

#include "client/tools/common/cuda_device.h"

namespace wharf::test {

using tools::CudaDevice;

// Whether $WHARF_TEST_GPU is set. Only then may a test use the rest.
bool UsesGpu();
inline bool OnFakeGpu() { return UsesGpu() && cuda::ChosenLibrary() != nullptr; }
// Whether the CPU must leave these bytes alone.
bool IsOnGpu(std::span<const std::byte> bytes);

CudaDevice::Memory AllocateManaged(size_t length);

// A kernel on a non-blocking stream of its own, which copies only once it is let go.
class HeldKernel {
 public:
  HeldKernel(std::span<std::byte> to, std::span<const std::byte> from);
  HeldKernel(const HeldKernel&) = delete;
  ~HeldKernel();

  cuda::Stream stream() const { return stream_; }
  cuda::Event end() const { return end_; }
  void LetGo();
  // Lets it go, and waits.
  void Finish();

 private:
  const CudaDevice& gpu_ = CudaDevice::First();
  void* gate_;
  cuda::Stream stream_ = nullptr;
  cuda::Event end_ = nullptr;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_GPU_H_
