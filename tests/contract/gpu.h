// What the tests of GPU memory share. They run with $WHARF_TEST_GPU, as does the rest of the suite.
#ifndef WHARF_TESTS_CONTRACT_GPU_H_
#define WHARF_TESTS_CONTRACT_GPU_H_

#include <dlfcn.h>

#include <string>
#include <vector>

#include "tests/contract/contract.h"
#include "tests/gpu/fake_cuda.h"
#include "tests/support/gpu.h"

// One of the functions of fake_cuda.h, or null on hardware.
#define WHARF_FAKE_CUDA(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(CudaDevice::First().api().library, #function))

#define WHARF_WITH_GPU_ON(Suite, beds)                                                          \
  GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite);                                         \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(UsesGpu() ? (beds) : std::vector<Bed>()), \
                           testing::PrintToStringParamName())

namespace wharf::test {

// Changes a key of a node's policy for a while.
class PolicyChange {
 public:
  PolicyChange(const Node& node, const std::string& key, const std::string& value)
      : node_(node), key_(key) {
    const Outcome outcome = node_.Control({"policy", "set", key + "=" + value});
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
  }
  PolicyChange(const PolicyChange&) = delete;
  ~PolicyChange() { EXPECT_EQ(node_.Control({"policy", "unset", key_}).status, 0); }

 private:
  const Node& node_;
  const std::string key_;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_CONTRACT_GPU_H_
