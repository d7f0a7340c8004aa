#include <gtest/gtest.h>

#include "transport/verbs/gid.h"

namespace wharf::verbs {
namespace {

TEST(LinuxHostTest, AsksTheKernelForTheSourceOfARoute) {
  EXPECT_EQ(RouteSource(*Gid::Parse("127.0.0.9")), Gid::Parse("127.0.0.1"));
}

}  // namespace
}  // namespace wharf::verbs
