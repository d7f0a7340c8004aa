// The life of regions and handles, loans, and who copies what.
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <functional>
#include <future>
#include <optional>
#include <vector>

#include "tests/contract/contract.h"
#include "transport/os/fd.h"

namespace wharf::test {
namespace {

using Regions = ContractTest;
WHARF_ON_EVERY_BED(Regions);

TEST_P(Regions, AreZeroedAndPageAligned) {
  for (const size_t size : {size_t{1}, kLargeBytes}) {
    Region region = near_client_.AllocateRegion(size);
    EXPECT_GE(region.size(), size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(region.data()) % static_cast<size_t>(getpagesize()), 0);
    EXPECT_TRUE(AllZero(region.bytes()));
    FillPattern(region.bytes(), 1);
    EXPECT_EQ(region.Free(), WHARF_OK);
  }
}

TEST_P(Regions, AnImportedMemfdIsSealedAndStaysTheCallers) {
  const std::vector<std::byte> before = Pattern(64 * kKiB, 1);
  const Fd memfd(memfd_create("imported", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  ASSERT_EQ(write(memfd.get(), before.data(), before.size()), before.size());
  Region region = far_client_.ImportRegion(memfd.get());
  EXPECT_TRUE(SameBytes(region.bytes(), before));
  EXPECT_EQ(ftruncate(memfd.get(), 0), -1);

  const Bytes data = near_client_.Filled(before.size());
  ASSERT_EQ(out_.Put(data, far_.Export(region.bytes())).Result(), WHARF_OK);
  EXPECT_EQ(region.Free(), WHARF_OK);
  std::vector<std::byte> after(before.size());
  ASSERT_EQ(pread(memfd.get(), after.data(), after.size(), 0), after.size());
  EXPECT_TRUE(SameBytes(after, data));
}

TEST_P(Regions, CannotBeFreedUnderASendOrAGet) {
  Region source = near_client_.AllocateRegion(kLargeBytes);
  const Operation send = out_.Send(1, source.bytes());
  ASSERT_EQ(source.Free(), WHARF_ERR_BUSY);
  in_.Receive(1, far_client_.Zeroed(source.size()));
  EXPECT_EQ(send.Result(), WHARF_OK);

  const Operation get = out_.Get(source.bytes(), far_.Export(far_client_.Zeroed(source.size())));
  ASSERT_EQ(source.Free(), WHARF_ERR_BUSY);
  EXPECT_EQ(get.Result(), WHARF_OK);
  EXPECT_EQ(source.Free(), WHARF_OK);
}

TEST_P(Regions, CannotBeFreedUnderAMatchedReceive) {
  Region destination = far_client_.AllocateRegion(kLargeBytes);
  out_.Send(1, near_client_.Filled(kLargeBytes));
  far_.AwaitMessage(Tag(1));
  const Operation receive = in_.Receive(1, destination.bytes());
  ASSERT_EQ(destination.Free(), WHARF_ERR_BUSY);

  EXPECT_EQ(receive.Result(), WHARF_OK);
  EXPECT_EQ(destination.Free(), WHARF_OK);
}

TEST_P(Regions, OneAllocatedAfterAFreeIsNotTakenForTheOld) {
  for (uint64_t round = 0; round < 4; ++round) {
    const Region source = near_client_.AllocateRegion(kLargeBytes);
    const Region destination = far_client_.AllocateRegion(kLargeBytes);
    FillPattern(source.bytes(), round);
    const Operation send = out_.Send(1, source.bytes());
    ASSERT_EQ(in_.Receive(1, destination.bytes()).Result(), WHARF_OK);
    ASSERT_EQ(send.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(destination.bytes(), source.bytes()));
  }
}

TEST_P(Regions, AHandleShowsItsLengthAndRightsAndWhetherItNeedsProgress) {
  const Handle region = far_.Export(far_client_.Zeroed(100, Memory::kRegion), WHARF_READ);
  EXPECT_EQ(region.length, 100);
  EXPECT_EQ(region.flags, WHARF_READ);
  const Handle heap =
      far_.Export(far_client_.Zeroed(200, Memory::kHeap), WHARF_WRITE | WHARF_ATOMIC);
  EXPECT_EQ(heap.length, 200);
  EXPECT_EQ(heap.flags, WHARF_WRITE | WHARF_ATOMIC | WHARF_NEEDS_PROGRESS);
}

TEST_P(Regions, AHandleWorksThroughAnyWorkerOfItsClient) {
  const MutableBytes target = far_client_.Zeroed(100, Memory::kRegion);
  const Bytes data = near_client_.Filled(100);
  TestWorker exporter(driver_, far_client_);
  EXPECT_EQ(out_.Put(data, exporter.Export(target)).Result(), WHARF_OK);
  EXPECT_TRUE(SameBytes(target, data));
}

TEST_P(Regions, RevokingOneHandleLeavesAnotherOfTheSameBytes) {
  for (const Memory memory : kMemories) {
    const MutableBytes target = far_client_.Zeroed(100, memory);
    const Bytes data = near_client_.Filled(100);
    ExportedRange revoked = far_->Export(target, WHARF_WRITE);
    const Handle stale = revoked.handle();
    const Handle kept = far_.Export(target);
    ASSERT_EQ(out_.Put(data, stale).Result(), WHARF_OK);

    EXPECT_EQ(far_.Start([&](void* context) { return revoked.Revoke(context); }).Result(),
              WHARF_OK);
    EXPECT_EQ(out_.Put(data, stale).Result(), WHARF_ERR_STALE_HANDLE);
    EXPECT_EQ(out_.Put(data, kept).Result(), WHARF_OK);
  }
}

TEST_P(Regions, ALoanIsTheSendersOwnBufferExactlyWhereMemoryIsShared) {
  for (const size_t size : {size_t{100}, kLargeBytes}) {
    const MutableBytes lent = near_client_.Filled(size, Memory::kRegion);
    const Operation loan = out_.Lend(1, lent);
    const Event& event = far_.Borrow(Tag(1)).Await();
    ASSERT_EQ(event.status, WHARF_OK);
    std::optional<Message> borrowed = far_->Hold(event);
    EXPECT_EQ(event.flags, shares_memory() ? WHARF_EVENT_ZERO_COPY : 0);
    EXPECT_TRUE(SameBytes(borrowed->data(), lent));

    if (shares_memory()) {
      RoundTrip();
      EXPECT_FALSE(loan.done());
      FillPattern(lent, 1);
      EXPECT_TRUE(SameBytes(borrowed->data(), lent));
      EXPECT_EQ(near_->Query().bulk_bytes_copied + far_->Query().bulk_bytes_copied, 0);
    }
    borrowed.reset();
    EXPECT_EQ(loan.Result(), WHARF_OK);
  }
}

TEST_P(Regions, BorrowingAnyOtherMessageGivesACopy) {
  for (const size_t size : {size_t{0}, size_t{100}, kLargeBytes}) {
    const Bytes message = near_client_.Filled(size);
    const Operation borrow = far_.Borrow({});
    out_.Send(1, message);
    ASSERT_EQ(borrow.Result(), WHARF_OK);
    const Message borrowed = far_->Hold(borrow.Await());
    // It outlasts later traffic.
    EXPECT_TRUE(CarriesMessages(connection_));
    EXPECT_EQ(borrowed.event().flags, 0);
    EXPECT_TRUE(SameBytes(borrowed.data(), message));
  }
}

TEST_P(Regions, BulkDataBetweenThemTakesTheFewestCopiesAndOverRcNone) {
  constexpr size_t kSize = 2 * kMiB;
  constexpr size_t kTotal = 3 * kSize;
  const MutableBytes local = near_client_.Filled(kSize, Memory::kRegion);
  const MutableBytes remote = far_client_.Zeroed(kSize, Memory::kRegion);
  const Handle handle = far_.Export(remote);
  const auto before = Counters();

  out_.Send(1, local);
  ASSERT_EQ(in_.Receive(1, remote).Result(), WHARF_OK);
  ASSERT_EQ(out_.Put(local, handle).Result(), WHARF_OK);
  ASSERT_EQ(out_.Get(local, handle).Result(), WHARF_OK);

  const auto after = Counters();
  const auto growth = [&](const char* name) { return after.at(name) - before.at(name); };
  // Isolated workers pass the message through their ring, and the daemon copies the rest.
  const size_t each_when_isolated = GetParam() == Bed::kIsolated ? 2 * kSize : 0;
  EXPECT_EQ(near_->Query().bulk_bytes_copied + far_->Query().bulk_bytes_copied,
            shares_memory() ? kTotal : each_when_isolated);
  EXPECT_EQ(growth("bulk_bytes_copied"), each_when_isolated);
  EXPECT_EQ(growth("bulk_bytes_carried"), !on_one_node() && !pulls() ? kTotal : 0);
  EXPECT_EQ(growth("bulk_bytes_read"), pulls() ? kTotal : 0);
  EXPECT_LT(growth("inline_bytes_copied"), kTotal / 100);
}

class Revocation : public ContractTest {
 protected:
  static constexpr size_t kSize = 2 * kMiB;

  // Another thread repeats the access until it fails. Once it is under way, this one revokes the
  // handle and calls `reuse`.
  void Race(const Handle& handle, const std::function<Operation(TestEndpoint)>& access,
            const std::function<void()>& reuse) {
    std::atomic<bool> under_way = false;
    std::future<Status> failure = std::async(std::launch::async, [&, address = far_->address()] {
      Driver driver;
      TestWorker worker(driver, near_client_);
      const TestEndpoint out = Connect(worker, address);
      const TimePoint deadline = Clock::now() + kPatience;
      Status status = WHARF_OK;
      while ((status = access(out).Result()) == WHARF_OK && Clock::now() < deadline) {
        under_way = true;
      }
      return status;
    });
    AwaitAccepted(far_);
    driver_.Until([&] { return under_way.load(); });
    ASSERT_EQ(far_.Revoke(handle).Result(), WHARF_OK);
    reuse();
    driver_.Until([&] { return failure.wait_for(Duration()) == std::future_status::ready; });
    EXPECT_EQ(failure.get(), WHARF_ERR_STALE_HANDLE);
    RoundTrip();
  }
};
WHARF_ON_EVERY_BED(Revocation);

TEST_P(Revocation, NoPutChangesAByteAfterwards) {
  for (const Memory from : kMemories) {
    for (const Memory to : kMemories) {
      const Bytes data = near_client_.Filled(kSize, from);
      const MutableBytes target = far_client_.Zeroed(kSize, to);
      const Handle handle = far_.Export(target);
      Race(handle, [&](TestEndpoint out) { return out.Put(data, handle); }, [&] { Erase(target); });
      EXPECT_TRUE(AllZero(target)) << from << " to " << to;
    }
  }
}

TEST_P(Revocation, NoGetSeesWhatIsWrittenAfterwards) {
  for (const Memory from : kMemories) {
    for (const Memory to : kMemories) {
      const MutableBytes source = far_client_.Filled(kSize, from);
      const std::vector<std::byte> original = CopyOf(source);
      const MutableBytes buffer = near_client_.Zeroed(kSize, to);
      const Handle handle = far_.Export(source);
      Race(
          handle, [&](TestEndpoint out) { return out.Get(buffer, handle); },
          [&] { Erase(source); });
      EXPECT_TRUE(SameBytes(buffer, original)) << from << " to " << to;
    }
  }
}

}  // namespace
}  // namespace wharf::test
