// What a child of fork() may do with, and to, its parent's client.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <string>

#include "tests/e2e/faults/children.h"
#include "tests/support/bytes.h"
#include "tests/support/system_call.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

std::string DescriptorsAfterExec() { return RunProgram({"ls", "/proc/self/fd"}).output; }

class Forking : public testing::Test {
 protected:
  // The parent has a message and a receive pending while the child runs, and loses neither.
  void ExpectParentToSurvive(const std::function<void()>& childs_work) {
    const Bytes message = parent_.client.Filled(kMiB, Memory::kRegion);
    const MutableBytes buffer = peer_.client.Zeroed(kMiB);
    const Operation send = connection_.out.Send(1, message);
    const Operation receive = connection_.out.Receive(2, {});
    connection_.in.Send(2, {});

    Process child = Process::Fork(childs_work);
    Driver no_progress;
    EXPECT_TRUE(Succeeds(no_progress, child));

    EXPECT_EQ(receive.Result(), WHARF_OK);
    EXPECT_EQ(connection_.in.Receive(1, buffer).Result(), WHARF_OK);
    EXPECT_EQ(send.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(buffer, message));
    EXPECT_TRUE(CarriesMessages(connection_));
    EXPECT_FALSE(peer_.worker->Probe({}));
    TestWorker later(driver_, parent_.client);
    EXPECT_TRUE(CarriesMessages(Connect(later, peer_.worker)));
  }

  const std::string descriptors_before_attaching_ = DescriptorsAfterExec();
  Node node_;
  Driver driver_;
  Application parent_{driver_, node_};
  Application peer_{driver_, node_};
  const Connection connection_ = Connect(parent_.worker, peer_.worker);
};

TEST_F(Forking, AChildMayTearDownWhatItInherited) {
  const Region region = parent_.client.AllocateRegion(kKiB);
  ExpectParentToSurvive([&] {
    wharf_region_free(region.get());
    wharf_worker_destroy(parent_.worker.get());
    wharf_detach(parent_.client.get());
  });
}

TEST_F(Forking, AChildThatExecsInheritsNoDescriptor) {
  EXPECT_EQ(DescriptorsAfterExec(), descriptors_before_attaching_);
  ExpectParentToSurvive([] { CheckCall(execlp("true", "true", nullptr), "execlp"); });
}

TEST_F(Forking, InheritedObjectsFail) {
  const Region region = parent_.client.AllocateRegion(kKiB);
  const MutableBytes bytes = region.bytes();
  const Handle handle = peer_.worker.Export(peer_.client.Zeroed(8, Memory::kRegion));
  ASSERT_EQ(connection_.out.FetchAdd(handle, 0, 1).Result(), WHARF_OK);
  ExpectParentToSurvive([&] {
    const EndpointRef out = connection_.out.ref();
    wharf_worker_t* worker = parent_.worker.get();
    wharf_worker_t* new_worker = nullptr;
    wharf_region_t* new_region = nullptr;
    Event event = {};
    uint64_t id = 0;
    for (const Status status :
         {out.Send(3, {}), out.Receive(2, {}), out.FetchAdd(handle, 0, 1, nullptr), out.Flush(),
          wharf_close(worker, out.id(), WHARF_CLOSE_FORCE, nullptr), wharf_arm(worker),
          wharf_listen(worker, "name", nullptr, &id), wharf_connect(worker, "name", nullptr, &id),
          wharf_worker_create(parent_.client.get(), nullptr, &new_worker),
          wharf_region_allocate(parent_.client.get(), kKiB, &new_region)}) {
      EXPECT_EQ(status, WHARF_ERR_FORKED);
    }
    EXPECT_EQ(wharf_progress(worker, &event, 1), WHARF_ERR_FORKED);
    EXPECT_EQ(wharf_wait(worker, &event, 1, 0), WHARF_ERR_FORKED);
    wharf_wake(worker);
    EXPECT_EQ(msync(bytes.data(), bytes.size(), MS_ASYNC), -1) << "the region is still mapped";
  });
}

TEST_F(Forking, AChildMayAttachAfresh) {
  ExpectParentToSurvive([&] {
    Driver driver;
    Application first(driver, node_);
    Application second(driver, node_);
    const Connection connection = Connect(first.worker, second.worker);
    const Bytes message = first.client.Filled(kMiB, Memory::kRegion);
    const MutableBytes buffer = second.client.Zeroed(kMiB, Memory::kRegion);
    // What it inherited may name addresses and descriptors that are now the new clients'.
    wharf_detach(parent_.client.get());

    connection.out.Send(1, message);
    EXPECT_EQ(connection.in.Receive(1, buffer).Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(buffer, message));
    driver.AwaitAllResults();
  });
}

TEST_F(Forking, NoChildKeepsADeadClientAlive) {
  std::array<int, 2> pipe_ends = {};
  CheckCall(pipe2(pipe_ends.data(), O_CLOEXEC), "pipe2");
  const Fd read_end(pipe_ends[0]);
  const Fd write_end(pipe_ends[1]);
  const std::string address = peer_.worker->address();
  Process doomed = ForkApplication(node_, [&](Application& self) {
    close(write_end.get());
    const Listener listener = self.worker->Listen("contested");
    const TestEndpoint out = Connect(self.worker, address);
    if (CheckCall(fork(), "fork") == 0) {
      // Lives on as an orphan, until the test closes the pipe.
      char byte = 0;
      _exit(static_cast<int>(read(read_end.get(), &byte, 1)));
    }
    out.Send(1, {});
    IdleUntilKilled();
  });
  const TestEndpoint in = AwaitAccepted(peer_.worker);
  ASSERT_EQ(in.Receive(1, {}).Result(), WHARF_OK);
  doomed.Kill();

  EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_PEER_EXITED);
  EXPECT_EQ(peer_.worker->Listen("contested").address(), "contested");
}

}  // namespace
}  // namespace wharf::test
