#include "daemon/engine/loopback_lane.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

namespace wharf::daemon {
namespace {

class LoopbackLane final : public Lane, private Poller {
 public:
  LaneDescription Describe() const override {
    return {.transport = "shm", .device = "", .local = "", .remote = ""};
  }
  LaneTraits traits() const override { return {.max_frame_bytes = kMaxFrameBytes, .pulls = true}; }

  absl::Status Start(EventLoop& loop, LaneReceiver& receiver) override {
    loop_ = &loop;
    receiver_ = &receiver;
    loop.Add(*this);
    return absl::OkStatus();
  }
  void Stop() override {
    loop_->Remove(*this);
    frames_.clear();
    reads_.clear();
  }

  bool SendFrame(std::span<const std::byte> header, std::span<const std::byte> payload) override {
    std::vector<std::byte>& frame = frames_.emplace_back(header.size() + payload.size());
    std::ranges::copy(payload, std::ranges::copy(header, frame.begin()).out);
    return true;
  }
  bool SendChunk(uint64_t /*ordinal*/, std::span<const std::byte> /*data*/) override {
    return false;
  }
  bool ReadChunk(uint64_t ordinal, std::span<std::byte> into, uint32_t /*local_key*/,
                 uint64_t remote_address, uint32_t /*remote_key*/) override {
    reads_.push_back({ordinal, into, reinterpret_cast<const std::byte*>(remote_address)});
    return true;
  }
  void Flush() override {}

 private:
  struct Read {
    uint64_t ordinal;
    std::span<std::byte> into;
    const std::byte* from;
  };

  bool Poll() override {
    if (Arm()) {
      return false;
    }
    // Nothing is added before the link's next flush.
    while (!frames_.empty()) {
      const std::vector<std::byte> frame = std::move(frames_.front());
      frames_.pop_front();
      receiver_->OnFrame(frame);
    }
    for (size_t copied = 0; !reads_.empty() && copied < kMaxChunkBytes;) {
      const Read read = reads_.front();
      reads_.pop_front();
      std::memmove(read.into.data(), read.from, read.into.size());
      copied += read.into.size();
      receiver_->OnChunkFinished(read.ordinal);
    }
    return true;
  }
  bool Arm() override { return frames_.empty() && reads_.empty(); }

  EventLoop* loop_ = nullptr;
  LaneReceiver* receiver_ = nullptr;
  std::deque<std::vector<std::byte>> frames_;
  std::deque<Read> reads_;
};

}  // namespace

std::unique_ptr<Lane> MakeLoopbackLane() { return std::make_unique<LoopbackLane>(); }

}  // namespace wharf::daemon
