#include "daemon/peers/peer_service.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <mutex>
#include <set>

#include "daemon/peers/rpc.h"
#include "proto/credentials/credentials.h"
#include "proto/version.h"
#include "tests/support/ports.h"
#include "transport/os/random.h"
#include "transport/tcp/socket.h"

namespace wharf::daemon {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const Credentials& ClusterCredentials() {
  static const Credentials credentials = CreateCredentials().value();
  return credentials;
}

std::shared_ptr<const Policy> PolicyWith(const std::string& class_name, uint8_t dscp) {
  auto policy = std::make_shared<Policy>();
  policy->classes[class_name] = {.dscp = dscp};
  return policy;
}

// A peer service on loopback, with the class "gold".
class Node {
 public:
  explicit Node(const std::string& name, const Credentials& credentials = ClusterCredentials()) {
    options.node_id = RandomId();
    options.node_name = name;
    options.listen_host = "127.0.0.1";
    options.listen_port = NodeAddress::Parse(address())->port;
    options.tcp_lane_port = static_cast<uint16_t>(options.listen_port + 1);
    options.credentials = [credentials] { return credentials; };
    options.transports = {"tcp"};
    options.policy = PolicyWith("gold", 37);
  }

  const std::string& address() const { return ports_.address(); }
  PeerService& service() { return *service_; }

  absl::Status Serve() {
    auto service = PeerService::Create(options);
    if (!service.ok()) {
      return service.status();
    }
    service_ = *std::move(service);
    return service_->Serve([this](EstablishedLane established) {
      const std::lock_guard lock(mutex_);
      accepted_.push_back(std::move(established));
    });
  }

  ~Node() {
    if (service_) {
      service_->Shutdown();
    }
  }

  std::future<DialResult> StartDial(const std::string& address, const std::string& name = "gold",
                                    const std::vector<uint64_t>& linked_nodes = {}) {
    auto promise = std::make_shared<std::promise<DialResult>>();
    service_->Dial({address, name, linked_nodes},
                   [promise](DialResult result) { promise->set_value(std::move(result)); });
    return promise->get_future();
  }

  DialResult Dial(const std::string& address, const std::string& name = "gold") {
    return StartDial(address, name).get();
  }

  std::vector<EstablishedLane> TakeAccepted() {
    const std::lock_guard lock(mutex_);
    return std::exchange(accepted_, {});
  }

  PeerService::Options options;

 private:
  test::PortPair ports_;
  std::unique_ptr<PeerService> service_;
  std::mutex mutex_;
  std::vector<EstablishedLane> accepted_;
};

// Accepts connections, and never answers.
struct BlackHole {
  Fd listener = tcp::Listen("127.0.0.1", 0).value();
  std::string address = tcp::LocalAddress(listener);
};

class PeerServiceTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(a_.Serve(), absl::OkStatus());
    ASSERT_EQ(b_.Serve(), absl::OkStatus());
  }

  Node a_{"alpha"};
  Node b_{"beta"};
};

TEST_F(PeerServiceTest, BothEndsAgreeOnTheLaneAndMarkByTheirOwnClass) {
  b_.service().SetPolicy(PolicyWith("gold", 10));
  const DialResult result = a_.Dial(b_.address());
  ASSERT_EQ(result.status, WHARF_OK) << result.error;
  const std::vector<EstablishedLane> accepted = b_.TakeAccepted();
  ASSERT_EQ(accepted.size(), 1);
  const EstablishedLane& near = result.established;
  const EstablishedLane& far = accepted[0];

  EXPECT_EQ(near.peer.node_id, b_.options.node_id);
  EXPECT_EQ(near.peer.name, "beta");
  EXPECT_EQ(near.peer.address, b_.address());
  EXPECT_EQ(far.peer.node_id, a_.options.node_id);
  EXPECT_EQ(far.peer.address, a_.address());
  EXPECT_EQ(near.traffic_class, "gold");
  EXPECT_EQ(far.traffic_class, "gold");
  EXPECT_EQ(near.epoch, far.epoch);
  EXPECT_EQ(near.secret, far.secret);
  EXPECT_EQ(near.lane->Describe().local, far.lane->Describe().remote);
  EXPECT_EQ(near.lane->Describe().dscp, 37);
  EXPECT_EQ(far.peer_dscp, 37);
  EXPECT_EQ(far.lane->Describe().dscp, 10);
  EXPECT_EQ(near.peer_dscp, 10);
  EXPECT_EQ(a_.service().Counters().at("dials"), 1);
  EXPECT_EQ(b_.service().Counters().at("handshakes_accepted"), 1);
}

TEST_F(PeerServiceTest, EpochsRisePastThoseOfEitherNode) {
  Node c("gamma");
  ASSERT_EQ(c.Serve(), absl::OkStatus());
  const uint32_t first = a_.Dial(b_.address()).established.epoch;
  const uint32_t second = b_.Dial(a_.address()).established.epoch;
  const uint32_t third = b_.Dial(c.address()).established.epoch;
  EXPECT_LT(first, second);
  EXPECT_LT(second, third);
}

TEST_F(PeerServiceTest, CrossingDialsGiveBothNodesTheSameLanes) {
  constexpr size_t kDialsEach = 8;
  std::vector<std::future<DialResult>> from_a;
  std::vector<std::future<DialResult>> from_b;
  for (size_t i = 0; i < kDialsEach; ++i) {
    from_a.push_back(a_.StartDial(b_.address()));
    from_b.push_back(b_.StartDial(a_.address()));
  }
  using Ranks = std::set<std::pair<uint32_t, uint64_t>>;
  const auto dialled = [](std::vector<std::future<DialResult>>& dials) {
    Ranks ranks;
    for (auto& dial : dials) {
      const DialResult result = dial.get();
      EXPECT_EQ(result.status, WHARF_OK) << result.error;
      ranks.emplace(result.established.epoch, result.established.secret);
    }
    return ranks;
  };
  Ranks at_a = dialled(from_a);
  Ranks at_b = dialled(from_b);
  for (const EstablishedLane& lane : a_.TakeAccepted()) {
    at_a.emplace(lane.epoch, lane.secret);
  }
  for (const EstablishedLane& lane : b_.TakeAccepted()) {
    at_b.emplace(lane.epoch, lane.secret);
  }
  EXPECT_EQ(at_a.size(), 2 * kDialsEach);
  EXPECT_EQ(at_a, at_b);
}

TEST_F(PeerServiceTest, ALinkedNodeOnlySaysWhoItIs) {
  const DialResult result = a_.StartDial(b_.address(), "gold", {b_.options.node_id}).get();
  EXPECT_EQ(result.status, WHARF_OK);
  EXPECT_EQ(result.established.peer.node_id, b_.options.node_id);
  EXPECT_EQ(result.established.lane, nullptr);
}

TEST_F(PeerServiceTest, DiallingItselfUnderAnotherNameBuildsNoLane) {
  const DialResult result = a_.Dial("localhost:" + std::to_string(a_.options.listen_port));
  ASSERT_EQ(result.status, WHARF_OK) << result.error;
  EXPECT_EQ(result.established.peer.node_id, a_.options.node_id);
  EXPECT_EQ(result.established.lane, nullptr);
  EXPECT_TRUE(a_.TakeAccepted().empty());
}

TEST_F(PeerServiceTest, AnotherClustersCredentialsAreRefused) {
  Node stranger("stranger", CreateCredentials().value());
  ASSERT_EQ(stranger.Serve(), absl::OkStatus());
  const DialResult result = stranger.Dial(b_.address());
  EXPECT_EQ(result.status, WHARF_ERR_CREDENTIALS);
  EXPECT_THAT(result.error, AllOf(HasSubstr("credentials differ"), HasSubstr(b_.address())));
  EXPECT_TRUE(b_.TakeAccepted().empty());
}

TEST_F(PeerServiceTest, TrustingTheClusterIsNotEnoughToJoinIt) {
  Credentials credentials = CreateCredentials().value();
  credentials.ca_pem = ClusterCredentials().ca_pem;
  Node stranger("stranger", credentials);
  ASSERT_EQ(stranger.Serve(), absl::OkStatus());
  const DialResult result = stranger.Dial(b_.address());
  EXPECT_NE(result.status, WHARF_OK);
  EXPECT_THAT(result.error, HasSubstr("credentials differ"));
  EXPECT_TRUE(b_.TakeAccepted().empty());
}

TEST_F(PeerServiceTest, AnUnknownClassNamesTheNodeThatLacksIt) {
  DialResult result = a_.Dial(b_.address(), "silver");
  EXPECT_EQ(result.status, WHARF_ERR_UNKNOWN_CLASS);
  EXPECT_EQ(result.error, "node alpha has no class 'silver'; it has: gold");

  a_.service().SetPolicy(PolicyWith("silver", 1));
  result = a_.Dial(b_.address(), "silver");
  EXPECT_EQ(result.status, WHARF_ERR_UNKNOWN_CLASS);
  EXPECT_EQ(result.error, "node beta has no class 'silver'; it has: gold");
}

// Sends `hello` by hand, and returns the refusal.
peer::Refusal RefusalOf(const Node& node, const peer::Hello& hello) {
  const auto call =
      OutgoingCall::Start(*NodeAddress::Parse(node.address()), ClusterCredentials(), {});
  peer::DialerStep step;
  *step.mutable_hello() = hello;
  call->Send(step);
  peer::AcceptorStep answer;
  EXPECT_TRUE(call->Receive(answer));
  return answer.refusal();
}

TEST_F(PeerServiceTest, ANewerDialerIsToldBothVersionRanges) {
  peer::Hello hello;
  hello.set_min_version(90);
  hello.set_max_version(99);
  const peer::Refusal refusal = RefusalOf(b_, hello);
  EXPECT_EQ(refusal.cause(), peer::Refusal::CAUSE_VERSION);
  EXPECT_THAT(refusal.text(), AllOf(HasSubstr("90 to 99"), HasSubstr(kPeerVersions.ToString())));
}

TEST_F(PeerServiceTest, AVersionRefusalReachesTheCaller) {
  const test::PortPair ports;
  const auto newer = RpcServer::Start(
      *NodeAddress::Parse(ports.address()), ClusterCredentials, [](IncomingCall& call) {
        peer::AcceptorStep step;
        step.mutable_refusal()->set_cause(peer::Refusal::CAUSE_VERSION);
        step.mutable_refusal()->set_text("too old");
        call.Send(step);
      });
  ASSERT_EQ(newer.status(), absl::OkStatus());
  const DialResult result = a_.Dial(ports.address());
  EXPECT_EQ(result.status, WHARF_ERR_VERSION);
  EXPECT_EQ(result.error, "too old");
}

TEST_F(PeerServiceTest, NoCommonTransportListsWhatEachNodeHas) {
  peer::Hello hello;
  hello.set_max_version(kPeerVersions.max);
  hello.mutable_node()->set_name("gamma");
  hello.set_traffic_class("gold");
  hello.add_transports("rc");
  EXPECT_THAT(RefusalOf(b_, hello).text(), HasSubstr("gamma has rc, and node beta has tcp"));
}

TEST_F(PeerServiceTest, ARefusedConnectionLeavesNoBackoffBehind) {
  Node late("late");
  const DialResult refused = a_.Dial(late.address());
  EXPECT_EQ(refused.status, WHARF_ERR_UNREACHABLE);
  EXPECT_TRUE(refused.refused);
  EXPECT_THAT(refused.error, HasSubstr(late.address()));

  ASSERT_EQ(late.Serve(), absl::OkStatus());
  EXPECT_EQ(a_.Dial(late.address()).error, "");
}

TEST_F(PeerServiceTest, AHangingDialEndsAndDelaysNoOther) {
  const BlackHole hole;
  std::future<DialResult> hanging = a_.StartDial(hole.address);
  EXPECT_EQ(a_.Dial(b_.address()).error, "");
  EXPECT_EQ(hanging.wait_for(Duration::zero()), std::future_status::timeout);

  const DialResult result = hanging.get();
  EXPECT_EQ(result.status, WHARF_ERR_UNREACHABLE);
  EXPECT_FALSE(result.refused);
  EXPECT_THAT(result.error, HasSubstr("no answer within 5 s"));
}

TEST_F(PeerServiceTest, SilentConnectionsDelayNoHandshake) {
  std::vector<Fd> silent;
  for (const uint16_t port : {b_.options.listen_port, b_.options.tcp_lane_port}) {
    silent.push_back(tcp::Connect("127.0.0.1", port, 0, TimePoint::max(), {}).value());
  }
  EXPECT_EQ(a_.Dial(b_.address()).error, "");
  b_.service().Shutdown();
}

TEST_F(PeerServiceTest, ShutdownFailsDialsAndClosesThePorts) {
  const BlackHole hole;
  std::future<DialResult> hanging = a_.StartDial(hole.address);
  a_.service().Shutdown();
  ASSERT_EQ(hanging.wait_for(Duration::zero()), std::future_status::ready);
  EXPECT_THAT(hanging.get().error, HasSubstr("broken off"));
  EXPECT_TRUE(b_.Dial(a_.address()).refused);
  a_.service().Dial({b_.address(), "gold"}, [](DialResult) { ADD_FAILURE() << "a late callback"; });
}

TEST_F(PeerServiceTest, ASecondDaemonCannotShareThePort) {
  Node second("second");
  second.options.listen_port = a_.options.listen_port;
  EXPECT_THAT(std::string(second.Serve().message()),
              AllOf(HasSubstr(a_.address()), HasSubstr("already in use")));
}

TEST(PeerServiceOptionsTest, AMissingDeviceIsAnError) {
  Node node("alpha");
  node.options.transports.clear();
  node.options.devices = {"absent0"};
  EXPECT_THAT(std::string(node.Serve().message()),
              AllOf(HasSubstr("'absent0'"), HasSubstr("devices found: ")));
}

TEST(PeerServiceOptionsTest, RequiringRcWithoutADeviceIsAnError) {
  if (!ListDevices().empty()) {
    GTEST_SKIP() << "this machine has an RDMA device";
  }
  Node node("alpha");
  node.options.transports = {"rc"};
  EXPECT_THAT(std::string(node.Serve().message()), HasSubstr("no InfiniBand, RoCE or EFA device"));
}

class RcHandshakeTest : public PeerServiceTest {
 protected:
  void SetUp() override {
    if (ListDevices().empty()) {
      GTEST_SKIP() << "no RDMA device; tests/guest/rc_lane_test.sh runs this on Soft-RoCE";
    }
    a_.options.transports.clear();
    b_.options.transports.clear();
    PeerServiceTest::SetUp();
  }
};

TEST_F(RcHandshakeTest, TwoNodesWithDevicesGetOneQpEach) {
  DialResult result = a_.Dial(b_.address());
  ASSERT_EQ(result.status, WHARF_OK) << result.error;
  const std::vector<EstablishedLane> accepted = b_.TakeAccepted();
  ASSERT_EQ(accepted.size(), 1);
  const LaneDescription near = result.established.lane->Describe();
  EXPECT_EQ(near.transport, "rc");
  EXPECT_EQ(near.dscp, 37);
  EXPECT_EQ(near.remote, accepted[0].lane->Describe().local);
  EXPECT_EQ(near.local, accepted[0].lane->Describe().remote);
  EXPECT_NE(a_.service().registrar(), nullptr);
  EXPECT_EQ(b_.service().Counters().at("qps_created"), 1);
  EXPECT_EQ(a_.service().Counters().at("qps_live"), 1);
  result.established.lane.reset();
  EXPECT_EQ(a_.service().Counters().at("qps_live"), 0);
}

TEST_F(RcHandshakeTest, ANodeWithoutRcCostsNoQp) {
  Node plain("plain");
  ASSERT_EQ(plain.Serve(), absl::OkStatus());
  EXPECT_EQ(plain.service().registrar(), nullptr);
  for (const DialResult& result : {a_.Dial(plain.address()), plain.Dial(a_.address())}) {
    ASSERT_EQ(result.status, WHARF_OK) << result.error;
    EXPECT_EQ(result.established.lane->Describe().transport, "tcp");
  }
  EXPECT_EQ(a_.service().Counters().at("qps_created"), 0);
}

TEST_F(RcHandshakeTest, APeerWhosePortsAreDownIsNotGivenTcp) {
  peer::Hello hello;
  hello.set_max_version(kPeerVersions.max);
  hello.set_traffic_class("gold");
  hello.add_transports("rc");
  hello.add_transports("tcp");
  EXPECT_THAT(RefusalOf(b_, hello).text(), HasSubstr("no active RDMA port"));
}

}  // namespace
}  // namespace wharf::daemon
