// These only ask the kernel. tests/guest/new_mac_job.sh changes a neighbour.
#include <gtest/gtest.h>

#include <atomic>
#include <latch>

#include "transport/verbs/host.h"

namespace wharf::verbs {
namespace {

std::unique_ptr<Host> MakeHost() {
  ibv_context unused{};
  return CreateHost(unused).value();
}

TEST(LinuxHostTest, LoopbackHasASourceButNoNextHop) {
  const Gid source = *Gid::Parse("127.0.0.1");
  EXPECT_EQ(MakeHost()->RouteSource(*Gid::Parse("127.0.0.9")), source);
  EXPECT_FALSE(MakeHost()->FindNextHop(source, *Gid::Parse("127.0.0.9")));
}

TEST(LinuxHostTest, WorkThatBlocksDelaysNoOther) {
  const std::unique_ptr<Host> host = MakeHost();
  std::latch all_running(10);
  std::atomic<int> finished = 0;
  for (int i = 0; i < 10; ++i) {
    host->Offload([&] {
      all_running.arrive_and_wait();
      host->Offload([&] { ++finished; });
    });
  }
  host->Quiesce();
  EXPECT_EQ(finished, 10);
}

}  // namespace
}  // namespace wharf::verbs
