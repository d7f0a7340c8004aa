// Debian's own libfabric and MPI programs, unchanged, on the installed provider.
#include <gmock/gmock.h>

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "tests/support/node.h"

namespace wharf::test {
namespace {

using Arguments = std::vector<std::string>;
using testing::HasSubstr;
using testing::Not;

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

SpawnOptions WithProvider(SpawnOptions options) {
  options.environment["FI_PROVIDER"] = "wharf";
  options.environment["FI_PROVIDER_PATH"] = RunfilePath("deploy/prefix/lib/libfabric");
  return options;
}

TEST(FiInfo, ListsTheProviderOnlyWhileADaemonRuns) {
  Node node;
  const SpawnOptions options = WithProvider(node.client_options());
  EXPECT_THAT(RunProgram({"fi_info"}, options).output, HasSubstr("provider: wharf"));
  node.Stop();
  const Outcome without = RunProgram({"fi_info"}, options);
  EXPECT_EQ(without.output, "");
  EXPECT_THAT(without.errors, testing::MatchesRegex("fi_getinfo: -61[^\n]*\n"));
}

void PingPong(const Node& serving, const Node& calling, const std::string& mode) {
  const PortPair ports;
  const std::string port = ports.address().substr(ports.address().find(':') + 1);
  const Arguments command = {"fi_pingpong", "-e", "rdm", "-m", mode, "-c", "-S", "all", "-I", "2"};
  Process server =
      Process::Spawn(command + Arguments{"-B", port}, WithProvider(serving.client_options()));
  ASSERT_TRUE(Eventually([&] { return !RunProgram({"ss", "-Hlt", "sport", port}).output.empty(); }))
      << server.errors();
  const Outcome client = RunProgram(command + Arguments{"-P", port, "127.0.0.1"},
                                    WithProvider(calling.client_options()));
  EXPECT_EQ(client.status, 0) << client.errors;
  EXPECT_THAT(client.output, HasSubstr("\n6m "));
  EXPECT_EQ(server.Wait(), 0) << server.errors();
}

TEST(FiPingpong, PassesAtAllSizesOnOneNodeAndOverTcp) {
  NodePair nodes;
  for (const char* mode : {"msg", "tagged"}) {
    PingPong(nodes.first(), nodes.first(), mode);
    PingPong(nodes.first(), nodes.second(), mode);
  }
}

class OpenMpi : public testing::Test {
 protected:
  // In the class gold, with even ranks on one daemon and odd ranks on the other.
  // Open MPI has no other transport between processes, and its launcher has only loopback.
  Process Start(int ranks, const Arguments& program) {
    const std::string& scratch = scratch_.emplace_back().path();
    Arguments command = {"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"};
    for (const auto& [name, value] : std::vector<std::array<std::string, 2>>{
             {"pml", "cm"},
             {"mtl", "ofi"},
             {"btl", "self,ofi"},
             {"osc", "rdma"},
             {"plm", "isolated"},
             {"oob_tcp_if_include", "lo"},
             {"orte_tmpdir_base", scratch},
         }) {
      command = command + Arguments{"--mca", name, value};
    }
    for (int rank = 0; rank < ranks; ++rank) {
      const Node& node = rank % 2 == 0 ? nodes_.first() : nodes_.second();
      command = command + Arguments{"-n", "1", "env", "WHARF_RUNTIME_DIR=" + node.runtime_dir()} +
                program + Arguments{":"};
    }
    command.pop_back();
    return Process::Spawn(
        command, WithProvider({.environment = {{"FI_WHARF_CLASS", "gold"}, {"HOME", scratch}}}));
  }

  static Outcome Succeed(Process job) {
    Outcome outcome = job.Finish();
    EXPECT_EQ(outcome.status, 0) << outcome.output << outcome.errors;
    return outcome;
  }

  void ExpectEachDaemonCarried(uint64_t records, uint64_t bulk_bytes) {
    for (const Node* node : {&nodes_.first(), &nodes_.second()}) {
      EXPECT_GE(node->Counter("records_received"), records);
      EXPECT_GE(node->Counter("bulk_bytes_carried"), bulk_bytes);
      const std::string lanes = node->Control({"lanes"}).output;
      EXPECT_THAT(lanes, HasSubstr("gold"));
      EXPECT_THAT(lanes, Not(HasSubstr("default")));
    }
  }

  const std::string program_ = RunfilePath("tests/client/libfabric/mpi_program");
  std::deque<TempDir> scratch_;
  NodePair nodes_;
};

TEST_F(OpenMpi, RunsCollectivesWildcardsProbesSynchronousSendsAndOneSidedCalls) {
  EXPECT_THAT(Succeed(Start(8, {program_})).output, HasSubstr("8 ranks passed"));
  // The wildcard rounds alone: three of each length, from four ranks to four.
  ExpectEachDaemonCarried(3 * 3 * 16, 3 * 16 * 400'000);
}

TEST_F(OpenMpi, RunsThreads) {
  EXPECT_THAT(Succeed(Start(8, {program_, "threads"})).output, HasSubstr("8 ranks passed"));
  // Three threads in each of four ranks, for twelve rounds, of which four are long.
  ExpectEachDaemonCarried(3 * 4 * 12, 3 * 4 * 4 * 400'000);
}

// NetPIPE hangs with more than two ranks on any transport, so four pairs run at once.
TEST_F(OpenMpi, PassesNetpipesIntegrityCheck) {
  std::vector<Process> jobs;
  while (jobs.size() < 4) {
    jobs.push_back(Start(2, {"NPopenmpi", "-i", "-n", "3", "-u", "2097152", "-o", "/dev/null"}));
  }
  for (Process& job : jobs) {
    const std::string report = Succeed(std::move(job)).errors;
    EXPECT_THAT(report, HasSubstr("1572865 bytes      3 times -->  Integrity check passed"));
    EXPECT_THAT(report, Not(HasSubstr("failed")));
  }
  ExpectEachDaemonCarried(4 * 100, 4 * 3 * 1572865);
}

}  // namespace
}  // namespace wharf::test
