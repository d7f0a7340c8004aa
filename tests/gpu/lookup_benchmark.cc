// What finding a buffer's type costs: alone, and as part of an 8-byte send from the heap.
//
//   bazel run //tests/gpu:lookup_benchmark
#include <benchmark/benchmark.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <random>
#include <vector>

#include "client/lib/gpu.h"
#include "client/lib/range_cache.h"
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

// Ranges at random, so that no branch is predicted. Each lookup waits for the last one's answer.
void Hit(benchmark::State& state) {
  client::RangeTable table(/*complete=*/true);
  for (const Bytes range : Ranges()) {
    table.Add({{reinterpret_cast<uintptr_t>(range.data()), range.size()}, WHARF_MEMORY_DEVICE, 0});
  }
  const std::atomic<uint32_t> switched_off = 0;
  client::RangeCache cache(table, switched_off);
  std::mt19937 random(1);
  std::vector<const std::byte*> addresses(size_t{1} << 14);
  for (const std::byte*& address : addresses) {
    const Bytes range = Ranges()[random() % kRanges];
    address = &range[random() % (range.size() - 8)];
  }
  size_t next = 0;
  while (state.KeepRunning()) {
    const auto hit = std::get<client::RangeCache::Hit>(cache.Find(addresses[next], 8));
    const auto zero = static_cast<size_t>(hit.range->device);
    next = (next + 1 + zero) & (addresses.size() - 1);
  }
  benchmark::DoNotOptimize(next);
}
BENCHMARK(Hit);

enum class Mode { kStated, kNoDriver, kCompleteCache, kAskDriver };

// Times only the sends of a worker to itself. The stated type is the baseline: it has no lookup.
void HostSend(benchmark::State& state, Mode mode) {
  constexpr size_t kBatch = 1024;
  if (mode == Mode::kNoDriver) {
    unsetenv("WHARF_CUDA_LIBRARY");
  } else if (client::FindCudaDriver() == nullptr) {
    setenv("WHARF_CUDA_LIBRARY", RunfilePath("tests/gpu/libfake_cuda.so").c_str(), 1);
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
