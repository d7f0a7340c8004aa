#include "tests/e2e/tools/tool_bed.h"

#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace wharf::test {
namespace {

Outcome Finish(Process& process) {
  const int status = process.Wait();
  return {.status = status, .output = process.output(), .errors = process.errors()};
}

testing::AssertionResult Judge(bool expected, const Outcome& outcome) {
  return testing::AssertionResult(expected)
         << "it exited with " << outcome.status << " and said: " << outcome.errors;
}

}  // namespace

std::string CatPath() { return ProgramPath("client/tools/wharf-cat"); }
std::string PerfPath() { return ProgramPath("client/tools/wharf-perf"); }

Listening StartListening(const Node& node, const std::vector<std::string>& argv,
                         const std::string& output_file) {
  constexpr std::string_view kPrefix = "listening on ";
  SpawnOptions options = node.client_options();
  options.output_file = output_file;
  Process process = Process::Spawn(argv, options);
  if (!Eventually([&] { return process.errors().ends_with('\n'); }) ||
      !process.errors().starts_with(kPrefix)) {
    throw std::runtime_error(argv[0] + " does not listen: " + process.errors());
  }
  std::string address = process.errors().substr(kPrefix.size());
  address.pop_back();
  return {std::move(process), std::move(address)};
}

testing::AssertionResult FailedWith(const Outcome& outcome, const std::string& cause) {
  return Judge(outcome.status == EXIT_FAILURE && outcome.errors.find(cause) != std::string::npos,
               outcome);
}

testing::AssertionResult FailedWith(Process& process, const std::string& cause) {
  return FailedWith(Finish(process), cause);
}

testing::AssertionResult Succeeded(const Outcome& outcome) {
  return Judge(outcome.status == EXIT_SUCCESS, outcome);
}

testing::AssertionResult Succeeded(Process& process) { return Succeeded(Finish(process)); }

ToolTest::ToolTest() {
  if (GetParam() == "shm") {
    single_.emplace();
  } else {
    pair_.emplace();
  }
}

Process ToolTest::StartClient(const std::vector<std::string>& argv, const std::string& input_file) {
  SpawnOptions options = client_node().client_options();
  options.input_file = input_file;
  return Process::Spawn(argv, options);
}

Outcome ToolTest::RunClient(const std::vector<std::string>& argv, const std::string& input_file) {
  Process process = StartClient(argv, input_file);
  return Finish(process);
}

}  // namespace wharf::test
