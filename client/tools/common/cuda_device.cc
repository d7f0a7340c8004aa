#include "client/tools/common/cuda_device.h"

#include <stdexcept>
#include <string>

namespace wharf::tools {
namespace {

void* OpenDriver() {
  void* library = cuda::OpenLibrary();
  if (library == nullptr) {
    throw std::runtime_error(std::string("no CUDA driver: ") + dlerror());
  }
  return library;
}

}  // namespace

const CudaDevice& CudaDevice::First() {
  static const CudaDevice device;
  return device;
}

CudaDevice::CudaDevice() : api_(OpenDriver()) {
  int device = 0;
  Check(api_.init(0));
  Check(api_.device_get(&device, 0));
  Check(api_.primary_context_retain(&context_, device));
  const auto scope = Enter();
  Check(api_.stream_create(&stream_, cuda::kStreamNonBlocking));
}

void CudaDevice::Check(cuda::Result result) const {
  if (result != cuda::Result::kSuccess) {
    throw std::runtime_error("CUDA: " + api_.Explain(result));
  }
}

CudaDevice::Memory CudaDevice::Allocate(size_t length) const {
  const auto scope = Enter();
  void* data = nullptr;
  Check(api_.allocate(&data, length));
  return {static_cast<std::byte*>(data), [this](void* allocated) {
            const auto inner = Enter();
            api_.free(allocated);
          }};
}

CudaDevice::Memory CudaDevice::AllocatePinned(size_t length) const {
  const auto scope = Enter();
  void* data = nullptr;
  Check(cuda::Function<void**, size_t, unsigned>(api_.library, "cuMemHostAlloc")(&data, length, 0));
  return {static_cast<std::byte*>(data), [this](void* allocated) {
            const auto inner = Enter();
            cuda::Function<void*>(api_.library, "cuMemFreeHost")(allocated);
          }};
}

void CudaDevice::Copy(std::byte* to, std::span<const std::byte> from, size_t times) const {
  const auto scope = Enter();
  for (size_t i = 0; i < times && !from.empty(); ++i) {
    Check(api_.copy_async(to, from.data(), from.size(), stream_));
  }
  Check(api_.stream_synchronize(stream_));
}

}  // namespace wharf::tools
