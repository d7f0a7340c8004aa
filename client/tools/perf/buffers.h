#ifndef WHARF_CLIENT_TOOLS_PERF_BUFFERS_H_
#define WHARF_CLIENT_TOOLS_PERF_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "client/tools/common/cuda_device.h"
#include "client/tools/perf/plan.h"
#include "wharf/wharf.hpp"

namespace wharf::tools {

// The memory that one side's operations use in turn. As in ucx_perftest, all of them share one
// buffer, unless the plan verifies them or asks for cold memory.
class Buffers {
 public:
  Buffers() = default;
  Buffers(const Client& client, const Plan& plan);

  MutableBytes all() const { return all_; }
  MutableBytes For(uint64_t operation) const {
    return {all_.data() + OffsetFor(operation), size_bytes_};
  }
  uint64_t OffsetFor(uint64_t operation) const { return (operation & slot_mask_) * stride_bytes_; }

  // Give an operation's buffer a message's pattern, and throw unless it has it.
  void Write(uint64_t operation) const { Write(operation, For(operation)); }
  void Verify(uint64_t operation, uint64_t message) const;

 private:
  void Write(uint64_t message, MutableBytes buffer) const;

  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };

  Region region_;
  std::unique_ptr<std::byte, Free> heap_;
  CudaDevice::Memory device_;
  MutableBytes all_;
  size_t size_bytes_ = 0;
  size_t stride_bytes_ = 0;
  uint64_t slot_mask_ = 0;
};

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_BUFFERS_H_
