// What a run does, and how the client asks the server for it.
//
// The client connects to the server's name and sends a Plan. The server answers with a signal at
// once, makes a worker and a thread for the run, and sends an Offer. The run takes place between
// that worker and one of the client's, and is over when the first connection ends.
#ifndef WHARF_CLIENT_TOOLS_PERF_PLAN_H_
#define WHARF_CLIENT_TOOLS_PERF_PLAN_H_

#include <array>
#include <cstdint>

#include "client/tools/common/failure.h"
#include "wharf/wharf.hpp"

namespace wharf::tools {

inline constexpr uint64_t kPlanTag = kPartingWordsTag + 1;
inline constexpr uint64_t kOfferTag = kPartingWordsTag + 2;
inline constexpr uint64_t kSignalTag = kPartingWordsTag + 3;
inline constexpr uint64_t kDataTag = kPartingWordsTag + 4;

inline constexpr uint64_t kMaxWindow = 1024;
inline constexpr uint64_t kMaxBatch = 65536;
inline constexpr uint64_t kMaxCount = uint64_t{1} << 48;
inline constexpr uint64_t kMaxOperationBytes = uint64_t{1} << 40;

enum class Test : uint8_t { kLatency, kRate, kBandwidth, kConnect, kPut, kGet, kAtomic };

enum class Memory : uint8_t { kHeap, kRegion, kCuda };
inline constexpr std::array<const char*, 3> kMemoryNames = {"heap", "region", "cuda"};

// Operations are numbered through the whole run.
struct Phase {
  uint64_t begin = 0;
  uint64_t end = 0;
};

struct Plan {
  static constexpr uint16_t kVersion = 1;

  uint16_t version = kVersion;
  Test test = Test::kLatency;
  Memory memory = Memory::kHeap;
  bool sleep = false;
  bool verify = false;
  bool cold = false;
  bool unordered = false;   // Operations wait for no GPU work.
  uint64_t size_bytes = 0;  // Of a message or block.
  uint64_t batch = 1;       // Blocks to an operation.
  uint64_t count = 0;       // Timed operations.
  uint64_t window = 0;      // Operations in flight.

  bool one_sided() const { return test >= Test::kPut; }
  uint64_t operation_bytes() const { return size_bytes * batch; }
  WorkerOptions worker_options() const { return {.spin = sleep ? kNoSpin : kForever}; }

  Phase warm_up() const;
  Phase timed() const;

  // Chooses the count and the window, where they are zero.
  void FillDefaults();
  // Throws unless both sides can run it.
  void Validate() const;
};

struct Offer {
  Handle handle = {};  // Of the server's buffers, in a one-sided run.
  std::array<char, 512> worker_address = {};
};

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_PLAN_H_
