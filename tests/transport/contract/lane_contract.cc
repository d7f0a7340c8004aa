#include "tests/transport/contract/lane_contract.h"

#include <algorithm>
#include <numeric>

namespace wharf::test {

void LaneContract::SetUp() {
  if (const std::string reason = bed_->SkipReason(); !reason.empty()) {
    GTEST_SKIP() << reason;
  }
  bed_->Connect(a_, b_);
}

void LaneContract::StartBoth() {
  a_.Start(loop_);
  b_.Start(loop_);
}

void LaneContract::QueueWhenWritable(LaneEnd& end, const std::function<bool()>& queue) {
  while (!queue()) {
    end.writable = false;
    end.lane->Flush();
    ASSERT_TRUE(RunUntil(loop_, [&] { return end.writable; }));
  }
}

namespace {

TEST_P(LaneContract, AFrameIsItsHeaderAndThenItsPayload) {
  StartBoth();
  const size_t longest = a_.lane->traits().max_frame_bytes;
  std::vector<Bytes> sent;
  for (const size_t size : {size_t{0}, size_t{1}, size_t{200}, size_t{300}, longest - 1, longest}) {
    const std::span<const std::byte> frame = sent.emplace_back(RandomBytes(size, size));
    Bytes header(frame.begin(), frame.begin() + static_cast<ptrdiff_t>(size / 3));
    QueueWhenWritable(a_, [&] { return a_.lane->SendFrame(header, frame.subspan(size / 3)); });
    std::ranges::fill(header, std::byte{0});
  }
  a_.lane->Flush();
  ASSERT_TRUE(RunUntil(loop_, [&] { return b_.frames.size() == sent.size(); }));
  EXPECT_TRUE(b_.frames == sent);
}

TEST_P(LaneContract, ManyFramesOfMixedSizesArriveInOrderBothWays) {
  StartBoth();
  std::vector<Bytes> sent;
  for (size_t i = 0; i < 2000; ++i) {
    const Bytes& frame = sent.emplace_back(RandomBytes(i % 7 == 0 ? i * 4 : i % 100, i));
    QueueWhenWritable(a_, [&] { return a_.lane->SendFrame({}, frame); });
    QueueWhenWritable(b_, [&] { return b_.lane->SendFrame(frame, {}); });
  }
  a_.lane->Flush();
  b_.lane->Flush();
  ASSERT_TRUE(RunUntil(loop_, [&] { return a_.frames.size() + b_.frames.size() == 4000; }));
  EXPECT_TRUE(a_.frames == sent);
  EXPECT_TRUE(b_.frames == sent);
}

TEST_P(LaneContract, ACallbackCanAnswerAtOnce) {
  StartBoth();
  constexpr size_t kRoundTrips = 300;
  b_.after_frame = [&] { b_.Send(b_.frames.back()); };
  a_.after_frame = [&] { a_.Send(a_.frames.back()); };
  a_.Send(RandomBytes(8, 0));
  ASSERT_TRUE(RunUntil(loop_, [&] { return a_.frames.size() >= kRoundTrips; }));
  EXPECT_EQ(a_.frames.back(), RandomBytes(8, 0));
}

TEST_P(LaneContract, APeerThatHasNotStartedCausesRefusalAndLosesNothing) {
  a_.Start(loop_);
  const size_t size = a_.lane->traits().max_frame_bytes;
  size_t sent = 0;
  // Each frame is freed as soon as Flush() has returned.
  for (Bytes frame; a_.lane->SendFrame({}, frame = RandomBytes(size, sent)); ++sent) {
    a_.lane->Flush();
    ASSERT_LT(sent * size, size_t{256} << 20) << "the lane's queue has no bound";
  }
  loop_.Poll();

  b_.Start(loop_);
  ASSERT_TRUE(RunUntil(loop_, [&] { return a_.writable && b_.frames.size() == sent; }));
  for (size_t i = 0; i < sent; ++i) {
    ASSERT_TRUE(b_.frames[i] == RandomBytes(size, i)) << "frame " << i;
  }
}

TEST_P(LaneContract, ChunksLandWholeAndInOrderBetweenFrames) {
  std::vector<size_t> sizes{kMaxChunkBytes, 0, 1};
  sizes.resize(40, 9001);
  Bytes source = RandomBytes(std::reduce(sizes.begin(), sizes.end()), 0);
  Bytes destination(source.size());
  const LaneTraits traits = b_.lane->traits();
  std::vector<std::unique_ptr<Registration>> pins;
  if (traits.pulls) {
    pins.push_back(bed_->registrar()->Register(source).value());
    pins.push_back(bed_->registrar()->Register(destination).value());
  }
  StartBoth();

  std::vector<uint64_t> ordinals;
  size_t offset = 0;
  for (const size_t size : sizes) {
    const uint64_t ordinal = ordinals.emplace_back((uint64_t{1} << 40) + ordinals.size());
    const std::span<std::byte> from = std::span(source).subspan(offset, size);
    const std::span<std::byte> into = std::span(destination).subspan(offset, size);
    offset += size;
    if (traits.pulls) {
      QueueWhenWritable(b_, [&] {
        return b_.lane->ReadChunk(ordinal, into, pins[1]->keys(traits.device_index).local,
                                  reinterpret_cast<uintptr_t>(from.data()),
                                  pins[0]->keys(a_.lane->traits().device_index).remote);
      });
    } else {
      b_.destinations[ordinal] = into;
      QueueWhenWritable(a_, [&] { return a_.lane->SendChunk(ordinal, from); });
    }
    QueueWhenWritable(a_, [&] { return a_.lane->SendFrame(RandomBytes(20, ordinal), {}); });
  }
  a_.lane->Flush();
  b_.lane->Flush();
  ASSERT_TRUE(RunUntil(
      loop_, [&] { return b_.chunks.size() == sizes.size() && b_.frames.size() == sizes.size(); }));
  EXPECT_EQ(b_.chunks, ordinals);
  EXPECT_TRUE(destination == source);
  EXPECT_EQ(b_.frames.back(), RandomBytes(20, ordinals.back()));
}

TEST_P(LaneContract, StoppingInACallbackEndsThemAndSparesOtherLanes) {
  LaneEnd c;
  LaneEnd d;
  bed_->Connect(c, d);
  StartBoth();
  c.Start(loop_);
  d.Start(loop_);
  b_.after_frame = [&] { b_.lane->Stop(); };
  const Bytes frame = RandomBytes(10, 0);
  for (int i = 0; i < 5; ++i) {
    ASSERT_TRUE(a_.lane->SendFrame({}, frame));
  }
  a_.lane->Flush();
  ASSERT_TRUE(RunUntil(loop_, [&] { return !b_.frames.empty(); }));
  c.Send(frame);
  ASSERT_TRUE(RunUntil(loop_, [&] { return !d.frames.empty(); }));
  EXPECT_EQ(b_.frames.size(), 1);
  EXPECT_EQ(d.frames.size(), 1);
}

TEST_P(LaneContract, SendingToAPeerThatIsGoneFailsFromTheLoop) {
  StartBoth();
  b_.Destroy();
  for (int i = 0; i < 3; ++i) {
    a_.Send(RandomBytes(10, 0));
  }
  EXPECT_FALSE(a_.error);
  ASSERT_TRUE(RunUntil(loop_, [&] { return a_.error.has_value(); }));
  EXPECT_EQ(a_.error->code(), absl::StatusCode::kUnavailable) << *a_.error;
}

}  // namespace
}  // namespace wharf::test
