// How endpoints come about, and what they cost.
#include <unistd.h>

#include <optional>
#include <string>
#include <utility>

#include "tests/contract/contract.h"

namespace wharf::test {
namespace {

class Connecting : public ContractTest {
 protected:
  TestEndpoint AcceptNext() {
    return {far_, far_->Accept(far_.AwaitNews(WHARF_EVENT_CONNECT_REQUEST)).Release().id()};
  }

  int listener_context_ = 0;
  Listener listener_ = far_->Listen("kv.cache-0_a:b", &listener_context_);
};
WHARF_ON_EVERY_BED(Connecting);

TEST_P(Connecting, AListenerAcceptsByName) {
  EXPECT_EQ(listener_.address(), FarAddress("kv.cache-0_a:b"));
  int near_context = 0;
  int far_context = 0;
  const TestEndpoint out = StartConnect(near_, listener_.address(), {.context = &near_context});
  const Event request = far_.AwaitNews(WHARF_EVENT_CONNECT_REQUEST);
  EXPECT_EQ(request.context, &listener_context_);
  RoundTrip();
  EXPECT_EQ(out.ref().Query().status, WHARF_PENDING);
  EXPECT_EQ(out.ref().Send(1, {}), WHARF_WOULD_BLOCK);

  const Endpoint accepted = far_->Accept(request, &far_context);
  EXPECT_EQ(accepted.Query().status, WHARF_OK);
  EXPECT_EQ(accepted.Query().context, &far_context);
  EXPECT_EQ(near_.AwaitNews(WHARF_EVENT_CONNECTED, out.id()).context, &near_context);
  EXPECT_TRUE(CarriesMessages({out, {far_, accepted.id()}}));
}

TEST_P(Connecting, AReceivePostedEarlyGetsTheFirstMessage) {
  const TestEndpoint out = StartConnect(near_, listener_.address());
  const Operation receive = out.Receive(1, {});
  EXPECT_EQ(AcceptNext().Send(1, {}).Result(), WHARF_OK);
  EXPECT_EQ(receive.Result(), WHARF_OK);
  EXPECT_TRUE(near_.TakeNews(WHARF_EVENT_CONNECTED, out.id()));
}

TEST_P(Connecting, ARejectionEndsTheEndpointAndItsReceives) {
  const TestEndpoint out = StartConnect(near_, listener_.address());
  const Operation receive = out.Receive(1, {});
  const Event request = far_.AwaitNews(WHARF_EVENT_CONNECT_REQUEST);
  EXPECT_EQ(far_->Reject(request), WHARF_OK);

  EXPECT_EQ(out.AwaitConnected(), WHARF_ERR_REJECTED);
  EXPECT_EQ(receive.Result(), WHARF_ERR_REJECTED);
  EXPECT_EQ(out.Send(1, {}).Result(), WHARF_ERR_REJECTED);
  EXPECT_EQ(wharf_accept(far_.get(), request.endpoint, nullptr), WHARF_ERR_BAD_ENDPOINT);
  out.Close().Await();
  EXPECT_EQ(near_->Query().endpoints, 1);
  EXPECT_EQ(far_->Query().endpoints, 1);
}

TEST_P(Connecting, CanBeAbandonedAtAnyStage) {
  StartConnect(near_, listener_.address()).Close(WHARF_CLOSE_FORCE).Await();
  RoundTrip();
  while (const std::optional<Event> request = far_.TakeNews(WHARF_EVENT_CONNECT_REQUEST)) {
    far_->Reject(*request);
  }

  const TestEndpoint out = StartConnect(near_, listener_.address());
  const Event request = far_.AwaitNews(WHARF_EVENT_CONNECT_REQUEST);
  const Operation close = out.Close(WHARF_CLOSE_FORCE);
  const TestEndpoint in(far_, far_->Accept(request).Release().id());
  EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_ABORTED);
  in.Close().Await();
  close.Await();
  EXPECT_FALSE(near_.TakeNews(WHARF_EVENT_CONNECTED));
  driver_.Until([&] { return near_->Query().endpoints == 1 && far_->Query().endpoints == 1; });
}

TEST_P(Connecting, ANameHasOneListenerAndIsFreeOnceThatIsGone) {
  const TestEndpoint out = StartConnect(near_, listener_.address());
  const Connection connection = {out, AcceptNext()};
  TestClient rival_client(far_node_);
  TestWorker rival(driver_, rival_client);
  wharf_listener_t id = 0;
  EXPECT_EQ(wharf_listen(rival.get(), "kv.cache-0_a:b", nullptr, &id), WHARF_ERR_NAME_IN_USE);

  const std::string address = listener_.address();
  listener_ = {};
  EXPECT_EQ(StartConnect(near_, address).AwaitConnected(), WHARF_ERR_UNKNOWN_NAME);
  EXPECT_TRUE(CarriesMessages(connection));

  const Listener successor = rival->Listen("kv.cache-0_a:b");
  StartConnect(near_, address);
  rival.AwaitNews(WHARF_EVENT_CONNECT_REQUEST);
}

TEST_P(Connecting, ANameThatHasMovedDoesNotWaitForItsLastOwner) {
  TestWorker successor(driver_, far_client_);
  std::optional<Listener> listener = far_->Listen("moving");
  StartConnect(near_, FarAddress("moving"));
  far_.AwaitNews(WHARF_EVENT_CONNECT_REQUEST);
  listener.reset();
  far_.set_away(true);
  listener = successor->Listen("moving");
  std::this_thread::sleep_for(std::chrono::milliseconds(2));  // A name is remembered for 1 ms.

  StartConnect(near_, FarAddress("moving"));
  EXPECT_EQ(successor.AwaitNews(WHARF_EVENT_CONNECT_REQUEST).status, WHARF_OK);
}

TEST_P(Connecting, AQueryNamesTheTransportClassAndPeer) {
  const Connection gold = Connect(near_, far_, {.traffic_class = "gold"});
  for (const auto& [end, peer] : {std::pair(gold.out, &far_), std::pair(gold.in, &near_)}) {
    const std::string peer_address = (*peer)->address();
    const wharf_endpoint_info_t info = end.ref().Query();
    EXPECT_EQ(info.status, WHARF_OK);
    EXPECT_EQ(info.transport, transport());
    EXPECT_STREQ(info.traffic_class, "gold");
    EXPECT_EQ(info.peer_address, peer_address);
    EXPECT_EQ(info.shares_memory != 0, shares_memory());
    EXPECT_STREQ(info.error, "");
  }
  EXPECT_STREQ(out_.ref().Query().traffic_class, "default");
}

TEST_P(Connecting, EndpointsShareOneChannelForEachClass) {
  const Connection reverse = Connect(far_, near_);
  Connect(near_, far_);
  EXPECT_EQ(near_->Query().channels, 1);
  Connect(near_, far_, {.traffic_class = "gold"});
  EXPECT_EQ(near_->Query().channels, 2);
  EXPECT_EQ(near_->Query().endpoints, 4);
  EXPECT_TRUE(CarriesMessages(reverse));
}

TEST_P(Connecting, TwoWorkersMayDialEachOtherAtOnce) {
  TestWorker other(driver_, far_client_);
  const TestEndpoint there = StartConnect(near_, other->address());
  const TestEndpoint back = StartConnect(other, near_->address());
  EXPECT_TRUE(CarriesMessages({there, AwaitAccepted(other)}));
  EXPECT_TRUE(CarriesMessages({back, AwaitAccepted(near_)}));
}

TEST_P(Connecting, ToAKnownNodeMakesNoDescriptorLaneOrHandshake) {
  const auto counters = Counters();
  const size_t own_descriptors = CountDescriptors(getpid());
  const size_t daemon_descriptors = CountDescriptors(near_node_.pid());

  const size_t count = Scaled(2000);
  for (size_t i = 0; i < count; ++i) {
    StartConnect(near_, far_->address());
  }
  for (size_t i = 0; i < count; ++i) {
    near_.AwaitNews(WHARF_EVENT_CONNECTED);
  }

  EXPECT_EQ(CountDescriptors(getpid()), own_descriptors);
  // Earlier tests share the daemon, so its count can be off by a few, though not by one a connect.
  EXPECT_LE(CountDescriptors(near_node_.pid()), daemon_descriptors + 3);
  const auto later = Counters();
  EXPECT_EQ(later.at("lanes_started"), counters.at("lanes_started"));
  if (!on_one_node()) {
    EXPECT_EQ(later.at("handshakes_accepted"), counters.at("handshakes_accepted"));
  }
  EXPECT_EQ(near_->Query().endpoints, count + 1);
  EXPECT_EQ(near_->Query().endpoint_extensions, 0);
  EXPECT_EQ(far_->Query().endpoint_extensions, 0);
}

TEST_P(Connecting, WouldBlockWithTooManyPending) {
  constexpr size_t kMaxPending = 4096;
  for (size_t i = 0; i < kMaxPending; ++i) {
    StartConnect(near_, far_->address());
  }
  wharf_endpoint_t id = 0;
  const auto connect = [&] { return wharf_connect(near_.get(), far_->address().c_str(), {}, &id); };
  EXPECT_EQ(connect(), WHARF_WOULD_BLOCK);
  near_.AwaitNews(WHARF_EVENT_CONNECTED);
  ASSERT_EQ(connect(), WHARF_PENDING);
  EXPECT_EQ(TestEndpoint(near_, id).AwaitConnected(), WHARF_OK);
}

TEST_P(Connecting, ExtensionsAreGivenBack) {
  const Handle handle = far_.Export(far_client_.Zeroed(kLargeBytes));
  const Bytes data = near_client_.Filled(kLargeBytes);
  const Connection other = Connect(near_, far_);
  for (const TestEndpoint& out : {out_, other.out}) {
    out.Send(1, {});
    out.Put(data, handle);
    out.Fence();
    out.Flush();
  }
  EXPECT_GT(near_->Query().endpoint_extensions, 0);
  other.out.Close();
  EXPECT_EQ(other.in.AwaitEnd(), WHARF_ERR_CLOSED);
  other.in.Close();
  driver_.AwaitAllResults();
  RoundTrip();

  for (TestWorker* worker : {&near_, &far_}) {
    const wharf_worker_stats_t stats = (*worker)->Query();
    EXPECT_EQ(stats.endpoints, 1);
    EXPECT_EQ(stats.endpoint_extensions, 0);
    EXPECT_EQ(stats.pending_operations, 0);
  }
}

TestEndpoint Pair(TestWorker& from, TestWorker& to, const ConnectOptions& options = {}) {
  return {from, from->Pair(to->address(), options).id()};
}

TEST_P(Connecting, TwoWorkersThatPairAtOnceHaveOneEndpointInEachClass) {
  for (const char* traffic_class : {"default", "gold"}) {
    const size_t before = far_->Query().endpoints;
    const TestEndpoint out = Pair(near_, far_, {.traffic_class = traffic_class});
    const TestEndpoint in = Pair(far_, near_, {.traffic_class = traffic_class});
    EXPECT_TRUE(CarriesMessages({out, in}));
    EXPECT_EQ(Pair(far_, near_, {.traffic_class = traffic_class}).id(), in.id());
    EXPECT_EQ(far_->Query().endpoints, before + 1);
    EXPECT_EQ(in.Close().Result(), WHARF_ERR_BUSY);
  }
  const TestEndpoint self = Pair(near_, near_);
  EXPECT_TRUE(CarriesMessages({self, self}));
  EXPECT_THROW(near_->Pair(listener_.address()), Error);
}

TEST_P(Connecting, APairedEndpointOpensWhileItsPeerIsAwayAndEndsWithEitherWorker) {
  for (const bool both_pair : {false, true}) {
    far_.set_away(true);
    std::optional<TestWorker> leaver(std::in_place, driver_, near_client_);
    const std::string address = (*leaver)->address();
    ASSERT_EQ(Pair(*leaver, far_).Send(1, {}).Result(), WHARF_OK);
    leaver.reset();
    const wharf_endpoint_t early = both_pair ? far_->Pair(address).id() : 0;
    far_.set_away(false);

    const TestEndpoint in(far_, both_pair ? early : far_.AwaitNews(WHARF_EVENT_PAIRED).endpoint);
    EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_PEER_EXITED);
    EXPECT_EQ(far_->Pair(address).id(), in.id());
    EXPECT_EQ(in.Receive(1, {}).Result(), WHARF_OK);
    EXPECT_EQ(in.Close().Result(), WHARF_OK);
    EXPECT_EQ(TestEndpoint(far_, far_->Pair(address).id()).AwaitEnd(), WHARF_ERR_UNKNOWN_NAME);
  }
}

}  // namespace
}  // namespace wharf::test
