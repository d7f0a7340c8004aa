// Recognisable data, and comparisons that say where it differs. All of it works on a GPU's memory.
#ifndef WHARF_TESTS_SUPPORT_BYTES_H_
#define WHARF_TESTS_SUPPORT_BYTES_H_

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace wharf::test {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// The same bytes for the same seed. None is zero, and no stretch repeats.
void FillPattern(std::span<std::byte> bytes, uint64_t seed);
std::vector<std::byte> Pattern(size_t length, uint64_t seed);
std::vector<std::byte> CopyOf(std::span<const std::byte> bytes);
// Zeroes from back to front, so as to cross any copy that is still under way.
void Erase(std::span<std::byte> bytes);

testing::AssertionResult SameBytes(std::span<const std::byte> actual,
                                   std::span<const std::byte> expected);
testing::AssertionResult AllZero(std::span<const std::byte> bytes);

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_BYTES_H_
