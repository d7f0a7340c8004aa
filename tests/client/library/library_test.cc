// libwharf stays thin: what it links, what it exports, and what it does to its process.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <regex>
#include <set>
#include <string>
#include <vector>

#include "tests/support/bytes.h"
#include "tests/support/sanitizers.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

// The first group of every match.
std::set<std::string> FindAll(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

class Library : public testing::Test {
 protected:
  void SetUp() override {
    if (kSanitized) {
      GTEST_SKIP() << "a sanitizer adds libraries, symbols and threads of its own";
    }
  }

  // Runs a tool on the libwharf that this process has loaded.
  static std::string Inspect(std::vector<std::string> command) {
    Dl_info library = {};
    EXPECT_NE(dladdr(wharf_status_string(WHARF_OK), &library), 0);
    command.emplace_back(library.dli_fname);
    const Outcome outcome = RunProgram(command, {.environment = {{"LC_ALL", "C"}}});
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return outcome.output;
  }
};

TEST_F(Library, NeedsOnlyTheLanguageRuntimes) {
  const std::string dynamic = Inspect({"readelf", "--dynamic"});
  EXPECT_THAT(FindAll(dynamic, R"(soname: \[(.*)\])"), testing::ElementsAre("libwharf.so.0"));
  const std::set<std::string> needed = FindAll(dynamic, R"(Shared library: \[(.*)\])");
  EXPECT_THAT(needed, testing::Contains("libc.so.6"));
  EXPECT_THAT(needed, testing::Each(testing::ContainsRegex(
                          R"(^(libc|libm|libstdc\+\+|libgcc_s|ld-linux.*)\.so\.)")));
}

TEST_F(Library, ExportsTheFunctionsOfItsHeaderAndNothingElse) {
  const std::string header = ReadFile(RunfilePath("client/include/wharf/wharf.h"));
  const std::set<std::string> declared = FindAll(header, R"(WHARF_API [^(]*(wharf_\w+)\()");
  ASSERT_THAT(declared, testing::Contains("wharf_attach"));
  // Type A is the name of a symbol version.
  const std::string symbols = Inspect({"nm", "--dynamic", "--defined-only"});
  EXPECT_THAT(FindAll(symbols, R"( [^A] ([^@\n]+))"), testing::ContainerEq(declared));
}

TEST_F(Library, CallsNothingThatWouldPrintExitOrHandleASignal) {
  const std::set<std::string> imports =
      FindAll(Inspect({"nm", "--dynamic", "--undefined-only"}), R"( U ([^@\n]+))");
  EXPECT_THAT(imports, testing::Contains("mmap"));
  EXPECT_THAT(imports, testing::Each(testing::Not(testing::MatchesRegex(
                           "_?exit|std(out|err)|(__)?printf(_chk)?|puts|perror|_ZSt4c(out|err|log)|"
                           "signal|sigaction"))));
}

TEST_F(Library, StartsNoThreadAndLeavesNoDescriptor) {
  const Node node;
  const size_t descriptors = CountDescriptors(getpid());
  {
    Driver driver;
    TestClient client(node);
    TestWorker left(driver, client);
    TestWorker right(driver, client);
    const auto [out, in] = Connect(left, right);
    out.Send(1, client.Filled(kMiB, Memory::kRegion));
    ASSERT_EQ(in.Receive(1, client.Zeroed(kMiB, Memory::kRegion)).Result(), WHARF_OK);
    EXPECT_EQ(CountThreads(getpid()), 1);
  }
  EXPECT_EQ(CountDescriptors(getpid()), descriptors);
}

TEST_F(Library, DetachingDestroysRemainingWorkersAndRegions) {
  const Node node;
  const size_t descriptors = CountDescriptors(getpid());
  {
    const Client client({.runtime_dir = node.runtime_dir()});
    wharf_worker_t* worker = nullptr;
    wharf_region_t* region = nullptr;
    ASSERT_EQ(wharf_worker_create(client.get(), nullptr, &worker), WHARF_OK);
    ASSERT_EQ(wharf_region_allocate(client.get(), kMiB, &region), WHARF_OK);
    ASSERT_THAT(ReadFile("/proc/self/maps"), testing::HasSubstr("memfd:"));
  }
  EXPECT_EQ(CountDescriptors(getpid()), descriptors);
  EXPECT_THAT(ReadFile("/proc/self/maps"), testing::Not(testing::HasSubstr("memfd:")));
}

TEST_F(Library, ReadsNoOptionPastTheSizeThatItsCallerGave) {
  const Node node;
  const Client client({.runtime_dir = node.runtime_dir()});
  Driver driver;
  TestWorker worker(driver, client);
  const wharf_connect_options_t older = {.size = offsetof(wharf_connect_options_t, context),
                                         .traffic_class = "gold",
                                         .context = &driver};
  wharf_endpoint_t id = 0;
  ASSERT_EQ(wharf_connect(worker.get(), worker->address().c_str(), &older, &id), WHARF_PENDING);
  EXPECT_EQ(worker.AwaitNews(WHARF_EVENT_CONNECTED).context, nullptr);
  EXPECT_STREQ(worker->endpoint(id).Query().traffic_class, "gold");

  wharf_worker_stats_t stats = {};
  stats.size = offsetof(wharf_worker_stats_t, channels);
  ASSERT_EQ(wharf_worker_query(worker.get(), &stats), WHARF_OK);
  EXPECT_EQ(stats.endpoints, 2);
  EXPECT_EQ(stats.channels, 0);
}

}  // namespace
}  // namespace wharf::test
