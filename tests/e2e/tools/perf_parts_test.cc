#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/tools/perf/histogram.h"
#include "client/tools/perf/pattern.h"

namespace wharf::tools {
namespace {

using std::chrono::nanoseconds;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(PatternTest, FindsAnyOneWrongByte) {
  std::vector<std::byte> buffer(4096 + 11);
  WritePattern(5, buffer);
  VerifyPattern(5, buffer);
  for (size_t i = 0; i < buffer.size(); ++i) {
    buffer[i] ^= std::byte{0x10};
    ASSERT_THAT([&] { VerifyPattern(5, buffer); },
                ThrowsMessage<std::runtime_error>(HasSubstr("byte " + std::to_string(i) + " of")));
    buffer[i] ^= std::byte{0x10};
  }
}

TEST(PatternTest, TellsMessagesApartByTheirFirstByte) {
  std::byte first = {};
  WritePattern(0, AsMutableBytes(first));
  for (uint64_t other = 1; other < 256; ++other) {
    ASSERT_THROW(VerifyPattern(other, AsBytes(first)), std::runtime_error);
  }
}

TEST(PatternTest, FindsShiftedPages) {
  std::vector<std::byte> buffer(3 * 4096);
  WritePattern(0, buffer);
  EXPECT_THROW(VerifyPattern(0, Bytes(buffer).subspan(4096)), std::runtime_error);
}

TEST(HistogramTest, ShortDurationsAreExact) {
  Histogram histogram;
  for (int i = 1000; i > 0; --i) {
    histogram.Add(nanoseconds(i));
  }
  EXPECT_EQ(histogram.Quantile(0.5), nanoseconds(500));
  EXPECT_EQ(histogram.Quantile(0.99), nanoseconds(990));
}

TEST(HistogramTest, LongDurationsAreWithinAFifthOfAPercent) {
  for (int64_t value = 1023; value < int64_t{1} << 60; value += value / 3) {
    Histogram histogram;
    histogram.Add(nanoseconds(value));
    EXPECT_THAT(histogram.Quantile(0.5).count(),
                testing::AllOf(testing::Le(value), testing::Ge(value - value / 500)));
  }
}

}  // namespace
}  // namespace wharf::tools
