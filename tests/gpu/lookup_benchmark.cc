// What finding a buffer's type costs: alone, and as part of an 8-byte send from the heap.
//
//   bazel run //tests/gpu:lookup_benchmark
#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <random>
#include <vector>

#include "client/lib/gpu.h"
#include "client/lib/locator.h"
#include "tests/support/node.h"
#include "wharf/wharf.hpp"

namespace wharf::test {
namespace {

constexpr size_t kRanges = 10'000;

// Where nothing is mapped, in three far-apart clusters, and of 512 bytes to 64 MiB.
const std::vector<Bytes>& Ranges() {
  static const std::vector<Bytes> ranges = [] {
    std::mt19937 random(1);
    std::vector<Bytes> made;
    std::array<uintptr_t, 3> next = {uintptr_t{1} << 40, uintptr_t{1} << 44, uintptr_t{1} << 46};
    while (made.size() < kRanges) {
      uintptr_t& start = next[random() % next.size()];
      made.emplace_back(reinterpret_cast<std::byte*>(start), size_t{512} << random() % 18);
      start += made.back().size() + random() % 2 * 4096;
    }
    return made;
  }();
  return ranges;
}

// Has the library find the double of libcuda, on a machine without a driver.
client::GpuDriver* SomeDriver() {
  if (client::FindCudaDriver() == nullptr) {
    setenv("WHARF_CUDA_LIBRARY", RunfilePath("tests/gpu/libfake_cuda.so").c_str(), 1);
  }
  return client::FindCudaDriver();
}

enum class Case { kNoDriver, kHit, kMiss, kScatteredMiss, kHitAfterChange };

// The whole lookup, in a complete cache. Ranges come at random, so that no branch learns them.
void Lookup(benchmark::State& state, Case which) {
  client::RangeTable table(/*complete=*/true);
  const auto add = [&](Bytes range) {
    table.Add({{reinterpret_cast<uintptr_t>(range.data()), range.size()}, WHARF_MEMORY_DEVICE, 0});
  };
  std::ranges::for_each(Ranges(), add);
  const std::atomic<uint32_t> switched_off = 0;
  client::Locator locator(which == Case::kNoDriver ? nullptr : SomeDriver(), table, switched_off);
  std::mt19937 random(1);
  std::vector<const std::byte*> addresses(size_t{1} << 14);
  for (const std::byte*& address : addresses) {
    do {
      const Bytes range = Ranges()[random() % kRanges];
      address = which == Case::kScatteredMiss ? range.data() + range.size()
                                              : &range[random() % (range.size() - 8)];
    } while (which == Case::kScatteredMiss && !locator.Locate(address, 8).is_host());
    address = which == Case::kMiss ? reinterpret_cast<const std::byte*>(&address) : address;
  }
  size_t next = 0;
  while (state.KeepRunning()) {
    if (which == Case::kHitAfterChange) {
      table.Remove(reinterpret_cast<uintptr_t>(Ranges()[0].data()), nullptr);
      add(Ranges()[0]);
    }
    // Each lookup waits for the last one's answer.
    const client::Location where = locator.Locate(addresses[next], 8);
    next = (next + 1 + static_cast<size_t>(where.device > 0)) & (addresses.size() - 1);
    benchmark::ClobberMemory();
  }
  benchmark::DoNotOptimize(next);
}
BENCHMARK_CAPTURE(Lookup, no_driver, Case::kNoDriver);
BENCHMARK_CAPTURE(Lookup, hit, Case::kHit);
BENCHMARK_CAPTURE(Lookup, miss, Case::kMiss);
BENCHMARK_CAPTURE(Lookup, scattered_miss, Case::kScatteredMiss);
BENCHMARK_CAPTURE(Lookup, withdraw_announce_hit, Case::kHitAfterChange);

enum class Mode { kStated, kNoDriver, kCompleteCache, kAskDriver };

// Times only the sends of a worker to itself. The stated type is the baseline: it has no lookup.
void HostSend(benchmark::State& state, Mode mode) {
  constexpr size_t kBatch = 1024;
  if (mode == Mode::kNoDriver) {
    unsetenv("WHARF_CUDA_LIBRARY");
  } else {
    SomeDriver();
  }
  if (mode == Mode::kNoDriver && client::FindCudaDriver() != nullptr) {
    return state.SkipWithError("this machine has a GPU driver");
  }
  static const Node node;
  const Client client(
      {.runtime_dir = node.runtime_dir(), .announces_all = mode == Mode::kCompleteCache});
  for (size_t i = 0; mode == Mode::kCompleteCache && i < kRanges; ++i) {
    client.Announce(Ranges()[i], WHARF_MEMORY_DEVICE, 0);
  }
  Worker worker = client.CreateWorker();
  if (mode == Mode::kStated) {
    worker.StateMemory(WHARF_MEMORY_HOST);
  }
  const EndpointRef self = worker.Pair(worker.address());
  std::array<Event, 64> events{};
  while (self.Query().status == WHARF_PENDING) {
    worker.Progress(events);
  }
  // From the heap and the stack by turns.
  const std::vector<uint64_t> heap(1);
  uint64_t stack = 0;
  const std::array<Bytes, 2> sources = {AsBytes(heap), AsBytes(stack)};
  while (state.KeepRunningBatch(kBatch)) {
    size_t sent = 0;
    const auto start = std::chrono::steady_clock::now();
    while (sent < kBatch && self.Send(0, sources[sent % 2]) == WHARF_OK) {
      ++sent;
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (sent != kBatch) {
      return state.SkipWithError("a send was refused");
    }
    state.SetIterationTime(elapsed.count());
    for (size_t i = 0; i < kBatch; ++i) {
      Check(worker.Receive({}, AsMutableBytes(stack)));
    }
    while (worker.Query().pending_operations != 0 || !worker.Progress(events).empty()) {
      worker.Progress(events);
    }
  }
}
BENCHMARK_CAPTURE(HostSend, stated, Mode::kStated)->UseManualTime();
BENCHMARK_CAPTURE(HostSend, no_driver, Mode::kNoDriver)->UseManualTime();
BENCHMARK_CAPTURE(HostSend, complete_cache, Mode::kCompleteCache)->UseManualTime();
BENCHMARK_CAPTURE(HostSend, ask_driver, Mode::kAskDriver)->UseManualTime();

}  // namespace
}  // namespace wharf::test

BENCHMARK_MAIN();
