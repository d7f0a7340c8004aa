#include "client/tools/perf/buffers.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/tools/perf/pattern.h"

namespace wharf::tools {
namespace {

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kPageBytes = 4096;
// Not read from the CPU, since both sides of a one-sided run must agree on the layout.
constexpr size_t kColdBytes = 512 << 20;
constexpr uint64_t kFillerMessage = 2 * kMaxCount - 1;  // No run gets this far.

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

Buffers::Buffers(const Client& client, const Plan& plan)
    : size_bytes_(plan.operation_bytes()),
      stride_bytes_(RoundUp(std::max<size_t>(size_bytes_, 1), kCacheLineBytes)) {
  const uint64_t slots = std::bit_ceil(std::max<uint64_t>(
      plan.verify ? plan.window : 1, plan.cold ? kColdBytes / stride_bytes_ : 1));
  slot_mask_ = slots - 1;

  const size_t bytes = RoundUp(slots * stride_bytes_, kPageBytes);
  if (plan.memory == Memory::kCuda) {
    device_ = CudaDevice::First().Allocate(bytes);
    all_ = {device_.get(), bytes};
  } else if (plan.memory == Memory::kRegion) {
    region_ = client.AllocateRegion(bytes);
    all_ = region_.bytes();
  } else {
    heap_.reset(static_cast<std::byte*>(std::aligned_alloc(kPageBytes, bytes)));
    if (!heap_) {
      throw std::runtime_error("cannot allocate " + std::to_string(bytes) + " bytes");
    }
    all_ = {heap_.get(), bytes};
  }
  // Untouched pages would all be the kernel's one page of zeros, and fault during the run.
  Write(kFillerMessage, all_);
}

void Buffers::Write(uint64_t message, MutableBytes buffer) const {
  std::vector<std::byte> on_host(device_ ? buffer.size() : 0);
  WritePattern(message, device_ ? on_host : buffer);
  if (device_) {
    CudaDevice::First().Copy(buffer.data(), on_host);
  }
}

void Buffers::Verify(uint64_t operation, uint64_t message) const {
  std::vector<std::byte> on_host(device_ ? size_bytes_ : 0);
  if (device_) {
    CudaDevice::First().Copy(on_host.data(), For(operation));
  }
  VerifyPattern(message, device_ ? on_host : For(operation));
}

}  // namespace wharf::tools
