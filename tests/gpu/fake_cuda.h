// What the double of libcuda offers beyond the driver's API. Tests find these with dlsym().
#ifndef WHARF_TESTS_GPU_FAKE_CUDA_H_
#define WHARF_TESTS_GPU_FAKE_CUDA_H_

#include <cstddef>
#include <cstdint>

namespace wharf::test {

inline constexpr size_t kFakeGpuBytes = size_t{16} << 30;

struct FakeCudaCounts {
  uint64_t calls = 0;
  uint64_t type_queries = 0;
  uint64_t copies = 0;
};

}  // namespace wharf::test

extern "C" {
wharf::test::FakeCudaCounts FakeCudaGetCounts();
void FakeCudaFailCopies(bool fail);
// Makes an allocation memory that is not linear.
void FakeCudaMakeArray(const void* allocation);
}

#endif  // WHARF_TESTS_GPU_FAKE_CUDA_H_
