#include <gtest/gtest.h>

#include <string>

#include "tests/e2e/tools/tool_bed.h"

namespace wharf::test {
namespace {

using ExamplesTest = ToolTest;

TEST_P(ExamplesTest, EchoAnswersWithWhatItWasSent) {
  const std::string echo = RunfilePath("client/examples/echo");
  Listening server = StartListening(server_node(), {echo, "serve", "echo"});
  const Outcome call = RunClient({echo, "call", server.address, "is anyone there?"});
  EXPECT_TRUE(Succeeded(call));
  EXPECT_EQ(call.output, "is anyone there?\n");
  EXPECT_TRUE(Succeeded(server.process));
}

TEST_P(ExamplesTest, KvCacheArrivesIntact) {
  const std::string kv_cache = RunfilePath("client/examples/kv_cache");
  Listening decode = StartListening(server_node(), {kv_cache, "decode", "decode"});
  EXPECT_TRUE(Succeeded(RunClient({kv_cache, "prefill", decode.address})));
  EXPECT_TRUE(Succeeded(decode.process));
  EXPECT_EQ(decode.process.output(), "request 42: 100 blocks arrived intact\n");
}

WHARF_INSTANTIATE_TOOL_TEST(ExamplesTest);

}  // namespace
}  // namespace wharf::test
