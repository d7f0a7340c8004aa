// Real daemons, and the tools as their clients.
#ifndef WHARF_TESTS_E2E_TOOLS_TOOL_BED_H_
#define WHARF_TESTS_E2E_TOOLS_TOOL_BED_H_

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/node.h"
#include "tests/support/process.h"

namespace wharf::test {

std::string CatPath();
std::string PerfPath();

// A program that has printed the address that it listens on.
struct Listening {
  Process process;
  std::string address;
};

Listening StartListening(const Node& node, const std::vector<std::string>& argv,
                         const std::string& output_file = {});

// Whether the program failed, by its own choice, and named the cause on standard error.
testing::AssertionResult FailedWith(const Outcome& outcome, const std::string& cause);
testing::AssertionResult FailedWith(Process& process, const std::string& cause);
testing::AssertionResult Succeeded(const Outcome& outcome);
testing::AssertionResult Succeeded(Process& process);

// Its parameter is the transport between the two ends: "shm" or "tcp".
class ToolTest : public testing::TestWithParam<std::string> {
 protected:
  ToolTest();

  Node& server_node() { return pair_ ? pair_->first() : *single_; }
  Node& client_node() { return pair_ ? pair_->second() : *single_; }

  Process StartClient(const std::vector<std::string>& argv,
                      const std::string& input_file = "/dev/null");
  Outcome RunClient(const std::vector<std::string>& argv,
                    const std::string& input_file = "/dev/null");

  TempDir scratch_;

 private:
  std::optional<Node> single_;
  std::optional<NodePair> pair_;
};

#define WHARF_INSTANTIATE_TOOL_TEST(suite)                             \
  INSTANTIATE_TEST_SUITE_P(Over, suite, testing::Values("shm", "tcp"), \
                           [](const auto& instance) { return instance.param; })

}  // namespace wharf::test

#endif  // WHARF_TESTS_E2E_TOOLS_TOOL_BED_H_
