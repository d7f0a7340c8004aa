// Clients that exit, die and pause, on one node and across two.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "tests/e2e/faults/children.h"
#include "tests/support/bytes.h"
#include "tests/support/system_call.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

// The parameter is the number of nodes. The test's own client is on the first, and children are on
// the last.
class ClientFaults : public testing::TestWithParam<int> {
 protected:
  static void SetUpTestSuite() { nodes.emplace(); }
  static void TearDownTestSuite() { nodes.reset(); }

  static Node& childs_node() { return GetParam() == 1 ? nodes->first() : nodes->second(); }

  // The child connects to the test's worker before it runs the body.
  Process ForkPeer(const std::function<void(Application&, TestEndpoint)>& body) {
    return ForkApplication(childs_node(),
                           [&, address = own_.worker->address()](Application& child) {
                             body(child, Connect(child.worker, address));
                           });
  }

  static inline std::optional<NodePair> nodes;
  Driver driver_;
  Application own_{driver_, nodes->first()};
};
INSTANTIATE_TEST_SUITE_P(Nodes, ClientFaults, testing::Values(1, 2),
                         testing::PrintToStringParamName());

TEST_P(ClientFaults, AllThatWasSentBeforeAnExitArrives) {
  constexpr uint64_t kCount = 3000;
  const std::vector<std::byte> data = Pattern(kMiB, 1);
  const auto message = [&](uint64_t tag) {
    return Bytes(data).subspan(tag, tag % 1000 == 500 || tag == kCount - 20 ? 500'000 : tag);
  };
  Process child = ForkPeer([&](Application&, TestEndpoint out) {
    for (uint64_t tag = 0; tag < kCount; ++tag) {
      ASSERT_EQ(out.Send(tag, message(tag)).Result(), WHARF_OK);
    }
  });

  const TestEndpoint in = AwaitAccepted(own_.worker);
  const MutableBytes buffer = own_.client.Zeroed(data.size());
  for (uint64_t tag = 0; tag < kCount; ++tag) {
    const Event& event = own_.worker.Receive({.from = in.id()}, buffer).Await();
    ASSERT_EQ(event.status, WHARF_OK) << tag;
    ASSERT_TRUE(SameBytes(buffer.first(event.length), message(tag))) << tag;
  }
  EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_PEER_EXITED);
  EXPECT_TRUE(Succeeds(driver_, child));
}

TEST_P(ClientFaults, WhatWasSentOutlivesASenderThatIsGoneBeforeAnyOfItIsRead) {
  const std::vector<std::byte> message = Pattern(1000, 1);
  Process child = ForkPeer([&](Application&, TestEndpoint out) {
    for (uint64_t tag = 0; tag < 40; ++tag) {
      ASSERT_EQ(out.ref().Send(tag, message), WHARF_OK);
    }
  });
  const TestEndpoint in = AwaitAccepted(own_.worker);
  own_.worker.set_away(true);
  ASSERT_TRUE(Succeeds(driver_, child));
  own_.worker.set_away(false);

  EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_PEER_EXITED);
  for (uint64_t tag = 0; tag < 40; ++tag) {
    const MutableBytes buffer = own_.client.Zeroed(message.size());
    ASSERT_EQ(in.Receive(tag, buffer).Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(buffer, message));
  }
}

TEST_P(ClientFaults, AKilledClientsNameIsFreeAtOnce) {
  Application successor(driver_, childs_node());
  for (int round = 0; round < 20; ++round) {
    Process child = ForkPeer([](Application& self, TestEndpoint out) {
      const Listener listener = self.worker->Listen("contested");
      out.Send(1, {});
      IdleUntilKilled();
    });
    ASSERT_EQ(AwaitAccepted(own_.worker).Receive(1, {}).Result(), WHARF_OK);
    EXPECT_THROW(std::ignore = successor.worker->Listen("contested"), Error);
    child.Kill();
    ASSERT_NO_THROW(std::ignore = successor.worker->Listen("contested")) << "round " << round;
  }
}

TEST_P(ClientFaults, AKilledClientFailsItsPeersOperationsAndLeavesNoRegion) {
  const Fd memfd(CheckCall(memfd_create("doomed-region", MFD_ALLOW_SEALING), "memfd_create"));
  CheckCall(ftruncate(memfd.get(), kMiB), "ftruncate");
  const auto mapped_in = [](pid_t pid) {
    return ReadFile("/proc/" + std::to_string(pid) + "/maps").find("doomed-region") !=
           std::string::npos;
  };
  Process child = ForkPeer([&](Application& self, TestEndpoint out) {
    const Region region = self.client.ImportRegion(memfd.get());
    out.Send(1, AsBytes(self.worker.Export(region.bytes())));
    IdleUntilKilled();
  });
  const TestEndpoint in = AwaitAccepted(own_.worker);
  Handle handle = {};
  ASSERT_EQ(in.Receive(1, AsMutableBytes(handle)).Result(), WHARF_OK);
  ASSERT_EQ(in.Put(own_.client.Filled(kMiB), handle).Result(), WHARF_OK);
  ASSERT_TRUE(mapped_in(childs_node().pid()));
  const Operation pending[] = {in.Send(2, own_.client.Filled(kMiB)), in.Receive(3, {}), in.Flush()};
  child.Kill();

  EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_PEER_EXITED);
  for (const Operation& operation : pending) {
    EXPECT_EQ(operation.Result(), WHARF_ERR_PEER_EXITED);
  }
  EXPECT_EQ(in.FetchAdd(handle, 0, 1).Result(), WHARF_ERR_PEER_EXITED);
  driver_.Until([&] { return !mapped_in(childs_node().pid()) && !mapped_in(getpid()); });
}

TEST_P(ClientFaults, ASenderKilledMidStreamDeliversNoHalfMessage) {
  const std::vector<std::byte> data = Pattern(2 * kMiB, 1);
  const auto message = [&](uint64_t tag) {
    return Bytes(data).subspan(tag % kMiB, tag % 8 == 7 ? kMiB : 3000);
  };
  const MutableBytes buffer = own_.client.Zeroed(kMiB);
  for (uint64_t last = 4; last < 12; ++last) {
    Process child = ForkPeer([&](Application&, TestEndpoint out) {
      for (uint64_t tag = 0; out.Send(tag, message(tag)).Result() == WHARF_OK; ++tag) {
      }
    });
    const TestEndpoint in = AwaitAccepted(own_.worker);
    for (uint64_t tag = 0;; ++tag) {
      const Operation receive = in.Receive(tag, buffer);
      if (tag == last) {
        child.Kill();
      }
      if (receive.Result() != WHARF_OK) {
        EXPECT_EQ(receive.Result(), WHARF_ERR_PEER_EXITED);
        EXPECT_GE(tag, last);
        break;
      }
      ASSERT_TRUE(SameBytes(buffer.first(receive.Await().length), message(tag)));
    }
  }
}

TEST_P(ClientFaults, APausedClientsRegionsAreStillServed) {
  Process child = ForkPeer([](Application& self, TestEndpoint out) {
    const MutableBytes region = self.client.Zeroed(kMiB, Memory::kRegion);
    out.Send(1, AsBytes(self.worker.Export(region)));
    self.worker.AwaitNews(WHARF_EVENT_NOTIFICATION);
    EXPECT_TRUE(SameBytes(region, Pattern(kMiB, 1)));
  });
  const TestEndpoint in = AwaitAccepted(own_.worker);
  Handle handle = {};
  ASSERT_EQ(in.Receive(1, AsMutableBytes(handle)).Result(), WHARF_OK);
  child.Pause();

  const MutableBytes data = own_.client.Zeroed(kMiB);
  FillPattern(data, 1);
  EXPECT_EQ(in.Put(data, handle).Result(), WHARF_OK);
  EXPECT_EQ(in.PutAndNotify({}, 0).Result(), WHARF_OK);
  child.Resume();
  EXPECT_TRUE(Succeeds(driver_, child));
}

}  // namespace
}  // namespace wharf::test
