// Puts, gets and atomics, and the calls that order them.
#include <algorithm>
#include <atomic>
#include <deque>
#include <functional>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "tests/contract/contract.h"

namespace wharf::test {
namespace {

std::atomic_ref<uint64_t> WordAt(MutableBytes bytes, size_t offset = 0) {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(&bytes[offset]));
}

class OneSided : public ContractTest {
 protected:
  // Runs the check for each kind of local memory with each kind of exported memory.
  static void ForEachMemory(const std::function<void(Memory local, Memory remote)>& check) {
    for (const Memory local : kMemories) {
      for (const Memory remote : kMemories) {
        SCOPED_TRACE(testing::Message() << "local " << local << ", remote " << remote);
        check(local, remote);
      }
    }
  }

  // One block for each stretch of `local`, aimed at a shuffled place of the exported range.
  static std::vector<Block> ShuffledBlocks(MutableBytes local, const Handle& handle,
                                           size_t block_bytes) {
    std::vector<size_t> places(local.size() / block_bytes);
    std::iota(places.begin(), places.end(), 0);
    std::ranges::shuffle(places, std::mt19937(1));
    std::vector<Block> blocks;
    blocks.reserve(places.size());
    for (const size_t place : places) {
      blocks.push_back(BlockAt(local.subspan(blocks.size() * block_bytes, block_bytes), handle,
                               place * block_bytes));
    }
    return blocks;
  }

  static void ExpectInPlace(std::span<const Block> blocks, Bytes remote) {
    for (const Block& block : blocks) {
      ASSERT_TRUE(SameBytes(remote.subspan(block.offset, block.length),
                            {static_cast<const std::byte*>(block.local), block.length}));
    }
  }
};
WHARF_ON_EVERY_BED(OneSided);

// The export starts inside its buffer, and the operation inside the export.
constexpr size_t kExportStart = 13;
constexpr size_t kOffset = 5;

TEST_P(OneSided, APutOfEverySizeHasLandedWhenItCompletes) {
  ForEachMemory([&](Memory local, Memory remote) {
    const Bytes source = near_client_.Filled(kLargeBytes, local);
    const MutableBytes whole = far_client_.Zeroed(kLargeBytes + 100, remote);
    const Handle handle = far_.Export(whole.subspan(kExportStart));
    const MutableBytes target = whole.subspan(kExportStart + kOffset);
    for (const size_t size : SizesAroundThresholds()) {
      ASSERT_EQ(out_.Put(source.last(size), handle, kOffset).Result(), WHARF_OK) << size;
      EXPECT_TRUE(SameBytes(target.first(size), source.last(size)));
      EXPECT_TRUE(AllZero(target.subspan(size, 64))) << size;
    }
    EXPECT_TRUE(AllZero(whole.first(kExportStart + kOffset)));
  });
}

TEST_P(OneSided, AGetOfEverySizeReadsTheRightBytes) {
  ForEachMemory([&](Memory local, Memory remote) {
    const MutableBytes source = far_client_.Filled(kLargeBytes + 100, remote).subspan(kExportStart);
    const MutableBytes buffer = near_client_.Zeroed(kLargeBytes + 100, local).subspan(1);
    const Handle handle = far_.Export(source);
    for (const size_t size : SizesAroundThresholds()) {
      const size_t offset = source.size() - size;
      ASSERT_EQ(out_.Get(buffer.first(size), handle, offset).Result(), WHARF_OK) << size;
      EXPECT_TRUE(SameBytes(buffer.first(size), source.last(size)));
      EXPECT_TRUE(AllZero(buffer.subspan(size, 64))) << size;
    }
  });
}

TEST_P(OneSided, RegionsAreServedWhileTheirOwnerIsAway) {
  const MutableBytes target = far_client_.Zeroed(kLargeBytes, Memory::kRegion);
  const Handle handle = far_.Export(target);
  far_.set_away(true);

  EXPECT_EQ(out_.FetchAdd(handle, 0, 5).Result(), WHARF_OK);
  EXPECT_EQ(WordAt(target), 5);
  for (const Memory memory : kMemories) {
    for (const size_t size : {size_t{100}, kLargeBytes}) {
      const Bytes data = near_client_.Filled(size, memory);
      const MutableBytes buffer = near_client_.Zeroed(size, memory);
      EXPECT_EQ(out_.Put(data, handle).Result(), WHARF_OK);
      EXPECT_EQ(out_.Get(buffer, handle).Result(), WHARF_OK);
      EXPECT_TRUE(SameBytes(buffer, data));
    }
  }
  EXPECT_EQ(out_.Flush().Result(), WHARF_OK);
}

TEST_P(OneSided, HeapMemoryIsServedOnlyDuringItsOwnersProgress) {
  const MutableBytes target = far_client_.Zeroed(100, Memory::kHeap);
  const Bytes data = near_client_.Filled(100);
  const Handle handle = far_.Export(target);
  TestWorker bystander(driver_, far_client_);
  far_.set_away(true);
  const Operation put = out_.Put(data, handle);
  test::RoundTrip(near_, bystander);
  EXPECT_FALSE(put.done());
  EXPECT_TRUE(AllZero(target));

  far_.set_away(false);
  EXPECT_EQ(put.Result(), WHARF_OK);
  EXPECT_EQ(put.Await().type, WHARF_EVENT_PUT);
  EXPECT_EQ(put.Await().endpoint, out_.id());
  EXPECT_TRUE(SameBytes(target, data));
}

TEST_P(OneSided, ThousandsOfBlocksHaveOneResult) {
  for (const size_t block_bytes : {size_t{100}, size_t{5000}}) {
    const size_t size = Scaled(3000) * block_bytes;
    ForEachMemory([&](Memory local, Memory remote) {
      const MutableBytes source = near_client_.Filled(size, local);
      const MutableBytes target = far_client_.Zeroed(size, remote);
      const MutableBytes buffer = near_client_.Zeroed(size, local);
      const Handle handle = far_.Export(target);

      // Each array is gone before its blocks move.
      const Operation put = out_.PutBatch(ShuffledBlocks(source, handle, block_bytes));
      ASSERT_EQ(put.Result(), WHARF_OK);
      ExpectInPlace(ShuffledBlocks(source, handle, block_bytes), target);
      const Operation get = out_.GetBatch(ShuffledBlocks(buffer, handle, block_bytes));
      ASSERT_EQ(get.Result(), WHARF_OK);
      EXPECT_TRUE(SameBytes(buffer, source));
    });
  }
}

TEST_P(OneSided, ABatchMayMixHandlesAndMemories) {
  std::vector<MutableBytes> targets;
  std::deque<Handle> handles;
  std::vector<Block> blocks;
  ForEachMemory([&](Memory local, Memory remote) {
    for (const size_t size : {size_t{0}, size_t{10}, size_t{70'000}}) {
      handles.push_back(far_.Export(targets.emplace_back(far_client_.Zeroed(size + 1, remote))));
      blocks.push_back(BlockAt(near_client_.Filled(size, local), handles.back()));
    }
  });
  const Operation put = out_.PutBatch(blocks);
  std::ranges::fill(handles, Handle{});

  ASSERT_EQ(put.Result(), WHARF_OK);
  for (size_t i = 0; i < blocks.size(); ++i) {
    ExpectInPlace({&blocks[i], 1}, targets[i]);
  }
}

TEST_P(OneSided, ANotificationFollowsAllEarlierData) {
  int context = 0;
  in_.ref().SetContext(&context);
  ForEachMemory([&](Memory local, Memory remote) {
    const MutableBytes source = near_client_.Filled(2 * kMiB, local);
    const MutableBytes target = far_client_.Zeroed(source.size(), remote);
    const Handle handle = far_.Export(target);
    out_.Put(source.subspan(8), handle, 8);
    const Block last = BlockAt(source.first(8), handle);
    const Operation put = out_.PutAndNotify({&last, 1}, UINT64_MAX - 1);

    const Event notification = far_.AwaitNews(WHARF_EVENT_NOTIFICATION);
    EXPECT_TRUE(SameBytes(target, source));
    EXPECT_EQ(notification.immediate, UINT64_MAX - 1);
    EXPECT_EQ(notification.length, 8);
    EXPECT_EQ(notification.endpoint, in_.id());
    EXPECT_EQ(notification.context, &context);
    EXPECT_EQ(put.Result(), WHARF_OK);
  });
  RoundTrip();
  EXPECT_FALSE(far_.TakeNews(WHARF_EVENT_NOTIFICATION));
}

TEST_P(OneSided, ANotificationDoesNotVouchForAPutThatFailed) {
  const MutableBytes data = near_client_.Filled(64);
  for (const Memory memory : kMemories) {
    const Handle good = far_.Export(far_client_.Zeroed(64, memory));
    const Handle stale = far_.Export(far_client_.Zeroed(64, memory));
    ASSERT_EQ(far_.Revoke(stale).Result(), WHARF_OK);
    const Block fine[] = {BlockAt(data, good)};
    const Block doomed[] = {BlockAt(data, good), BlockAt(data, stale)};

    const Operation failed = out_.PutBatch(doomed);
    const Operation unrelated = out_.PutBatch(fine);
    EXPECT_EQ(out_.PutAndNotify(fine, 1).Result(), WHARF_ERR_CANCELLED);
    EXPECT_EQ(failed.Result(), WHARF_ERR_STALE_HANDLE);
    EXPECT_EQ(unrelated.Result(), WHARF_OK);

    // By now the application knows.
    EXPECT_EQ(out_.PutAndNotify(fine, 2).Result(), WHARF_OK);
    EXPECT_EQ(far_.AwaitNews(WHARF_EVENT_NOTIFICATION).immediate, 2);
  }
}

TEST_P(OneSided, EachRevokedHandleGoesStaleHoweverManyAreRevokedAtOnce) {
  const MutableBytes target = far_client_.Zeroed(8, Memory::kRegion);
  const Bytes data = near_client_.Filled(8);
  const Handle kept = far_.Export(target);
  for (const size_t count : {size_t{3}, size_t{70}}) {
    std::vector<Handle> handles(count);
    for (Handle& handle : handles) {
      handle = far_.Export(target);
      ASSERT_EQ(out_.Put(data, handle).Result(), WHARF_OK);
    }
    for (const Handle& handle : handles) {
      ASSERT_EQ(far_.Revoke(handle).Result(), WHARF_OK);
    }
    for (const Handle& handle : handles) {
      ASSERT_EQ(out_.Put(data, handle).Result(), WHARF_ERR_STALE_HANDLE);
    }
    EXPECT_EQ(out_.Put(data, kept).Result(), WHARF_OK);
  }
}

TEST_P(OneSided, AtomicsReturnTheWordThatTheyFound) {
  for (const Memory memory : kHostMemories) {
    SCOPED_TRACE(memory);
    const MutableBytes target = far_client_.Zeroed(24, memory);
    const Handle handle = far_.Export(target, WHARF_ATOMIC);
    const std::atomic_ref word = WordAt(target, 8);
    uint64_t previous = 1;

    EXPECT_EQ(out_.Swap(handle, 8, UINT64_MAX, &previous).Result(), WHARF_OK);
    EXPECT_EQ(previous, 0);
    EXPECT_EQ(out_.FetchAdd(handle, 8, 11, &previous).Result(), WHARF_OK);
    EXPECT_EQ(previous, UINT64_MAX);
    EXPECT_EQ(out_.CompareSwap(handle, 8, 9, 20, &previous).Result(), WHARF_OK);
    EXPECT_EQ(previous, 10);
    EXPECT_EQ(word, 10);
    EXPECT_EQ(out_.CompareSwap(handle, 8, 10, 20).Result(), WHARF_OK);
    EXPECT_EQ(word, 20);
    EXPECT_TRUE(AllZero(target.first(8)));
    EXPECT_TRUE(AllZero(target.last(8)));
  }
}

TEST_P(OneSided, AnAtomicOnAShortWordLeavesItsNeighboursAlone) {
  for (const Memory memory : kHostMemories) {
    SCOPED_TRACE(memory);
    const MutableBytes target = far_client_.Zeroed(12, memory);
    const Handle handle = far_.Export(target, WHARF_ATOMIC);
    const auto apply = [&](uint32_t kind, uint64_t operand, uint64_t expected = 0) {
      std::array<uint32_t, 2> previous = {1, 1};
      EXPECT_EQ(out_.ApplyAtomic(handle, 4, {kind, 4, operand, expected}, &previous).Result(),
                WHARF_OK);
      EXPECT_EQ(previous[1], 1);
      return previous[0];
    };
    EXPECT_EQ(apply(WHARF_ATOMIC_SWAP, UINT64_MAX), 0);
    EXPECT_EQ(apply(WHARF_ATOMIC_ADD, 0b1101), UINT32_MAX);
    EXPECT_EQ(apply(WHARF_ATOMIC_AND, 0b0110), 0b1100);
    EXPECT_EQ(apply(WHARF_ATOMIC_OR, 0b0101), 0b0100);
    EXPECT_EQ(apply(WHARF_ATOMIC_XOR, 0b0011), 0b0101);
    EXPECT_EQ(apply(WHARF_ATOMIC_COMPARE_SWAP, 9, 0), 0b0110);
    EXPECT_EQ(apply(WHARF_ATOMIC_COMPARE_SWAP, 0, 0b0110), 0b0110);
    EXPECT_EQ(out_.ApplyAtomic(handle, 2, {WHARF_ATOMIC_ADD, 4, 1, 0}).Result(),
              WHARF_ERR_MISALIGNED);
    EXPECT_EQ(out_.ApplyAtomic(handle, 0, {WHARF_ATOMIC_ADD, 2, 1, 0}).Result(),
              WHARF_ERR_INVALID_ARGUMENT);
    EXPECT_TRUE(AllZero(target));
  }
}

TEST_P(OneSided, AtomicsExcludeEachOtherOnEveryPathAndTheCpu) {
  TestClient neighbour_client(far_node_);
  TestWorker neighbour(driver_, neighbour_client);
  const TestEndpoint paths[] = {out_, Connect(near_, far_, {.traffic_class = "gold"}).out,
                                Connect(neighbour, far_).out, Connect(far_, far_).out};
  for (const Memory memory : kHostMemories) {
    const MutableBytes target = far_client_.Zeroed(8, memory);
    const Handle handle = far_.Export(target);
    std::vector<uint64_t> found(Scaled(20'000));
    uint64_t cpu_adds = 0;
    std::jthread cpu([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        WordAt(target).fetch_add(1);
        if (++cpu_adds % 1024 == 0) {
          std::this_thread::yield();
        }
      }
    });
    for (size_t i = 0; i < found.size(); ++i) {
      paths[i % std::size(paths)].FetchAdd(handle, 0, 1, &found[i]);
    }
    driver_.AwaitAllResults();
    cpu.request_stop();
    cpu.join();

    EXPECT_EQ(WordAt(target), found.size() + cpu_adds) << memory;
    std::ranges::sort(found);
    EXPECT_TRUE(std::ranges::adjacent_find(found) == found.end()) << "two found the same value";
  }
}

TEST_P(OneSided, AFenceKeepsSmallOperationsBehindALargeOne) {
  ForEachMemory([&](Memory local, Memory remote) {
    constexpr size_t kLastWord = 2 * kMiB - 8;
    const MutableBytes source = near_client_.Filled(2 * kMiB, local);
    const MutableBytes target = far_client_.Zeroed(source.size(), remote);
    const MutableBytes buffer = near_client_.Zeroed(8);
    const Handle handle = far_.Export(target);
    const uint64_t word = 42;
    uint64_t previous = 0;

    out_.Put(source, handle);
    EXPECT_EQ(out_.Fence().returned(), WHARF_OK);
    if (remote == Memory::kDevice) {  // It has no atomics.
      out_.Get(AsMutableBytes(previous), handle, kLastWord);
      out_.Fence();
      out_.Put(AsBytes(word), handle, kLastWord);
    } else {
      out_.Swap(handle, kLastWord, word, &previous);
    }
    EXPECT_EQ(out_.Fence().returned(), WHARF_OK);
    out_.Get(buffer, handle, kLastWord);
    driver_.AwaitAllResults();

    EXPECT_TRUE(SameBytes(AsBytes(previous), source.last(8)));
    EXPECT_TRUE(SameBytes(buffer, AsBytes(word)));
    EXPECT_TRUE(SameBytes(target.last(8), AsBytes(word)));
  });
}

TEST_P(OneSided, AFlushWaitsForEarlierPuts) {
  ForEachMemory([&](Memory local, Memory remote) {
    const Bytes source = near_client_.Filled(2 * kMiB, local);
    const MutableBytes target = far_client_.Zeroed(source.size(), remote);
    out_.Put(source, far_.Export(target));
    EXPECT_EQ(out_.Flush().Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(target, source));
  });
}

TEST_P(OneSided, AFlushWaitsUntilEarlierMessagesHaveReachedTheWorker) {
  TestWorker bystander(driver_, far_client_);
  far_.set_away(true);
  out_.Send(1, near_client_.Filled(100));
  const Operation flush = out_.Flush();
  test::RoundTrip(near_, bystander);
  EXPECT_FALSE(flush.done());

  far_.set_away(false);
  EXPECT_EQ(flush.Result(), WHARF_OK);
  EXPECT_EQ(flush.Await().type, WHARF_EVENT_FLUSH);
  EXPECT_TRUE(far_->Probe(Tag(1)));

  far_.set_away(true);
  EXPECT_EQ(out_.Flush().Result(), WHARF_OK) << "nothing was sent since the last one";
}

TEST_P(OneSided, AFlushWaitsForAnEarlierRendezvous) {
  const Operation send = out_.Send(1, near_client_.Filled(kLargeBytes));
  const Operation flush = out_.Flush();
  RoundTrip();
  EXPECT_FALSE(flush.done());

  const Operation receive = in_.Receive(1, far_client_.Zeroed(kLargeBytes));
  EXPECT_EQ(flush.Result(), WHARF_OK);
  EXPECT_TRUE(send.done());
  EXPECT_EQ(receive.Result(), WHARF_OK);
}

TEST_P(OneSided, ANumberedExportIsReachedAndRevokedByItsNumberAlone) {
  const Handle handle = wharf_numbered_handle(0);
  const MutableBytes data = near_client_.Filled(100);
  for (const Memory memory : kMemories) {
    const MutableBytes target = far_client_.Zeroed(data.size(), memory);
    const auto export_it = [&] {
      return wharf_export_numbered(far_.get(), target.data(), target.size(), WHARF_WRITE, 0);
    };
    ASSERT_EQ(export_it(), WHARF_OK);
    EXPECT_EQ(export_it(), WHARF_ERR_NAME_IN_USE);
    EXPECT_EQ(out_.Put(data, handle).Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(target, data));
    EXPECT_EQ(out_.Put(data, handle, 1).Result(), WHARF_ERR_OUT_OF_BOUNDS);
    EXPECT_EQ(out_.Get(data, handle).Result(), WHARF_ERR_ACCESS_DENIED);
    EXPECT_EQ(out_.Put(data, wharf_numbered_handle(1)).Result(), WHARF_ERR_STALE_HANDLE);
    EXPECT_EQ(far_.Revoke(handle).Result(), WHARF_OK);
    EXPECT_EQ(out_.Put(data, handle).Result(), WHARF_ERR_STALE_HANDLE);
  }
}

}  // namespace
}  // namespace wharf::test
