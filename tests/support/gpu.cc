#include "tests/support/gpu.h"

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace wharf::test {
namespace {

// One block waits until *gate is set, and copies. After 20 s it stops waiting, so that a failed
// test cannot hang a GPU.
constexpr const char* kHeldCopy = R"(
.version 7.0
.target sm_50
.address_size 64
.entry held_copy(.param .u64 gate, .param .u64 to, .param .u64 from, .param .u64 length) {
  .reg .u64 flag, now, limit, into, source, count, index, at;
  .reg .u32 value;
  .reg .pred again;
  ld.param.u64 flag, [gate];
  ld.param.u64 into, [to];
  ld.param.u64 source, [from];
  ld.param.u64 count, [length];
  mov.u64 limit, %globaltimer;
  add.u64 limit, limit, 20000000000;
WAIT:
  ld.volatile.u32 value, [flag];
  mov.u64 now, %globaltimer;
  setp.eq.u32 again, value, 0;
  setp.lt.and.u64 again, now, limit, again;
  @again bra WAIT;
  mov.u32 value, %tid.x;
  cvt.u64.u32 index, value;
COPY:
  setp.lt.u64 again, index, count;
  @!again ret;
  add.u64 at, source, index;
  ld.volatile.u8 value, [at];
  add.u64 at, into, index;
  st.u8 [at], value;
  add.u64 index, index, 256;
  bra COPY;
})";
constexpr unsigned kThreads = 256;

// Loading a module or allocating may wait for running kernels, so both happen before the first.
struct Kernel {
  static constexpr size_t kGates = 64;

  explicit Kernel(const CudaDevice& gpu) : gates(gpu.AllocatePinned(kGates * sizeof(uint32_t))) {
    const auto scope = gpu.Enter();
    void* const library = gpu.api().library;
    void* module = nullptr;
    gpu.Check(cuda::Function<void**, const char*>(library, "cuModuleLoadData")(&module, kHeldCopy));
    gpu.Check(cuda::Function<void**, void*, const char*>(library, "cuModuleGetFunction")(
        &function, module, "held_copy"));
    for (cuda::Stream& stream : streams) {
      gpu.Check(gpu.api().stream_create(&stream, cuda::kStreamNonBlocking));
    }
  }

  CudaDevice::Memory gates;
  std::array<cuda::Stream, 2> streams{};
  void* function = nullptr;
  size_t launches = 0;
};

}  // namespace

bool UsesGpu() { return std::getenv("WHARF_TEST_GPU") != nullptr; }

bool IsOnGpu(std::span<const std::byte> bytes) {
  if (!UsesGpu() || bytes.empty()) {
    return false;
  }
  const cuda::Attribute attribute = cuda::Attribute::kMemoryType;
  cuda::MemoryType type = cuda::MemoryType::kNone;
  void* const answer = &type;
  const CudaDevice& gpu = CudaDevice::First();
  gpu.Check(gpu.api().pointer_get_attributes(1, &attribute, &answer, bytes.data()));
  return type == cuda::MemoryType::kDevice;
}

CudaDevice::Memory AllocateManaged(size_t length) {
  constexpr unsigned kAttachGlobal = 1;
  const CudaDevice& gpu = CudaDevice::First();
  const auto scope = gpu.Enter();
  void* data = nullptr;
  gpu.Check(cuda::Function<void**, size_t, unsigned>(gpu.api().library, "cuMemAllocManaged")(
      &data, length, kAttachGlobal));
  return {static_cast<std::byte*>(data), [&gpu](void* allocated) {
            const auto inner = gpu.Enter();
            gpu.api().free(allocated);
          }};
}

HeldKernel::HeldKernel(std::span<std::byte> to, std::span<const std::byte> from) {
  static Kernel& kernel = *new Kernel(gpu_);
  const size_t turn = kernel.launches++;
  gate_ =
      new (kernel.gates.get() + turn % Kernel::kGates * sizeof(uint32_t)) std::atomic<uint32_t>(0);
  stream_ = kernel.streams[turn % kernel.streams.size()];

  const auto scope = gpu_.Enter();
  void* into = to.data();
  const void* source = from.data();
  size_t length = from.size();
  void* parameters[] = {&gate_, &into, &source, &length};
  const cuda::Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                       cuda::Stream, void**, void**>
      launch(gpu_.api().library, "cuLaunchKernel");
  gpu_.Check(launch(kernel.function, 1, 1, 1, kThreads, 1, 1, 0, stream_, parameters, nullptr));
  gpu_.Check(gpu_.api().event_create(&end_, cuda::kEventDisableTiming));
  gpu_.Check(gpu_.api().event_record(end_, stream_));
}

HeldKernel::~HeldKernel() {
  LetGo();
  gpu_.api().event_synchronize(end_);
  gpu_.api().event_destroy(end_);
}

void HeldKernel::LetGo() { *static_cast<std::atomic<uint32_t>*>(gate_) = 1; }

void HeldKernel::Finish() {
  LetGo();
  gpu_.Check(gpu_.api().event_synchronize(end_));
}

}  // namespace wharf::test
