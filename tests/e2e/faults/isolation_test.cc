// Clients that the kernel tells apart: by user, and by PID namespace.
#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <string>

#include "tests/e2e/faults/children.h"
#include "tests/support/bytes.h"
#include "tests/support/system_call.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

// The caller's next child is the first process of a new PID namespace.
void UnsharePids() {
  CheckCall(unshare(CLONE_NEWPID | (geteuid() == 0 ? 0 : CLONE_NEWUSER)), "unshare");
}

TEST(Isolation, UsersCannotReachEachOthersListenersOrWorkers) {
  if (geteuid() != 0 || !IsAllowed(BecomeNobody)) {
    GTEST_SKIP() << "only root, outside a sandbox, can become a second user";
  }
  NodePair nodes;
  Driver driver;
  Application own(driver, nodes.first());
  const Listener listener = own.worker->Listen("private");
  const std::string addresses[] = {listener.address(), own.worker->address()};

  for (const Node* node : {&nodes.first(), &nodes.second()}) {
    Process stranger = Process::Fork([&] {
      BecomeNobody();
      Driver own_driver;
      Application self(own_driver, *node);
      for (const std::string& address : addresses) {
        EXPECT_EQ(StartConnect(self.worker, address).AwaitConnected(), WHARF_ERR_UNKNOWN_NAME);
      }
      const Listener same_name = self.worker->Listen("private");
      StartConnect(self.worker, same_name.address());
      self.worker.AwaitNews(WHARF_EVENT_CONNECT_REQUEST);
    });
    EXPECT_TRUE(Succeeds(driver, stranger));
  }
  EXPECT_EQ(own.worker->Query().endpoints, 0);
}

TEST(Isolation, ClientsInDifferentPidNamespacesTalkButMapNothing) {
  if (!IsAllowed(UnsharePids)) {
    GTEST_SKIP() << "this user may not create a PID namespace";
  }
  const Node node;
  Driver driver;
  Application own(driver, node);
  const std::string address = own.worker->address();
  Process container = Process::Fork([&] {
    UnsharePids();
    Process inside = ForkApplication(node, [&](Application& self) {
      const MutableBytes lent = self.client.Zeroed(kMiB, Memory::kRegion);
      FillPattern(lent, 1);
      EXPECT_EQ(Connect(self.worker, address).Lend(1, lent).Result(), WHARF_OK);
    });
    Driver no_workers;
    EXPECT_TRUE(Succeeds(no_workers, inside));
  });

  const TestEndpoint in = AwaitAccepted(own.worker);
  EXPECT_EQ(in.ref().Query().shares_memory, 0);
  const Event& event = own.worker.Borrow(Tag(1)).Await();
  ASSERT_EQ(event.status, WHARF_OK);
  EXPECT_EQ(event.flags, 0);
  EXPECT_TRUE(SameBytes(own.worker->Hold(event).data(), Pattern(kMiB, 1)));
  EXPECT_TRUE(Succeeds(driver, container));
}

}  // namespace
}  // namespace wharf::test
