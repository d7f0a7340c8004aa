// How a buffer's type is found, and when the driver is asked.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <optional>

#include "tests/contract/gpu.h"

namespace wharf::test {
namespace {

// One worker that sends to itself.
struct SelfSender {
  explicit SelfSender(const Node& node, bool announces_all = false) : client(node, announces_all) {}

  // Sends the bytes, and checks what arrives. Returns how often the send asked the driver, as the
  // library counts it and, on the double, as the driver does.
  uint64_t LookupsToSend(Bytes bytes, bool has_driver = true) {
    const auto counts = has_driver ? WHARF_FAKE_CUDA(FakeCudaGetCounts) : nullptr;
    const FakeCudaCounts before = counts != nullptr ? counts() : FakeCudaCounts();
    const uint64_t lookups_before = worker->Query().driver_lookups;
    EXPECT_EQ(connection.out.Send(1, bytes).returned(), WHARF_OK) << wharf_last_error();
    const uint64_t lookups = worker->Query().driver_lookups - lookups_before;
    if (counts != nullptr) {
      EXPECT_EQ(counts().type_queries - before.type_queries, lookups);
      driver_calls = counts().calls - before.calls;
    }
    const Message arrived = worker->Hold(worker.Borrow({}).Await());
    EXPECT_TRUE(!has_driver || SameBytes(arrived.data(), bytes));
    return lookups;
  }

  Driver driver;
  TestClient client;
  TestWorker worker{driver, client};
  const Connection connection = Connect(worker, worker);
  uint64_t driver_calls = 0;  // Of any kind, by the last send.
};

TEST(Machine, WithNoGpuDriverLooksNothingUpAndRefusesGpuTypes) {
  if (UsesGpu() || std::filesystem::exists("/dev/nvidiactl") ||
      std::filesystem::exists("/usr/bin/nvidia-modprobe")) {
    GTEST_SKIP() << "there is a GPU driver";
  }
  const Node node;
  SelfSender sender(node);
  const Bytes bytes = sender.client.Filled(100);
  EXPECT_EQ(sender.LookupsToSend(bytes, /*has_driver=*/false), 0);
  EXPECT_EQ(sender.worker->QueryMemory(bytes).type, WHARF_MEMORY_HOST);

  constexpr Status kRefused = WHARF_ERR_UNSUPPORTED_MEMORY;
  wharf_region_t* region = nullptr;
  EXPECT_EQ(wharf_state_memory(sender.worker.get(), WHARF_MEMORY_DEVICE, 0), kRefused);
  EXPECT_EQ(wharf_announce_memory(sender.client.get(), bytes.data(), 1, WHARF_MEMORY_DEVICE, 0),
            kRefused);
  EXPECT_EQ(wharf_region_allocate_device(sender.client.get(), 0, 1, &region), kRefused);
  EXPECT_STREQ(wharf_last_error(), "this machine has no GPU driver");
}

// wharf-gpu-check runs this first.
TEST(Machine, DISABLED_HasAGpu) {
  try {
    CudaDevice::First();
  } catch (const std::runtime_error& error) {
    std::cout << "no GPU: " << error.what() << "\n";
    FAIL();
  }
}

// Needs a process that has not used CUDA yet, which the test below starts.
TEST(Machine, DISABLED_StartsCudaAfterTheFirstSend) {
  // The double stands for a library that is off the search path.
  const std::optional<std::string> path = cuda::ChosenLibrary() != nullptr
                                              ? std::optional<std::string>(cuda::ChosenLibrary())
                                              : std::nullopt;
  if (path) {
    setenv("WHARF_CUDA_LIBRARY", std::filesystem::path(*path).filename().c_str(), 1);
  }
  const Node node;
  SelfSender sender(node);
  const size_t threads = CountThreads(getpid());
  EXPECT_EQ(sender.LookupsToSend(AsBytes(threads), /*has_driver=*/false), 1);
  EXPECT_EQ(CountThreads(getpid()), threads) << "a send from the heap has started CUDA";

  ASSERT_TRUE(!path || dlopen(path->c_str(), RTLD_NOW) != nullptr) << dlerror();
  EXPECT_EQ(sender.LookupsToSend(sender.client.Filled(100, Memory::kDevice)), 1);
}

using GpuLookup = ContractTest;
WHARF_WITH_GPU_ON(GpuLookup, std::vector{Bed::kShared});

TEST_P(GpuLookup, TheCpuCannotReadDeviceMemory) {
  const Bytes bytes = near_client_.Filled(100);
  const Fd file(memfd_create("copy", MFD_CLOEXEC));
  EXPECT_EQ(syscall(SYS_write, file.get(), bytes.data(), bytes.size()), -1);
  EXPECT_EQ(errno, EFAULT);
}

TEST_P(GpuLookup, FindsMemoryOfADriverThatWasLoadedLater) {
  const Outcome child =
      Process::Spawn(
          {std::filesystem::read_symlink("/proc/self/exe"), "--gtest_also_run_disabled_tests",
           "--gtest_output=", "--gtest_filter=*StartsCudaAfterTheFirstSend"},
          {.environment = {{"TEST_PREMATURE_EXIT_FILE", ""}}})
          .Finish();
  EXPECT_EQ(child.status, 0) << child.output << child.errors;
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "PASSED  ] 1 test", child.output);
}

TEST_P(GpuLookup, WithoutAPromiseAsksEveryTimeAlsoOfMemoryOlderThanTheClient) {
  for (const auto& [memory, type] : {std::pair(Memory::kHeap, WHARF_MEMORY_HOST),
                                     std::pair(Memory::kDevice, WHARF_MEMORY_DEVICE),
                                     std::pair(Memory::kManaged, WHARF_MEMORY_MANAGED),
                                     std::pair(Memory::kPinned, WHARF_MEMORY_PINNED)}) {
    const Bytes bytes = near_client_.Filled(100, memory);
    SelfSender sender(near_node_);
    EXPECT_EQ(sender.LookupsToSend(bytes), 1) << memory;
    EXPECT_EQ(sender.LookupsToSend(bytes), 1) << memory;
    EXPECT_EQ(sender.worker->QueryMemory(bytes).type, type) << memory;
  }
}

TEST_P(GpuLookup, AHitAsksOnlyForWhatItDoesNotKnow) {
  SelfSender sender(near_node_);
  const Bytes bytes = sender.client.Filled(200);
  const auto lookups_with = [&](Bytes announced, wharf_memory_type_t type, int device) {
    sender.client.Announce(announced, type, device);
    const uint64_t lookups = sender.LookupsToSend(bytes.subspan(10));
    sender.client.Withdraw(announced.data());
    return lookups;
  };
  EXPECT_EQ(lookups_with(bytes, WHARF_MEMORY_DEVICE, 0), 0);
  EXPECT_EQ(lookups_with(bytes, WHARF_MEMORY_UNKNOWN, 0), 1);
  EXPECT_EQ(lookups_with(bytes, WHARF_MEMORY_DEVICE, WHARF_UNKNOWN_DEVICE), 1);
  EXPECT_EQ(lookups_with(bytes.first(199), WHARF_MEMORY_DEVICE, 0), 1);
  EXPECT_EQ(sender.LookupsToSend(bytes), 1) << "it is withdrawn";
}

TEST_P(GpuLookup, RegionsAreHits) {
  SelfSender sender(near_node_);
  EXPECT_EQ(sender.LookupsToSend(sender.client.Filled(100, Memory::kRegion)), 0);
  EXPECT_EQ(sender.driver_calls, 0);
  const Region region = sender.client.AllocateDeviceRegion(0, 100);
  EXPECT_EQ(sender.LookupsToSend(region.bytes()), 0);
}

TEST_P(GpuLookup, AMissInACompleteCacheCallsNoDriverUnlessPolicySwitchesTheCacheOff) {
  SelfSender sender(near_node_, /*announces_all=*/true);
  const Bytes heap = sender.client.Filled(100, Memory::kHeap);
  const Bytes announced = sender.client.Filled(100);
  sender.client.Announce(announced, WHARF_MEMORY_DEVICE, 0);
  EXPECT_EQ(sender.LookupsToSend(heap), 0);
  EXPECT_EQ(sender.driver_calls, 0);
  EXPECT_EQ(sender.LookupsToSend(announced), 0);
  {
    const PolicyChange off(near_node_, "memory.type_cache", "off");
    ASSERT_TRUE(Eventually([&] { return sender.LookupsToSend(heap) == 1; }));
    EXPECT_EQ(sender.LookupsToSend(announced), 1);
    EXPECT_EQ(sender.LookupsToSend(sender.client.Filled(100)), 1) << "the promise was broken";
  }
  EXPECT_TRUE(Eventually([&] { return sender.LookupsToSend(heap) == 0; }));
}

TEST_P(GpuLookup, AStatedTypeIsNotLookedUp) {
  SelfSender sender(near_node_);
  const Bytes device = sender.client.Filled(100);
  sender.worker->StateMemory(WHARF_MEMORY_HOST);
  EXPECT_EQ(sender.LookupsToSend(sender.client.Filled(100, Memory::kHeap)), 0);
  EXPECT_EQ(sender.driver_calls, 0);
  sender.worker->StateMemory(WHARF_MEMORY_DEVICE, 0);
  EXPECT_EQ(sender.LookupsToSend(device), 0);
  sender.worker->StateMemory(WHARF_MEMORY_UNKNOWN);
  EXPECT_EQ(sender.LookupsToSend(device), 1);
}

TEST_P(GpuLookup, AnAddressThatIsFreedAndReusedTakesItsNewType) {
  constexpr size_t kSize = 2 * kMiB;
  SelfSender sender(near_node_);
  CudaDevice::Memory device = CudaDevice::First().Allocate(kSize);
  const MutableBytes bytes(device.get(), 100);
  sender.LookupsToSend(bytes);
  device.reset();
  if (mmap(bytes.data(), kSize, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == bytes.data()) {
    sender.LookupsToSend(bytes);
    munmap(bytes.data(), kSize);
  }
  EXPECT_EQ(sender.worker->QueryMemory(bytes).type, WHARF_MEMORY_HOST);
  device = CudaDevice::First().Allocate(kSize);
  if (device.get() != bytes.data()) {
    GTEST_SKIP() << "the driver chose another address";
  }
  FillPattern(bytes, 1);
  sender.LookupsToSend(bytes);
  EXPECT_EQ(sender.worker->QueryMemory(bytes).type, WHARF_MEMORY_DEVICE);
}

TEST_P(GpuLookup, AnnouncementsThatMakeNoSenseAreRefused) {
  const Bytes bytes = near_client_.Filled(200);
  const Bytes region = near_client_.Filled(100, Memory::kRegion);
  const auto announce = [&](Bytes range, int type = WHARF_MEMORY_DEVICE, int device = 0) {
    return wharf_announce_memory(near_client_.get(), range.data(), range.size(),
                                 static_cast<wharf_memory_type_t>(type), device);
  };
  EXPECT_EQ(announce(bytes, 7), WHARF_ERR_UNSUPPORTED_MEMORY);
  EXPECT_EQ(announce(bytes, WHARF_MEMORY_DEVICE, -2), WHARF_ERR_INVALID_ARGUMENT);
  EXPECT_EQ(announce(bytes.first(0)), WHARF_ERR_INVALID_ARGUMENT);
  EXPECT_EQ(announce(region), WHARF_ERR_INVALID_ARGUMENT);
  ASSERT_EQ(announce(bytes.subspan(100)), WHARF_OK);
  EXPECT_EQ(announce(bytes.first(101)), WHARF_ERR_INVALID_ARGUMENT);
  EXPECT_EQ(wharf_withdraw_memory(near_client_.get(), bytes.data()), WHARF_ERR_NOT_FOUND);
  EXPECT_EQ(wharf_withdraw_memory(near_client_.get(), region.data()), WHARF_ERR_NOT_FOUND);
}

}  // namespace
}  // namespace wharf::test
