// How a GPU's memory moves, what it waits for, and how long it stays registered.
#include "tests/contract/gpu.h"

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <set>
#include <thread>
#include <tuple>

#include "client/lib/thresholds.h"

namespace wharf::test {
namespace {

constexpr size_t kShortAndLong[] = {100, kLargeBytes};
constexpr Memory kGpuMemories[] = {Memory::kDevice, Memory::kManaged, Memory::kPinned};

class Gpu : public ContractTest {
 protected:
  // Whether device memory that a GPU exports is left to the NIC.
  bool by_nic() const { return GetParam() == Bed::kSoftnic && pulls(); }

  // A message, a put and a get: each checked, and of new contents.
  void MoveEveryWay(MutableBytes near, MutableBytes far) {
    FillPattern(near, 1);
    const Operation send = out_.Send(1, near);
    ASSERT_EQ(in_.Receive(1, far).Result(), WHARF_OK);
    ASSERT_EQ(send.Result(), WHARF_OK);
    ASSERT_TRUE(SameBytes(far, Pattern(far.size(), 1)));

    const Handle handle = far_.Export(far);
    FillPattern(near, 2);
    ASSERT_EQ(out_.Put(near, handle).Result(), WHARF_OK);
    ASSERT_TRUE(SameBytes(far, Pattern(far.size(), 2)));
    FillPattern(far, 3);
    ASSERT_EQ(out_.Get(near, handle).Result(), WHARF_OK);
    ASSERT_TRUE(SameBytes(near, Pattern(far.size(), 3)));
    ASSERT_EQ(far_.Revoke(handle).Result(), WHARF_OK);
  }
};
WHARF_WITH_GPU_ON(Gpu, Beds());

TEST_P(Gpu, EveryTypeMovesToEveryOther) {
  constexpr Memory kAll[] = {Memory::kHeap, Memory::kRegion, Memory::kDevice, Memory::kManaged,
                             Memory::kPinned};
  for (const Memory near : kAll) {
    for (const Memory far : kAll) {
      for (const size_t size : {size_t{100}, 300 * kKiB + 1}) {
        SCOPED_TRACE(testing::Message() << size << " bytes of " << near << " and " << far);
        MoveEveryWay(near_client_.Zeroed(size, near), far_client_.Zeroed(size, far));
      }
    }
  }
}

TEST_P(Gpu, DeviceRegionsTakeTheShortestPathAndSayWhich) {
  const Region near = near_client_.AllocateDeviceRegion(0, kLargeBytes);
  const Region far = far_client_.AllocateDeviceRegion(0, kLargeBytes);
  EXPECT_TRUE(AllZero(far.bytes()));
  const wharf_memory_info_t info = far_->QueryMemory(far.bytes());
  EXPECT_EQ(info.type, WHARF_MEMORY_DEVICE);
  EXPECT_EQ(info.device, 0);
  const bool on_nic = (info.paths & WHARF_GPU_NIC) != 0;
  EXPECT_EQ(on_nic, *info.why_staged == 0) << info.why_staged;
  if (GetParam() != Bed::kRdma) {
    EXPECT_EQ(on_nic, GetParam() == Bed::kSoftnic) << info.why_staged;
  }
  const auto before = Counters();
  MoveEveryWay(near.bytes(), far.bytes());

  constexpr size_t kTotal = 3 * kLargeBytes;
  const bool zero_copy = on_nic && pulls();
  const wharf_worker_stats_t stats = near_->Query();
  EXPECT_EQ(stats.gpu_bytes_ipc, shares_memory() ? kTotal : 0);
  EXPECT_EQ(stats.gpu_bytes_nic, zero_copy ? kTotal : 0);
  EXPECT_EQ(stats.gpu_bytes_staged, shares_memory() || zero_copy ? 0 : kTotal);
  EXPECT_EQ(far_->Query().gpu_bytes_staged, stats.gpu_bytes_staged);
  if (zero_copy) {
    EXPECT_EQ(Counters().at("bulk_bytes_read") - before.at("bulk_bytes_read"), kTotal);
  }
}

TEST_P(Gpu, MemoryThatIsNotExportedAsADmaBufIsStaged) {
  if (!OnFakeGpu()) {
    GTEST_SKIP() << "it needs the double's second GPU";
  }
  const Region near = near_client_.AllocateDeviceRegion(0, kLargeBytes);
  const Region far = far_client_.AllocateDeviceRegion(1, kLargeBytes);
  const wharf_memory_info_t info = far_->QueryMemory(far.bytes());
  EXPECT_EQ(info.device, 1);
  EXPECT_EQ(info.paths, WHARF_GPU_IPC);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "dma-buf: operation not supported", info.why_staged);
  MoveEveryWay(near.bytes(), far.bytes());
  EXPECT_EQ(far_->Query().gpu_bytes_staged, shares_memory() ? 0 : 3 * kLargeBytes);
}

TEST_P(Gpu, RegisteredMemoryIsServedWhileItsOwnerIsAway) {
  if (!shares_memory() && !by_nic()) {
    GTEST_SKIP() << "on this bed it is staged";
  }
  for (const size_t size : kShortAndLong) {
    const MutableBytes target = far_client_.Zeroed(size);
    const Bytes data = near_client_.Filled(size);
    const MutableBytes buffer = near_client_.Zeroed(size);
    const Handle handle = far_.Export(target);
    EXPECT_EQ(handle.flags & (WHARF_GPU_IPC | WHARF_GPU_NIC), far_->QueryMemory(target).paths);
    far_.set_away(true);
    EXPECT_EQ(out_.Put(data, handle).Result(), WHARF_OK);
    EXPECT_EQ(out_.Get(buffer, handle).Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(target, data));
    EXPECT_TRUE(SameBytes(buffer, data));
  }
}

TEST_P(Gpu, AnotherProcessUsesIpcOrIfItsGpuCannotMapTheMemoryStages) {
  if (!OnFakeGpu() || !shares_memory()) {
    GTEST_SKIP() << "it forks, and needs the double's second GPU";
  }
  const MutableBytes target = far_client_.Zeroed(300 * kKiB);
  const Handle handle = far_.Export(target);
  for (const int device : {0, 1}) {
    const Operation receive = far_.Receive(Tag(1), target);
    Process child = Process::Fork([&, address = far_->address()] {
      Driver driver;
      TestClient client(far_node_);
      const Region region = client.AllocateDeviceRegion(device, target.size());
      TestWorker worker(driver, client);
      const TestEndpoint out = Connect(worker, address);
      const MutableBytes fetched = client.Zeroed(target.size(), Memory::kHeap);
      FillPattern(region.bytes(), 1);
      EXPECT_EQ(out.SendParts(1, std::array{Part(region.bytes())}, {.confirmed = true}).Result(),
                WHARF_OK);
      EXPECT_EQ(out.Get(fetched, handle).Result(), WHARF_OK);
      EXPECT_TRUE(SameBytes(fetched, region.bytes()));
      FillPattern(region.bytes(), 2);
      EXPECT_EQ(out.Put(region.bytes(), handle).Result(), WHARF_OK);
      EXPECT_EQ(worker->Query().gpu_bytes_ipc, device == 0 ? 2 * target.size() : 0);
    });
    driver_.Until([&] { return child.TryWait().has_value(); });
    EXPECT_EQ(child.Wait(), 0) << child.output();
    EXPECT_EQ(receive.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(target, Pattern(target.size(), 2)));
  }
}

TEST_P(Gpu, StagedMessagesAreCopiedInLargePieces) {
  const auto counts = WHARF_FAKE_CUDA(FakeCudaGetCounts);
  if (counts == nullptr) {
    GTEST_SKIP() << "only the double counts copies";
  }
  const Bytes message = near_client_.Filled(2 * kMiB, Memory::kManaged);
  const MutableBytes buffer = far_client_.Zeroed(message.size(), Memory::kManaged);
  const uint64_t before = counts().copies;
  out_.Send(1, message);
  ASSERT_EQ(in_.Receive(1, buffer).Result(), WHARF_OK);
  EXPECT_EQ(counts().copies - before, 2 * message.size() / client::kStagingSlotBytes);
}

TEST_P(Gpu, IsStagedOnceItsLinkLosesRdmaReads) {
  if (GetParam() != Bed::kSoftnic) {
    GTEST_SKIP() << "it needs a NIC whose links can move from RC to UD";
  }
  NodePair nodes({.transport = "", .softnic = "roce"});
  TestClient near_client(nodes.first());
  TestClient far_client(nodes.second());
  const Bytes data = near_client.Filled(kLargeBytes);
  const MutableBytes buffer = far_client.Zeroed(kLargeBytes);
  const MutableBytes target = far_client.Zeroed(kLargeBytes);
  TestWorker near(driver_, near_client);
  TestWorker far(driver_, far_client);
  const auto [out, in] = Connect(near, far);
  const Handle handle = far.Export(target);
  ASSERT_EQ(out.Get(near_client.Zeroed(kLargeBytes), handle).Result(), WHARF_OK);
  ASSERT_EQ(near->Query().gpu_bytes_nic, kLargeBytes);
  const Operation send = out.Send(1, data);

  const PolicyChange no_rc(nodes.first(), "rc.max_qps", "0");
  for (Node* node : {&nodes.first(), &nodes.second()}) {
    ASSERT_TRUE(Eventually([&] { return node->log().find("ud lane to") != std::string::npos; }));
  }
  test::RoundTrip(near, far);
  EXPECT_EQ(in.Receive(1, buffer).Result(), WHARF_OK);
  EXPECT_EQ(send.Result(), WHARF_OK);
  EXPECT_EQ(out.Put(data, handle).Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(buffer, data));
  EXPECT_TRUE(SameBytes(target, data));
  EXPECT_EQ(near->Query().gpu_bytes_staged, 2 * kLargeBytes);
}

TEST_P(Gpu, RegistrationsFollowTheAllocationAndNotItsAddress) {
  constexpr size_t kSize = 2 * kMiB;
  const MutableBytes near = near_client_.Zeroed(kSize);
  std::set<const void*> addresses;
  for (int round = 0; round < 3; ++round) {
    const CudaDevice::Memory far = CudaDevice::First().Allocate(kSize);
    MoveEveryWay(near, {far.get(), kSize});
    const uint64_t registered = far_->Query().gpu_registrations;
    MoveEveryWay(near.last(kMiB), {far.get() + 1, kMiB});
    EXPECT_EQ(far_->Query().gpu_registrations, registered);
    addresses.insert(far.get());
    EXPECT_EQ(registered, addresses.size()) << "one for a reused address replaces the old";
  }
}

TEST_P(Gpu, IdleRegistrationsAreReleasedEvenByASleeper) {
  const PolicyChange soon(far_node_, "memory.registration_idle", "20ms");
  const Bytes idle = far_client_.Zeroed(kMiB);
  const Handle kept = far_.Export(far_client_.Zeroed(kMiB));
  far_->QueryMemory(idle);
  ASSERT_EQ(far_->Query().gpu_registrations, 2);
  const Worker witness = far_client_.CreateWorker();
  std::jthread sleeper([&] {
    Event event = {};
    far_->Wait({&event, 1});
  });
  EXPECT_TRUE(Eventually([&] { return witness.Query().gpu_registrations == 1; }));
  far_->Wake();
  sleeper.join();
  EXPECT_EQ(out_.Put(near_client_.Filled(kMiB), kept).Result(), WHARF_OK);
}

TEST_P(Gpu, RegistrationsCountAgainstTheQuotaAndPastItMemoryIsStaged) {
  const PolicyChange quota(far_node_, "tenants.default.pinned_memory", "64MiB");
  constexpr size_t kOverHalf = 40 * kMiB;
  Region held = far_client_.AllocateDeviceRegion(0, kOverHalf);
  wharf_region_t* refused = nullptr;
  EXPECT_EQ(wharf_region_allocate_device(far_client_.get(), 0, kOverHalf, &refused),
            WHARF_ERR_QUOTA);

  const CudaDevice::Memory memory = CudaDevice::First().Allocate(kOverHalf);
  const wharf_memory_info_t info = far_->QueryMemory({memory.get(), 1});
  EXPECT_EQ(info.paths, 0);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "quota pinned_memory", info.why_staged);
  MoveEveryWay(near_client_.Zeroed(kLargeBytes), {memory.get(), kLargeBytes});
  EXPECT_EQ(far_->Query().gpu_bytes_staged, 3 * kLargeBytes);

  // One that is freed, or idle, makes room.
  ASSERT_EQ(held.Free(), WHARF_OK);
  const CudaDevice::Memory idle = CudaDevice::First().Allocate(kOverHalf);
  EXPECT_NE(far_->QueryMemory({idle.get(), 1}).paths, 0);
  const uint64_t registered = far_->Query().gpu_registrations;
  EXPECT_EQ(wharf_region_allocate_device(far_client_.get(), 0, 2 * kOverHalf, &refused),
            WHARF_ERR_QUOTA);
  EXPECT_EQ(far_->Query().gpu_registrations, registered) << "nothing is dropped in vain";
  EXPECT_NO_THROW(std::ignore = far_client_.AllocateDeviceRegion(0, kOverHalf));
}

TEST_P(Gpu, ADeviceRegionCannotBeFreedWhileItIsExported) {
  Region region = far_client_.AllocateDeviceRegion(0, kMiB);
  const Handle handle = far_.Export(region.bytes());
  EXPECT_EQ(region.Free(), WHARF_ERR_BUSY);
  ASSERT_EQ(far_.Revoke(handle).Result(), WHARF_OK);
  EXPECT_EQ(region.Free(), WHARF_OK);
  EXPECT_EQ(far_->Query().gpu_registrations, 0);
  EXPECT_EQ(out_.Put(near_client_.Filled(kMiB), handle).Result(), WHARF_ERR_STALE_HANDLE);
}

TEST_P(Gpu, ADeviceRegionCannotBeFreedUnderAnOperation) {
  Region near = near_client_.AllocateDeviceRegion(0, kLargeBytes);
  Region far = far_client_.AllocateDeviceRegion(0, kLargeBytes);
  out_.Send(1, near.bytes());
  ASSERT_EQ(near.Free(), WHARF_ERR_BUSY);
  far_.AwaitMessage(Tag(1));
  in_.Receive(1, far.bytes());
  ASSERT_EQ(far.Free(), WHARF_ERR_BUSY);
  driver_.AwaitAllResults();
  out_.Get(near.bytes(), far_.Export(far_client_.Zeroed(kLargeBytes, Memory::kHeap)));
  ASSERT_EQ(near.Free(), WHARF_ERR_BUSY);
  driver_.AwaitAllResults();
  EXPECT_EQ(near.Free(), WHARF_OK);
  EXPECT_EQ(far.Free(), WHARF_OK);
}

TEST_P(Gpu, WithdrawingMemoryReleasesItsRegistrationAtOnce) {
  const Bytes bytes = far_client_.Zeroed(kMiB);
  for (const bool announced : {true, false}) {
    if (announced) {
      far_client_.Announce(bytes, WHARF_MEMORY_DEVICE, 0);
    }
    far_->QueryMemory(bytes);
    ASSERT_EQ(far_->Query().gpu_registrations, 1);
    far_client_.Withdraw(bytes.data());
    EXPECT_EQ(far_->Query().gpu_registrations, 0);
  }
}

TEST_P(Gpu, NothingLandsInAnExportOnceItsWorkerIsGone) {
  const Bytes data = near_client_.Filled(4 * kMiB);
  const MutableBytes target = far_client_.Zeroed(data.size());
  std::optional<TestWorker> owner(std::in_place, driver_, far_client_);
  const Handle handle = owner->Export(target);
  std::atomic<bool> under_way = false;
  std::jthread writer([&, address = (*owner)->address()] {
    Driver driver;
    TestWorker worker(driver, near_client_);
    const TestEndpoint out = Connect(worker, address);
    while (out.Put(data, handle).Result() == WHARF_OK) {
      under_way = true;
    }
  });
  driver_.Until([&] { return under_way.load(); });
  owner.reset();
  Erase(target);
  writer.join();
  EXPECT_TRUE(AllZero(target));
}

TEST_P(Gpu, AnExportEndsWithItsWorker) {
  const MutableBytes target = far_client_.Zeroed(kMiB);
  const Handle handle = TestWorker(driver_, far_client_).Export(target);
  EXPECT_EQ(out_.Put(near_client_.Filled(kMiB), handle).Result(), WHARF_ERR_STALE_HANDLE);
  EXPECT_TRUE(AllZero(target));
}

TEST_P(Gpu, RefusesAtomicsButTakesTheirResult) {
  for (const Memory memory : {Memory::kDevice, Memory::kManaged}) {
    const MutableBytes target = far_client_.Zeroed(8, memory);
    EXPECT_EQ(out_.FetchAdd(far_.Export(target), 0, 1).returned(), WHARF_ERR_UNSUPPORTED_MEMORY);
    EXPECT_TRUE(AllZero(target));
  }
  for (const Memory memory : {Memory::kPinned, Memory::kRegion}) {
    const MutableBytes word = far_client_.Filled(8, memory);
    const std::vector<std::byte> original = CopyOf(word);
    const MutableBytes previous = near_client_.Zeroed(8);
    EXPECT_EQ(
        out_.Swap(far_.Export(word), 0, 0, reinterpret_cast<uint64_t*>(previous.data())).Result(),
        WHARF_OK);
    EXPECT_TRUE(SameBytes(previous, original));
  }
}

TEST_P(Gpu, NoCpuTouchesItWhateverAHandleClaims) {
  const MutableBytes target = far_client_.Zeroed(kLargeBytes);
  const Handle honest = far_.Export(target);
  ASSERT_EQ(out_.Get(near_client_.Zeroed(8), honest).Result(), WHARF_OK);
  Handle of_a_region = honest;
  of_a_region.flags &= WHARF_READ | WHARF_WRITE | WHARF_ATOMIC;
  Handle of_the_heap = of_a_region;
  of_the_heap.flags |= WHARF_NEEDS_PROGRESS;
  EXPECT_EQ(out_.FetchAdd(of_a_region, 0, 1).Result(), WHARF_ERR_UNSUPPORTED_MEMORY);
  EXPECT_EQ(out_.FetchAdd(of_the_heap, 0, 1).Result(), WHARF_ERR_UNSUPPORTED_MEMORY);
  const bool on_nic = pulls() && (honest.flags & WHARF_GPU_NIC) != 0;
  for (const size_t size : kShortAndLong) {
    const MutableBytes local = near_client_.Zeroed(size, Memory::kRegion);
    const Status expected = on_nic && size == kLargeBytes ? WHARF_OK : WHARF_ERR_UNSUPPORTED_MEMORY;
    EXPECT_EQ(out_.Put(local, of_a_region).Result(), expected) << size;
    EXPECT_EQ(out_.Get(local, of_a_region).Result(), expected) << size;
  }
  EXPECT_TRUE(AllZero(target));
  EXPECT_TRUE(CarriesMessages(connection_));
}

TEST_P(Gpu, MemoryThatCannotBeMovedIsRefusedBeforeAnythingIsSent) {
  const MutableBytes target = far_client_.Zeroed(4 * kMiB, Memory::kRegion);
  const Handle handle = far_.Export(target);
  const MutableBytes good = near_client_.Filled(100);
  const auto expect_refusal = [&](MutableBytes bad, Status expected) {
    const iovec parts[] = {Part(good), Part(bad)};
    const Block blocks[] = {BlockAt(good, handle), BlockAt(bad, handle)};
    for (const Operation& operation :
         {out_.Send(1, bad), out_.SendParts(1, parts), out_.Receive(1, bad), out_.PutBatch(blocks),
          out_.Get(bad, handle)}) {
      EXPECT_EQ(operation.returned(), expected) << bad.size();
    }
    Handle exported = {};
    EXPECT_EQ(wharf_export(near_.get(), bad.data(), bad.size(), WHARF_READ, &exported), expected);
  };
  const MutableBytes allocation = near_client_.Filled(2 * kMiB);
  expect_refusal({allocation.data(), allocation.size() + 1}, WHARF_ERR_OUT_OF_BOUNDS);
  expect_refusal({&allocation.back(), 2}, WHARF_ERR_OUT_OF_BOUNDS);
  if (const auto make_array = WHARF_FAKE_CUDA(FakeCudaMakeArray)) {
    make_array(allocation.data());
    expect_refusal(allocation, WHARF_ERR_UNSUPPORTED_MEMORY);
    expect_refusal(allocation.first(8), WHARF_ERR_UNSUPPORTED_MEMORY);
  }
  RoundTrip();
  EXPECT_FALSE(far_->Probe({}));
  EXPECT_TRUE(AllZero(target));
}

TEST_P(Gpu, AFailedCopyFailsItsOperationAlone) {
  const auto fail_copies = WHARF_FAKE_CUDA(FakeCudaFailCopies);
  if (fail_copies == nullptr) {
    GTEST_SKIP() << "only the double fails on request";
  }
  for (const size_t size : kShortAndLong) {
    const MutableBytes near = near_client_.Filled(size, Memory::kManaged);
    const MutableBytes far = far_client_.Filled(size, Memory::kManaged);
    const MutableBytes near_host = near_client_.Filled(size, Memory::kRegion);
    const MutableBytes far_host = far_client_.Filled(size, Memory::kRegion);
    const Handle of_gpu = far_.Export(far);
    const Handle of_host = far_.Export(far_host);
    fail_copies(true);
    out_.Send(1, near_host);
    const Operation failed_send = out_.Send(2, near);
    for (const Operation& operation :
         {in_.Receive(1, far), out_.Put(near, of_host), out_.Get(near, of_host),
          out_.Put(near_host, of_gpu), out_.Get(near_host, of_gpu)}) {
      EXPECT_EQ(operation.Result(), WHARF_ERR_GPU) << size;
    }
    if (failed_send.returned() == WHARF_PENDING) {
      EXPECT_EQ(in_.Receive(2, far_host).Result(), WHARF_ERR_GPU);
    }
    EXPECT_EQ(failed_send.Result(), WHARF_ERR_GPU);
    driver_.AwaitAllResults();
    fail_copies(false);
    EXPECT_FALSE(far_->Probe({}));
    MoveEveryWay(near, far);
  }
}

// Buffers are allocated, and transfers warmed up, before a kernel is held: the driver may wait for
// running kernels in both.
class GpuOrder : public Gpu {
 protected:
  void ExpectToWait(const Operation& operation) {
    RoundTrip();
    RoundTrip();
    EXPECT_FALSE(operation.done());
  }
};
WHARF_WITH_GPU_ON(GpuOrder, Beds());

TEST_P(GpuOrder, ByDefaultASendOrPutTakesWhatEarlierKernelsWrite) {
  for (const Memory memory : kGpuMemories) {
    SCOPED_TRACE(memory);
    const MutableBytes source = near_client_.Zeroed(kLargeBytes, memory);
    const Bytes result = near_client_.Filled(kLargeBytes);
    const MutableBytes buffer = far_client_.Zeroed(kLargeBytes);
    const MutableBytes target = far_client_.Zeroed(kLargeBytes);
    MoveEveryWay(source, buffer);
    const Handle handle = far_.Export(target);
    const Operation receive = in_.Receive(1, buffer);

    HeldKernel kernel(source, result);
    const Operation send = out_.Send(1, source);
    const Block block = BlockAt(source, handle);
    ExpectToWait(out_.PutAndNotify({&block, 1}, 0));
    EXPECT_FALSE(send.done() || receive.done());
    kernel.LetGo();
    far_.AwaitNews(WHARF_EVENT_NOTIFICATION);
    ASSERT_EQ(receive.Result(), WHARF_OK);

    // Later kernels see both.
    for (const Bytes arrived : {buffer, target}) {
      const MutableBytes seen = far_client_.Zeroed(kLargeBytes);
      HeldKernel(seen, arrived).Finish();
      EXPECT_TRUE(SameBytes(seen, result));
    }
  }
}

TEST_P(GpuOrder, AHitWaitsForTheContextOfItsMemoryAndNotOnlyTheThreads) {
  const CudaDevice& gpu = CudaDevice::First();
  static auto* const other = [&] {
    cuda::Context made = nullptr;
    gpu.Check(cuda::Function<cuda::Context*, unsigned, int>(gpu.api().library, "cuCtxCreate_v2")(
        &made, 0, 0));
    gpu.Check(gpu.api().context_pop(&made));
    return made;
  }();
  const MutableBytes source = near_client_.Zeroed(100);
  const Bytes result = near_client_.Filled(100);
  const MutableBytes target = far_client_.Zeroed(100, Memory::kRegion);
  const Handle handle = far_.Export(target);
  const cuda::ContextScope elsewhere(gpu.api(), other);
  near_client_.Announce(source, WHARF_MEMORY_DEVICE, 0);

  HeldKernel kernel(source, result);
  const Operation put = out_.Put(source, handle);
  ExpectToWait(put);
  kernel.LetGo();
  ASSERT_EQ(put.Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(target, result));
}

TEST_P(GpuOrder, AnInlineSendAndAnExportWaitInTheirCall) {
  const MutableBytes source = near_client_.Zeroed(100);
  const MutableBytes buffer = far_client_.Zeroed(100);
  const std::function<void()> transfers[] = {
      [&] { out_.Send(1, source), in_.Receive(1, buffer).Await(); },
      [&] {
        out_.SendParts(1, std::array{Part(source)}, {.confirmed = true}),
            in_.Receive(1, buffer).Await();
      },
      [&] { in_.Get(buffer, near_.Export(source)).Await(); }};
  far_->OrderAfter(WHARF_AFTER_NOTHING);
  for (const auto& transfer : transfers) {
    const Bytes result = near_client_.Filled(100);
    HeldKernel kernel(source, result);
    const std::jthread later([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      kernel.LetGo();
    });
    transfer();
    EXPECT_TRUE(SameBytes(buffer, result));
  }
}

TEST_P(GpuOrder, AReceiveOrGetLeavesItsBufferToEarlierKernels) {
  for (const size_t size : kShortAndLong) {
    for (const bool receives : {true, false}) {
      const MutableBytes buffer = far_client_.Zeroed(size);
      const MutableBytes seen = far_client_.Zeroed(size);
      const MutableBytes data = near_client_.Zeroed(size, Memory::kRegion);
      MoveEveryWay(data, buffer);
      const std::vector<std::byte> original = CopyOf(buffer);
      FillPattern(data, 4);
      const Handle handle = near_.Export(data);

      HeldKernel kernel(seen, buffer);
      const Operation operation = receives ? in_.Receive(1, buffer) : in_.Get(buffer, handle);
      if (receives) {
        out_.Send(1, data);
      }
      ExpectToWait(operation);
      kernel.LetGo();
      ASSERT_EQ(operation.Result(), WHARF_OK);
      EXPECT_TRUE(SameBytes(buffer, data));
      EXPECT_TRUE(SameBytes(seen, original));
    }
  }
}

TEST_P(GpuOrder, AGivenStreamOrEventIsAllThatIsAwaited) {
  const MutableBytes target = far_client_.Zeroed(100, Memory::kRegion);
  const Handle handle = far_.Export(target);
  const MutableBytes slow = near_client_.Zeroed(100);
  const MutableBytes fast = near_client_.Zeroed(100);
  for (const wharf_order_t after : {WHARF_AFTER_STREAM, WHARF_AFTER_EVENT}) {
    const Bytes slow_result = near_client_.Filled(100);
    const Bytes fast_result = near_client_.Filled(100);
    const auto put_after = [&](const HeldKernel& kernel, Bytes data) {
      near_->OrderAfter(
          after, after == WHARF_AFTER_STREAM ? static_cast<void*>(kernel.stream()) : kernel.end());
      return out_.Put(data, handle);
    };
    HeldKernel slow_kernel(slow, slow_result);
    HeldKernel fast_kernel(fast, fast_result);
    const Operation slow_put = put_after(slow_kernel, slow);
    const Operation fast_put = put_after(fast_kernel, fast);
    ExpectToWait(fast_put);
    near_->OrderAfter(WHARF_AFTER_NOTHING);
    EXPECT_EQ(out_.Put(slow_result, handle).Result(), WHARF_OK);

    fast_kernel.LetGo();
    ASSERT_EQ(fast_put.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(target, fast_result));
    EXPECT_FALSE(slow_put.done());
    slow_kernel.LetGo();
    ASSERT_EQ(slow_put.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(target, slow_result));
  }
}

TEST_P(GpuOrder, ASleeperWakesWhenItsKernelEnds) {
  const MutableBytes source = near_client_.Zeroed(100);
  const Handle handle = far_.Export(far_client_.Zeroed(100, Memory::kRegion));
  HeldKernel kernel(source, near_client_.Filled(100));
  ASSERT_EQ(out_.ref().Put(source, handle, 0), WHARF_PENDING);
  const std::jthread later([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    kernel.LetGo();
  });
  const TimePoint start = Clock::now();
  Event event = {};
  near_->Wait({&event, 1}, kPatience);
  EXPECT_EQ(event.type, WHARF_EVENT_PUT);
  EXPECT_LT(Clock::now() - start, kPatience);
}

TEST_P(GpuOrder, AForcedCloseDoesNotWaitForAKernel) {
  const MutableBytes source = near_client_.Zeroed(kLargeBytes);
  const Handle handle = far_.Export(far_client_.Zeroed(kLargeBytes, Memory::kRegion));
  const HeldKernel kernel(source, near_client_.Filled(kLargeBytes));
  const Operation put = out_.Put(source, handle);
  EXPECT_EQ(out_.Close(WHARF_CLOSE_FORCE).Result(), WHARF_OK);
  EXPECT_EQ(put.Result(), WHARF_ERR_CANCELLED);
  EXPECT_EQ(put.Await().flags, 0);
}

TEST_P(GpuOrder, AMessageThatWaitsForAKernelOutlastsItsEndpoint) {
  const MutableBytes buffer = far_client_.Zeroed(100);
  const Bytes data = near_client_.Filled(100, Memory::kHeap);
  HeldKernel kernel(far_client_.Zeroed(100), buffer);
  const Operation receive = in_.Receive(1, buffer);
  out_.Send(1, data);
  EXPECT_EQ(out_.Close().Result(), WHARF_OK);
  EXPECT_EQ(in_.AwaitEnd(), WHARF_ERR_CLOSED);
  ExpectToWait(in_.Close());
  kernel.LetGo();
  EXPECT_EQ(receive.Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(buffer, data));
}

}  // namespace
}  // namespace wharf::test
