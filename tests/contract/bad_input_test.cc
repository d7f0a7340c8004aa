// A bad request gets a typed error, changes no memory, and costs nobody else anything.
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "tests/contract/contract.h"
#include "transport/os/fd.h"

namespace wharf::test {
namespace {

class BadInput : public ContractTest {
 protected:
  void TearDown() override {
    EXPECT_TRUE(CarriesMessages(bystander_));
    ContractTest::TearDown();
    if (!on_one_node()) {
      EXPECT_EQ(near_node_.Counter("lanes_started"), lanes_started_) << "a lane was replaced";
    }
  }

  // By every path that a put or get can take: small and large, from heap and region memory.
  void ExpectPutsToFail(const Handle& handle, uint64_t offset, Status expected) {
    for (const MutableBytes local : locals_) {
      const Event& event = out_.Put(local, handle, offset).Await();
      EXPECT_EQ(event.status, expected) << "put of " << local.size();
    }
  }
  void ExpectGetsToFail(const Handle& handle, uint64_t offset, Status expected) {
    for (const MutableBytes local : locals_) {
      const std::vector<std::byte> before = CopyOf(local);
      EXPECT_EQ(out_.Get(local, handle, offset).Result(), expected) << "get of " << local.size();
      EXPECT_TRUE(SameBytes(local, before));
    }
  }
  void ExpectAtomicsToFail(const Handle& handle, uint64_t offset, Status expected) {
    if ((handle.flags & WHARF_ON_GPU) != 0) {
      expected = WHARF_ERR_UNSUPPORTED_MEMORY;
    }
    for (const Operation& atomic : {out_.FetchAdd(handle, offset, 1), out_.Swap(handle, offset, 1),
                                    out_.CompareSwap(handle, offset, 0, 1)}) {
      EXPECT_EQ(atomic.Result(), expected) << "atomic";
      EXPECT_EQ(atomic.Await().flags, 0);
    }
  }
  void ExpectAllToFail(const Handle& handle, uint64_t offset, Status expected) {
    ExpectPutsToFail(handle, offset, expected);
    ExpectGetsToFail(handle, offset, expected);
    ExpectAtomicsToFail(handle, offset, expected);
    EXPECT_TRUE(CarriesMessages(connection_));
  }

  static constexpr size_t kSize = 128 * kKiB;
  const MutableBytes locals_[4] = {
      near_client_.Filled(16), near_client_.Filled(16, Memory::kRegion), near_client_.Filled(kSize),
      near_client_.Filled(kSize, Memory::kRegion)};
  const Connection bystander_ = Connect(near_, far_);
  const uint64_t lanes_started_ = on_one_node() ? 0 : near_node_.Counter("lanes_started");
};
WHARF_ON_EVERY_BED(BadInput);

TEST_P(BadInput, ARevokedOrInventedHandleIsStale) {
  for (const Memory memory : kMemories) {
    SCOPED_TRACE(memory);
    const MutableBytes target = far_client_.Zeroed(kSize, memory);
    const Handle handle = far_.Export(target);
    ASSERT_EQ(out_.Get(near_client_.Zeroed(8), handle).Result(), WHARF_OK);
    for (const size_t word : {size_t{0}, size_t{1}}) {
      Handle invented = handle;
      invented.key[word] ^= 1;
      ExpectAllToFail(invented, 0, WHARF_ERR_STALE_HANDLE);
    }
    ASSERT_EQ(far_.Revoke(handle).Result(), WHARF_OK);
    far_.Export(target);

    ExpectAllToFail(handle, 0, WHARF_ERR_STALE_HANDLE);
    EXPECT_EQ(far_.Revoke(handle).Result(), WHARF_ERR_STALE_HANDLE);
    EXPECT_TRUE(AllZero(target));
  }
}

TEST_P(BadInput, TheHandleOfAFreedRegionIsStale) {
  Region freed = far_client_.AllocateRegion(kSize);
  const Handle handle = far_.Export(freed.bytes());
  ASSERT_EQ(out_.FetchAdd(handle, 0, 0).Result(), WHARF_OK);
  ASSERT_EQ(freed.Free(), WHARF_OK);
  const MutableBytes successor = far_client_.Zeroed(kSize, Memory::kRegion);
  far_.Export(successor);

  ExpectAllToFail(handle, 0, WHARF_ERR_STALE_HANDLE);
  EXPECT_TRUE(AllZero(successor));
}

TEST_P(BadInput, TheHandleOfAThirdClientIsForeign) {
  TestClient third_client(far_node_);
  TestWorker third(driver_, third_client);
  const MutableBytes region = third_client.Zeroed(kSize, Memory::kRegion);
  const MutableBytes heap = third_client.Zeroed(kSize, Memory::kHeap);
  const Handle handle = third.Export(region);
  ASSERT_EQ(Connect(near_, third).out.FetchAdd(handle, 0, 0).Result(), WHARF_OK);

  ExpectAllToFail(handle, 0, WHARF_ERR_FOREIGN_HANDLE);
  EXPECT_LT(far_.Revoke(handle).Result(), 0);
  // Only its own worker knows of a heap export.
  ExpectAllToFail(third.Export(heap), 0, WHARF_ERR_STALE_HANDLE);
  EXPECT_TRUE(AllZero(region));
  EXPECT_TRUE(AllZero(heap));
}

TEST_P(BadInput, RightsAreTheExportersWhateverTheHandleClaims) {
  constexpr uint32_t kAll = WHARF_READ | WHARF_WRITE | WHARF_ATOMIC;
  for (const Memory memory : kMemories) {
    for (const uint32_t claimed : {uint32_t{0}, kAll}) {
      SCOPED_TRACE(testing::Message() << memory << ", claiming " << claimed);
      const MutableBytes target = far_client_.Zeroed(kSize, memory);
      const auto lacking = [&](uint32_t right) {
        Handle handle = far_.Export(target, kAll & ~right);
        handle.flags |= claimed;
        return handle;
      };
      ExpectPutsToFail(lacking(WHARF_WRITE), 0, WHARF_ERR_ACCESS_DENIED);
      ExpectGetsToFail(lacking(WHARF_READ), 0, WHARF_ERR_ACCESS_DENIED);
      ExpectAtomicsToFail(lacking(WHARF_ATOMIC), 0, WHARF_ERR_ACCESS_DENIED);
      EXPECT_TRUE(AllZero(target));
    }
  }
}

TEST_P(BadInput, BoundsAreTheExportersWhateverTheHandleClaims) {
  for (const Memory memory : kMemories) {
    for (const uint64_t claimed : {uint64_t{kSize}, UINT64_MAX}) {
      SCOPED_TRACE(testing::Message() << memory << ", claiming " << claimed);
      const MutableBytes whole = far_client_.Zeroed(3 * kSize, memory);
      Handle handle = far_.Export(whole.subspan(kSize, kSize));
      handle.length = claimed;
      ExpectPutsToFail(handle, kSize - 15, WHARF_ERR_OUT_OF_BOUNDS);
      ExpectGetsToFail(handle, kSize - 15, WHARF_ERR_OUT_OF_BOUNDS);
      ExpectAllToFail(handle, kSize, WHARF_ERR_OUT_OF_BOUNDS);
      ExpectAllToFail(handle, UINT64_MAX - 7, WHARF_ERR_OUT_OF_BOUNDS);
      EXPECT_TRUE(AllZero(whole));
    }
  }
}

TEST_P(BadInput, AnAtomicNeedsAnAlignedAddress) {
  for (const Memory memory : kHostMemories) {
    SCOPED_TRACE(memory);
    const MutableBytes target = far_client_.Zeroed(64, memory);
    const Handle shifted = far_.Export(target.subspan(4));
    ExpectAtomicsToFail(far_.Export(target), 4, WHARF_ERR_MISALIGNED);
    ExpectAtomicsToFail(shifted, 0, WHARF_ERR_MISALIGNED);
    EXPECT_TRUE(AllZero(target));
    EXPECT_EQ(out_.FetchAdd(shifted, 4, 1).Result(), WHARF_OK);
  }
}

TEST_P(BadInput, FailsOnlyItsOwnOperationAndRaisesNoNotification) {
  for (const Memory memory : kMemories) {
    const MutableBytes target = far_client_.Zeroed(2 * kSize, memory);
    const Handle good = far_.Export(target);
    Handle bad = good;
    bad.key[0] ^= 1;
    const Block blocks[] = {BlockAt(locals_[0], good, kSize), BlockAt(locals_[3], bad)};
    const Operation before = out_.Put(locals_[3].first(kSize / 2), good);
    const Operation batch = out_.PutAndNotify(blocks, 1);
    const Operation after = out_.Put(locals_[3].last(kSize / 2), good, kSize / 2);

    EXPECT_EQ(before.Result(), WHARF_OK);
    EXPECT_EQ(batch.Result(), WHARF_ERR_STALE_HANDLE);
    if (!AllZero(target.last(kSize))) {
      EXPECT_EQ(batch.Await().flags, WHARF_EVENT_OUTCOME_UNKNOWN);
    }
    EXPECT_EQ(after.Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(target.first(kSize), locals_[3]));
    RoundTrip();
    EXPECT_FALSE(far_.TakeNews(WHARF_EVENT_NOTIFICATION));
  }
}

TEST_P(BadInput, AClosedOrInventedEndpointIsRefused) {
  const Handle handle = far_.Export(far_client_.Zeroed(kSize));
  ASSERT_EQ(out_.Close().Result(), WHARF_OK);
  in_.Close().Await();
  // This one may take the closed one's place.
  const Connection successor = Connect(near_, far_);

  for (const wharf_endpoint_t id : {out_.id(), successor.out.id() + 1000, UINT64_MAX}) {
    const TestEndpoint bad(near_, id);
    for (const Operation& operation :
         {bad.Send(1, {}), bad.Send(1, locals_[2]), bad.Receive(1, {}), bad.Flush(), bad.Fence(),
          bad.Put(locals_[0], handle), bad.Get(locals_[0], handle), bad.FetchAdd(handle, 0, 1),
          bad.Close(), bad.Close(WHARF_CLOSE_FORCE)}) {
      EXPECT_EQ(operation.returned(), WHARF_ERR_BAD_ENDPOINT);
    }
    EXPECT_THROW(bad.ref().Query(), Error);
  }
  EXPECT_EQ(near_->endpoint(WHARF_ANY_ENDPOINT).Send(1, {}), WHARF_ERR_BAD_ENDPOINT);
  EXPECT_TRUE(CarriesMessages(successor));
}

TEST_P(BadInput, AnAddressOrClassThatLeadsNowhereIsNamed) {
  const TestEndpoint no_name = StartConnect(near_, FarAddress("nobody"));
  EXPECT_EQ(no_name.AwaitConnected(), WHARF_ERR_UNKNOWN_NAME);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "nobody", no_name.ref().Query().error);
  const TestEndpoint no_class = StartConnect(near_, far_->address(), {.traffic_class = "tin"});
  EXPECT_EQ(no_class.AwaitConnected(), WHARF_ERR_UNKNOWN_CLASS);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "tin", no_class.ref().Query().error);

  const std::string too_long(WHARF_MAX_NAME_BYTES + 1, 'a');
  for (const char* text : {"", "two words", "127.0.0.1:65536/name", "/", too_long.c_str()}) {
    uint64_t id = 0;
    EXPECT_EQ(wharf_connect(near_.get(), text, nullptr, &id), WHARF_ERR_BAD_ADDRESS) << text;
    EXPECT_EQ(wharf_listen(near_.get(), text, nullptr, &id), WHARF_ERR_BAD_ADDRESS) << text;
  }
  const Listener longest = far_->Listen(too_long.substr(1));
  EXPECT_EQ(longest.address(), FarAddress(too_long.substr(1)));
}

TEST_P(BadInput, AnIdThatWasGivenUpIsRefused) {
  out_.Send(1, {});
  far_.AwaitMessage({});
  const wharf_message_t message = far_->Claim({}).value().event().message;
  const wharf_listener_t listener = far_->Listen("gone").id();

  EXPECT_EQ(wharf_release(far_.get(), message), WHARF_ERR_NOT_FOUND);
  EXPECT_EQ(wharf_receive_claimed(far_.get(), message, nullptr, 0, nullptr), WHARF_ERR_NOT_FOUND);
  EXPECT_EQ(wharf_unlisten(far_.get(), listener), WHARF_ERR_NOT_FOUND);
  EXPECT_EQ(wharf_listener_address(far_.get(), listener), nullptr);
  EXPECT_EQ(wharf_accept(far_.get(), in_.id(), nullptr), WHARF_ERR_BAD_ENDPOINT);
}

TEST_P(BadInput, ArgumentsThatMakeNoSenseAreInvalid) {
  constexpr Status kInvalid = WHARF_ERR_INVALID_ARGUMENT;
  wharf_worker_t* worker = near_.get();
  std::byte* data = locals_[0].data();
  const iovec overflowing[] = {{data, SIZE_MAX}, {data, 2}};
  const wharf_send_options_t unknown_flag = {sizeof unknown_flag, 1U << 31, 0};
  Handle handle = {};
  EXPECT_EQ(wharf_send(worker, out_.id(), 1, nullptr, 8, nullptr), kInvalid);
  EXPECT_EQ(wharf_sendv(worker, out_.id(), 1, overflowing, 2, nullptr, nullptr), kInvalid);
  EXPECT_EQ(wharf_sendv(worker, out_.id(), 1, nullptr, 0, &unknown_flag, nullptr), kInvalid);
  EXPECT_EQ(wharf_receive(worker, out_.id(), 1, 0, nullptr, 8, nullptr), kInvalid);
  EXPECT_EQ(wharf_put(worker, out_.id(), data, 8, nullptr, 0, nullptr), kInvalid);
  EXPECT_EQ(wharf_export(worker, data, 8, 0, &handle), kInvalid);
  EXPECT_EQ(wharf_export(worker, data, 8, WHARF_NEEDS_PROGRESS, &handle), kInvalid);
  EXPECT_EQ(wharf_connect(worker, nullptr, nullptr, nullptr), kInvalid);

  wharf_region_t* region = nullptr;
  EXPECT_EQ(wharf_region_allocate(near_client_.get(), 0, &region), kInvalid);
  const Fd unsealable(memfd_create("unsealable", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealable.get(), kSize), 0);
  EXPECT_EQ(wharf_region_import(near_client_.get(), unsealable.get(), &region), kInvalid);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "MFD_ALLOW_SEALING", wharf_last_error());
}

}  // namespace
}  // namespace wharf::test
