#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <set>
#include <string>
#include <vector>

#include "client/lib/thresholds.h"
#include "client/tools/perf/workloads.h"
#include "proto/access_records.h"
#include "proto/record.h"
#include "tests/e2e/tools/tool_bed.h"
#include "tests/support/bytes.h"

namespace wharf::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::set<size_t> SizesAroundThresholds() {
  std::set<size_t> sizes = {0, 1, 8, 3 * kMiB + 5};
  for (const size_t threshold : {wire::kMaxServedBytes, kMaxPayloadBytes, client::kSplitCopyBytes,
                                 client::kStagedBytes, client::kStagingSlotBytes}) {
    sizes.insert({threshold - 1, threshold, threshold + 1});
  }
  return sizes;
}

auto HasPositive(const std::string& key) {
  return ContainsRegex("\"" + key + "\": [0.]*[1-9][0-9.]*[,}]");
}

class PerfTest : public ToolTest {
 protected:
  Process Start(const std::string& test, const std::vector<std::string>& options) {
    std::vector<std::string> argv = {PerfPath(), test, server_.address, "--json"};
    argv.insert(argv.end(), options.begin(), options.end());
    return StartClient(argv);
  }

  // Returns the JSON of a run that must succeed.
  std::string Measure(const std::string& test, const std::vector<std::string>& options) {
    Process run = Start(test, options);
    EXPECT_TRUE(Succeeded(run)) << test << ' ' << testing::PrintToString(options);
    return run.output();
  }

  void VerifyAroundThresholds(const std::string& test, const std::string& count) {
    for (const char* memory : {"heap", "region"}) {
      for (const size_t size : SizesAroundThresholds()) {
        ASSERT_THAT(Measure(test, {"--verify", "--memory", memory, "--count", count, "--size",
                                   std::to_string(size)}),
                    HasSubstr("\"verified\": true"));
      }
    }
  }

  // Returns once the server has given the run its thread.
  Process StartEndlessRun(const std::string& size) {
    const size_t threads = CountThreads(server_.process.pid());
    Process run = Start("bandwidth", {"--count", "1000000000000", "--size", size});
    EXPECT_TRUE(Eventually([&] { return CountThreads(server_.process.pid()) > threads; }));
    return run;
  }

  Listening server_ = StartListening(server_node(), {PerfPath(), "serve", "perf"});
};

TEST_P(PerfTest, VerifiesPingPongAroundEveryThreshold) { VerifyAroundThresholds("latency", "4"); }
TEST_P(PerfTest, VerifiesStreamsAroundEveryThreshold) { VerifyAroundThresholds("bandwidth", "20"); }
TEST_P(PerfTest, VerifiesPutsAroundEveryThreshold) { VerifyAroundThresholds("put", "6"); }
TEST_P(PerfTest, VerifiesGetsAroundEveryThreshold) { VerifyAroundThresholds("get", "6"); }

TEST_P(PerfTest, VerifiesEverySizeOfShortMessage) {
  for (size_t size = 2; size <= 2 * kSlotBytes + 1; ++size) {
    ASSERT_THAT(Measure("rate", {"--verify", "--count", "300", "--size", std::to_string(size)}),
                HasSubstr("\"verified\": true"));
  }
}

TEST_P(PerfTest, VerifiesBatchesAndAtomics) {
  for (const char* memory : {"heap", "region"}) {
    for (const char* test : {"put", "get"}) {
      EXPECT_THAT(Measure(test, {"--verify", "--memory", memory, "--count", "9", "--size", "5001",
                                 "--batch", "100"}),
                  HasSubstr("\"batch\": 100"));
    }
    EXPECT_THAT(Measure("atomic", {"--verify", "--memory", memory, "--count", "3000"}),
                HasPositive("messages_per_second"));
  }
}

TEST_P(PerfTest, ReportsEachTestsFigures) {
  for (const char* wait : {"spin", "sleep"}) {
    const std::vector<std::string> options = {"--count", "200", "--wait", wait, "--class", "gold"};
    EXPECT_THAT(Measure("latency", options),
                AllOf(HasSubstr("\"transport\": \"" + GetParam() + "\", \"class\": \"gold\""),
                      HasPositive("mean_ns"), HasPositive("p50_ns"), HasPositive("p99_ns")));
    EXPECT_THAT(Measure("rate", options), HasPositive("messages_per_second"));
    EXPECT_THAT(Measure("bandwidth", options), HasPositive("bytes_per_second"));
    EXPECT_THAT(Measure("connect", options),
                AllOf(HasPositive("first_message_us"), HasPositive("connect_us")));
  }
  EXPECT_THAT(Measure("connect", {"--count", "1"}), HasPositive("first_message_us"));
  EXPECT_EQ(server_.process.errors(), "listening on " + server_.address + "\n");
}

TEST_P(PerfTest, ConnectsMoreEndpointsThanMayBePending) {
  EXPECT_THAT(Measure("connect", {"--count", "20000", "--verify"}), HasPositive("connect_us"));
}

TEST_P(PerfTest, ServesRunsSideBySideAndOutlivesTheirDeaths) {
  std::vector<Process> doomed;
  doomed.push_back(StartEndlessRun("8"));
  doomed.push_back(StartEndlessRun("1M"));
  EXPECT_THAT(Measure("rate", {"--count", "1000", "--verify"}), HasSubstr("\"verified\": true"));
  const size_t threads = CountThreads(server_.process.pid());
  doomed.clear();
  EXPECT_TRUE(Eventually([&] { return CountThreads(server_.process.pid()) <= threads - 2; }));
  EXPECT_THAT(Measure("rate", {"--count", "1000", "--verify"}), HasSubstr("\"verified\": true"));
}

TEST_P(PerfTest, StoppingTheServerFailsItsRuns) {
  Process run = StartEndlessRun("8");
  server_.process.Signal(SIGTERM);
  EXPECT_TRUE(Succeeded(server_.process));
  EXPECT_TRUE(FailedWith(run, server_.address));
}

TEST_P(PerfTest, ServerReportsBytesThatFailVerification) {
  tools::Plan plan = {.test = tools::Test::kRate, .verify = true, .size_bytes = 100, .count = 10};
  plan.FillDefaults();
  const Client client({.runtime_dir = client_node().runtime_dir()});
  tools::Offer offer;
  tools::Conversation server(client.CreateWorker(), "asking");
  server.worker().Connect(server_.address).Release();
  server.AwaitEndpoints(1);
  server.Send(tools::kPlanTag, AsBytes(plan));
  server.Receive(tools::kOfferTag, AsMutableBytes(offer));

  plan.verify = false;  // So this side writes no pattern for its messages.
  tools::Side side(client, plan, "running");
  side.conversation.worker().Connect(offer.worker_address.data()).Release();
  side.conversation.AwaitEndpoints(1);
  EXPECT_THAT([&] { SendMessages(side, plan.warm_up()); },
              ThrowsMessage<Error>(HasSubstr("verification failed: byte 0 of message 0")));
}

WHARF_INSTANTIATE_TOOL_TEST(PerfTest);

}  // namespace
}  // namespace wharf::test
