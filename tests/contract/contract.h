// The contract suite: what libwharf promises, tested in the same way on every bed.
//
// With $WHARF_TEST_RDMA_HOST set to the address of an RDMA device, it runs on that alone. With
// $WHARF_TEST_SOFTNIC set to a kind of software NIC, it runs on that alone. On both,
// $WHARF_TEST_TRANSPORT replaces RC, and $WHARF_TEST_POLICY is TOML for the daemons' config.
// With $WHARF_TEST_GPU set, device memory takes the heap's place, and the tests of GPUs run too.
#ifndef WHARF_TESTS_CONTRACT_CONTRACT_H_
#define WHARF_TESTS_CONTRACT_CONTRACT_H_

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "tests/support/bytes.h"
#include "tests/support/driver.h"
#include "tests/support/node.h"
#include "tests/support/test_endpoint.h"
#include "wharf/wharf.hpp"

namespace wharf::test {

enum class Bed {
  kShared,    // One node; its clients map each other's regions.
  kIsolated,  // One node; they may not.
  kTcp,
  kRdma,     // Two nodes on a real device.
  kSoftnic,  // Two nodes on the software NIC.
};
std::ostream& operator<<(std::ostream& out, Bed bed);
std::vector<Bed> Beds();

// Too long to be inline, and long enough to move in several pieces on any path.
inline constexpr size_t kLargeBytes = 600 * kKiB + 3;

// Zero, and both sides of each size at which data starts to move in another way.
std::vector<size_t> SizesAroundThresholds();

// Two clients with a worker each and a connection between them. On a bed of two nodes, "near" is on
// one and "far" on the other. The daemons serve all tests of their bed.
class ContractTest : public testing::TestWithParam<Bed> {
 protected:
  ContractTest();
  // Every operation that the test started must get its result.
  void TearDown() override;

  bool on_one_node() const { return GetParam() == Bed::kShared || GetParam() == Bed::kIsolated; }
  bool shares_memory() const { return GetParam() == Bed::kShared; }
  std::string transport() const;
  // Whether bulk data moves by RDMA read.
  bool pulls() const { return transport() == "rc" || transport() == "dc"; }
  // The RDMA beds, and the double of a GPU, are emulators.
  bool slow() const;
  // A count, cut down where running is slow.
  size_t Scaled(size_t count) const;
  // Summed over the bed's daemons.
  std::map<std::string, uint64_t> Counters() const;
  // How the near side reaches a listener of the far side.
  std::string FarAddress(const std::string& name) const;
  void RoundTrip() { test::RoundTrip(near_, far_); }

  Node& near_node_;
  Node& far_node_;
  Driver driver_;
  TestClient near_client_;
  TestClient far_client_;
  TestWorker near_{driver_, near_client_};
  TestWorker far_{driver_, far_client_};
  const Connection connection_ = Connect(near_, far_);
  const TestEndpoint out_ = connection_.out;  // Near.
  const TestEndpoint in_ = connection_.in;    // Far.
};

#define WHARF_ON_EVERY_BED(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(Beds()), testing::PrintToStringParamName())

}  // namespace wharf::test

#endif  // WHARF_TESTS_CONTRACT_CONTRACT_H_
