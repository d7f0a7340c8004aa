#include "daemon/log_limiter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <spdlog/sinks/ostream_sink.h>

#include <algorithm>
#include <sstream>

namespace wharf::daemon {
namespace {

TEST(LogLimiterTest, LeavesOutOnlyLinesOfAKindThatFloodsAndCountsThem) {
  std::ostringstream out;
  LogLimiter limiter(std::make_shared<spdlog::sinks::ostream_sink_mt>(out));
  auto now = spdlog::log_clock::now();
  const auto log = [&](const std::string& text) {
    limiter.log({now, {}, "", spdlog::level::warn, text});
  };
  for (int i = 0; i < 1000; ++i) {
    log("dropping a connection of client " + std::to_string(i));
  }
  log("something else");
  EXPECT_EQ(std::ranges::count(out.str(), '\n'), LogLimiter::kLinesPerPeriod + 1);
  EXPECT_THAT(out.str(), testing::EndsWith("something else\n"));

  now += LogLimiter::kPeriod;
  log("dropping a connection of client 7");
  EXPECT_THAT(out.str(), testing::EndsWith("client 7 (and 950 like it, left out)\n"));
}

}  // namespace
}  // namespace wharf::daemon
