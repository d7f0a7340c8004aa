#include "tests/support/bytes.h"

#include <algorithm>
#include <cstring>

#include "tests/support/gpu.h"

namespace wharf::test {

void FillPattern(std::span<std::byte> bytes, uint64_t seed) {
  if (IsOnGpu(bytes)) {
    return CudaDevice::First().Copy(bytes.data(), Pattern(bytes.size(), seed));
  }
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  constexpr uint64_t kLowBitOfEachByte = 0x0101010101010101;
  uint64_t state = (seed + 1) * kGoldenRatio;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof state) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    const uint64_t word = state | kLowBitOfEachByte;
    std::memcpy(&bytes[offset], &word, std::min(sizeof word, bytes.size() - offset));
  }
}

std::vector<std::byte> Pattern(size_t length, uint64_t seed) {
  std::vector<std::byte> bytes(length);
  FillPattern(bytes, seed);
  return bytes;
}

std::vector<std::byte> CopyOf(std::span<const std::byte> bytes) {
  if (!IsOnGpu(bytes)) {
    return {bytes.begin(), bytes.end()};
  }
  std::vector<std::byte> copy(bytes.size());
  CudaDevice::First().Copy(copy.data(), bytes);
  return copy;
}

void Erase(std::span<std::byte> bytes) {
  if (IsOnGpu(bytes)) {
    return CudaDevice::First().Copy(bytes.data(), std::vector<std::byte>(bytes.size()));
  }
  while (!bytes.empty()) {
    const std::span<std::byte> page = bytes.last(std::min(bytes.size(), 4 * kKiB));
    std::memset(page.data(), 0, page.size());
    bytes = bytes.first(bytes.size() - page.size());
  }
}

testing::AssertionResult SameBytes(std::span<const std::byte> actual,
                                   std::span<const std::byte> expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " bytes, not " << expected.size();
  }
  if (IsOnGpu(actual) || IsOnGpu(expected)) {
    return SameBytes(CopyOf(actual), CopyOf(expected));
  }
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "the first difference in " << actual.size() << " bytes is at offset "
         << std::ranges::mismatch(actual, expected).in1 - actual.begin();
}

testing::AssertionResult AllZero(std::span<const std::byte> bytes) {
  return SameBytes(bytes, std::vector<std::byte>(bytes.size()));
}

}  // namespace wharf::test
