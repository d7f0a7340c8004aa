#ifndef WHARF_TESTS_TRANSPORT_CONTRACT_LANE_END_H_
#define WHARF_TESTS_TRANSPORT_CONTRACT_LANE_END_H_

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <utility>
#include <vector>

#include "tests/support/patience.h"
#include "transport/lane.h"

namespace wharf::test {

using Bytes = std::vector<std::byte>;

inline Bytes RandomBytes(size_t size, size_t seed) {
  std::minstd_rand random(seed + 1);
  Bytes bytes(size);
  for (std::byte& byte : bytes) {
    byte = static_cast<std::byte>(random() >> 8);
  }
  return bytes;
}

// Runs the loop as an engine does. Only a wake-up ends its sleep, so a lost one fails the test.
[[nodiscard]] inline bool RunUntil(EventLoop& loop, const std::function<bool()>& done) {
  const TimePoint deadline = Clock::now() + kPatience;
  for (TimePoint now = Clock::now(); now < deadline; now = Clock::now()) {
    if (done()) {
      return true;
    }
    loop.Dispatch(loop.Poll() || !loop.Arm() ? Duration::zero() : deadline - now);
  }
  return false;
}

// A lane, and a record of what it has delivered.
struct LaneEnd final : LaneReceiver {
  ~LaneEnd() { Destroy(); }

  void Start(EventLoop& loop) { ASSERT_EQ(lane->Start(loop, *this), absl::OkStatus()); }
  void Destroy() {
    if (lane) {
      std::exchange(lane, nullptr)->Stop();
    }
  }
  void Send(std::span<const std::byte> frame) const {
    ASSERT_TRUE(lane->SendFrame({}, frame));
    lane->Flush();
  }

  void OnFrame(std::span<const std::byte> frame) override {
    frames.emplace_back(frame.begin(), frame.end());
    if (after_frame) {
      after_frame();
    }
  }
  std::byte* OnChunkArriving(uint64_t ordinal, size_t length) override {
    const auto found = destinations.find(ordinal);
    if (found == destinations.end()) {
      return nullptr;
    }
    EXPECT_EQ(length, found->second.size());
    return found->second.data();
  }
  void OnChunkFinished(uint64_t ordinal) override { chunks.push_back(ordinal); }
  void OnLaneWritable() override { writable = true; }
  void OnLaneOutdated(const char* /*reason*/) override { outdated = true; }
  void OnLaneError(absl::Status status) override {
    EXPECT_FALSE(error) << "a second error: " << status;
    error = std::move(status);
  }

  std::unique_ptr<Lane> lane;
  std::function<void()> after_frame;
  std::map<uint64_t, std::span<std::byte>> destinations;  // By ordinal. Others are discarded.

  std::vector<Bytes> frames;
  std::vector<uint64_t> chunks;
  bool writable = false;
  bool outdated = false;
  std::optional<absl::Status> error;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_TRANSPORT_CONTRACT_LANE_END_H_
