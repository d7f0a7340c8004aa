// Each way of failing to reach a listener, as a user of either tool sees it.
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/e2e/tools/tool_bed.h"
#include "tests/support/ports.h"

namespace wharf::test {
namespace {

void ExpectBothToolsFail(const SpawnOptions& options, const std::vector<std::string>& arguments,
                         const std::string& cause) {
  for (std::vector<std::string> argv :
       {std::vector<std::string>{CatPath(), "send"}, {PerfPath(), "latency"}}) {
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    const Outcome outcome = RunProgram(argv, options);
    EXPECT_TRUE(FailedWith(outcome, cause)) << argv[0];
    EXPECT_EQ(outcome.output, "");
  }
}

TEST(BadInputTest, MissingDaemonNamesWhereItWasSought) {
  const TempDir empty;
  const SpawnOptions options = {.environment = {{"WHARF_RUNTIME_DIR", empty.path()}}};
  ExpectBothToolsFail(options, {"sink"}, empty.path());
  EXPECT_TRUE(FailedWith(RunProgram({CatPath(), "listen", "sink"}, options), empty.path()));
  EXPECT_TRUE(FailedWith(RunProgram({PerfPath(), "serve", "sink"}, options), empty.path()));
}

TEST(BadInputTest, MalformedAddressIsQuoted) {
  const Node node;
  ExpectBothToolsFail(node.client_options(), {"127.0.0.1:port/sink"}, "127.0.0.1:port/sink");
}

TEST(BadInputTest, ClosedPortIsNamedAsUnreachable) {
  const TempDir directory;
  const Node node({.credentials = MakeCredentials(directory)});
  const PortPair closed;
  ExpectBothToolsFail(node.client_options(), {closed.address() + "/sink"}, "refused");
}

TEST(BadInputTest, NodeOfAnotherClusterIsRefusedForItsCredentials) {
  const TempDir ours;
  const TempDir theirs;
  const Node node({.credentials = MakeCredentials(ours)});
  const Node stranger({.credentials = MakeCredentials(theirs)});
  Listening listener = StartListening(stranger, {CatPath(), "listen", "sink"});
  ExpectBothToolsFail(node.client_options(), {listener.address}, "credentials");
  EXPECT_EQ(listener.process.TryWait(), std::nullopt);
}

TEST(BadInputTest, BadOptionsAreRefusedBeforeAttaching) {
  const TempDir empty;
  const SpawnOptions options = {.environment = {{"WHARF_RUNTIME_DIR", empty.path()}}};
  for (const auto& [option, value] : {std::pair{"--memory", "stack"},
                                      {"--wait", "never"},
                                      {"--count", "0"},
                                      {"--size", "-1"},
                                      {"--size", "many"},
                                      {"--window", "1025"}}) {
    const Outcome outcome = RunProgram({PerfPath(), "rate", "perf", option, value}, options);
    EXPECT_NE(outcome.status, 0);
    EXPECT_NE(outcome.errors.find(option), std::string::npos) << outcome.errors;
  }
}

using BadAddressTest = ToolTest;

TEST_P(BadAddressTest, UnknownNameOrClassCostsTheListenerNothing) {
  Listening listener = StartListening(server_node(), {CatPath(), "listen", "sink"});
  const SpawnOptions options = client_node().client_options();
  ExpectBothToolsFail(options, {listener.address + "-typo"}, "listens on \"sink-typo\"");
  ExpectBothToolsFail(options, {listener.address, "--class", "platinum"}, "platinum");

  WriteFile(scratch_ / "input", "still here");
  EXPECT_TRUE(Succeeded(RunClient({CatPath(), "send", listener.address}, scratch_ / "input")));
  EXPECT_EQ(listener.process.output(), "still here");
}

TEST_P(BadAddressTest, NameInUseIsNamed) {
  const Listening listener = StartListening(server_node(), {PerfPath(), "serve", "taken"});
  EXPECT_TRUE(FailedWith(RunProgram({CatPath(), "listen", "taken"}, server_node().client_options()),
                         "taken"));
}

WHARF_INSTANTIATE_TOOL_TEST(BadAddressTest);

}  // namespace
}  // namespace wharf::test
