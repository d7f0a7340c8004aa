// Whole nodes in one process, each on a software NIC: real handshakes, links and clients.
#include <gmock/gmock.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <cstring>
#include <future>
#include <set>

#include "daemon/data_plane/data_plane.h"
#include "daemon/engine/link.h"
#include "daemon/peers/peer_service.h"
#include "proto/address.h"
#include "proto/credentials/credentials.h"
#include "tests/softnic/softnic.h"
#include "tests/support/bytes.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

using namespace std::chrono_literals;
using softnic::Kind;
using testing::HasSubstr;

class RdmaTest : public testing::Test {
 protected:
  RdmaTest() {
    spdlog::set_level(spdlog::level::err);
    policy_.classes["default"] = {};
    policy_.peer_timeout = kPatience;
    policy_.rdma.ah_cache.ttl = Duration::max();
  }

  // It has a NIC of its own.
  daemon::PeerService::Options OptionsFor(Kind kind, std::vector<std::string> transports,
                                          uint16_t port) {
    static const Credentials credentials = CreateCredentials().value();
    const uint64_t id = ++nodes_;
    const std::string address =
        "198.18." + std::to_string(id / 256) + "." + std::to_string(id % 256);
    return {.node_id = id,
            .node_name = "node" + std::to_string(id),
            .listen_host = "127.0.0.1",
            .listen_port = port,
            .credentials = [] { return credentials; },
            .transports = std::move(transports),
            .devices = {network_.AddNic({.kind = kind, .addresses = {address}})},
            .policy = std::make_shared<daemon::Policy>(policy_)};
  }

  // A daemon without its control sockets, and a client.
  struct Host {
    Host(RdmaTest& test, Kind kind, std::vector<std::string> transports)
        : options(test.OptionsFor(kind, std::move(transports),
                                  NodeAddress::Parse(ports.address())->port)),
          peers(daemon::PeerService::Create(options).value()),
          plane(daemon::DataPlane::Start({.runtime_dir = directory.path(),
                                          .node_id = options.node_id,
                                          .address = ports.address(),
                                          .policy = options.policy,
                                          .dialer = peers.get(),
                                          .registrar = peers->registrar()})
                    .value()),
          worker(test.driver_, client) {
      EXPECT_EQ(peers->Serve(
                    [this](daemon::EstablishedLane lane) { plane->AcceptLane(std::move(lane)); }),
                absl::OkStatus());
    }
    ~Host() { peers->Shutdown(); }

    const std::string& nic() const { return options.devices[0]; }
    uint64_t Counter(const std::string& name) const { return peers->Counters().at(name); }
    // Of its one link.
    std::string transport() const {
      const daemon::LinkReport link = plane->GetReport().links.at(0);
      return link.up ? link.lane->transport : "";
    }

    PortPair ports;
    TempDir directory;
    daemon::PeerService::Options options;
    std::unique_ptr<daemon::PeerService> peers;
    std::unique_ptr<daemon::DataPlane> plane;
    Client client{{.runtime_dir = directory.path()}};
    TestWorker worker;
  };

  // Sends long messages from region to region, and calls `meanwhile` while each is under way.
  static void StreamUntil(Host& from, Host& to, const Connection& connection,
                          const std::function<bool()>& meanwhile) {
    constexpr size_t kBytes = 3 * kMiB;
    const Region source = from.client.AllocateRegion(kBytes);
    const Region sink = to.client.AllocateRegion(kBytes);
    const TimePoint deadline = Clock::now() + kPatience;
    bool done = false;
    for (uint64_t round = 1; !done; ++round) {
      ASSERT_LT(Clock::now(), deadline);
      std::memset(source.bytes().data(), static_cast<int>(round), kBytes);
      const Operation received = connection.in.Receive(round, sink.bytes());
      const Operation sent = connection.out.Send(round, source.bytes());
      from.worker.driver().Until([&] {
        done = done || (sink.bytes()[0] == static_cast<std::byte>(round) && meanwhile());
        return received.done();
      });
      ASSERT_EQ(sent.Result(), WHARF_OK);
      ASSERT_EQ(received.Result(), WHARF_OK);
      ASSERT_EQ(std::memcmp(source.bytes().data(), sink.bytes().data(), kBytes), 0);
    }
  }

  softnic::Network network_{{.real_time = true}};
  daemon::Policy policy_;
  Driver driver_;
  uint64_t nodes_ = 0;
};

TEST_F(RdmaTest, ATransferSurvivesANewMacOnEachTransport) {
  for (const char* transport : {"rc", "dc", "ud"}) {
    SCOPED_TRACE(transport);
    Host a(*this, Kind::kMlx5, {transport});
    Host b(*this, Kind::kMlx5, {transport});
    const Connection connection = Connect(a.worker, b.worker);
    StreamUntil(a, b, connection, [&] {
      network_.ChangeMac(b.nic(), /*announce=*/true);
      return true;
    });
    EXPECT_TRUE(CarriesMessages(connection));
    EXPECT_GE(a.Counter("ah_cache_invalidations_neighbour"), 1);
  }
}

TEST_F(RdmaTest, ALinkLeavesRcAndReturnsInTheMiddleOfTransfers) {
  for (const auto& [kind, other] : {std::pair(Kind::kRoce, "ud"), std::pair(Kind::kMlx5, "dc")}) {
    Host a(*this, kind, {"rc", "dc", "ud"});
    Host b(*this, kind, {"rc", "dc", "ud"});
    const Connection connection = Connect(a.worker, b.worker);
    for (const uint32_t limit : {0U, 1U}) {
      policy_.rdma.rc_max_qps = limit;
      StreamUntil(a, b, connection, [&, wanted = limit == 0 ? other : "rc"] {
        b.peers->SetPolicy(std::make_shared<daemon::Policy>(policy_));
        return a.transport() == wanted;
      });
    }
    EXPECT_TRUE(CarriesMessages(connection));
  }
}

TEST_F(RdmaTest, AFullBudgetWithNothingElseAllowedIsRefusedByName) {
  Host a(*this, Kind::kRoce, {"rc"});
  policy_.rdma.rc_max_qps = 0;
  Host b(*this, Kind::kRoce, {"rc"});
  std::promise<std::string> error;
  a.peers->Dial({b.ports.address(), "default"},
                [&](const daemon::DialResult& result) { error.set_value(result.error); });
  EXPECT_THAT(error.get_future().get(), HasSubstr("node node2 has reached rc.max_qps"));
}

// Peers that have a NIC, a handshake and a link each, but share one thread and have no clients.
class Crowd final : daemon::LinkHost {
 public:
  explicit Crowd(const daemon::Policy& policy)
      : reactor_(std::make_shared<daemon::Policy>(policy)) {}
  ~Crowd() {
    for (const auto& link : links_) {
      link->Fail(WHARF_ERR_DAEMON_LOST, "");
    }
    reactor_.Quiesce();
  }

  void Join(daemon::PeerService::Options options, const std::string& hub) {
    std::promise<daemon::DialResult> promise;
    services_.emplace_back(daemon::PeerService::Create(std::move(options)).value())
        ->Dial({hub, "default"},
               [&](daemon::DialResult result) { promise.set_value(std::move(result)); });
    daemon::DialResult result = promise.get_future().get();
    ASSERT_EQ(result.status, WHARF_OK) << result.error;
    links_
        .emplace_back(new daemon::Link(reactor_, *this, result.established.peer, "default", false))
        ->Attach(std::move(result.established));
    if (links_.size() % 16 == 0) {
      Turn();
    }
  }

  // Each asks the hub for a worker that it does not have.
  bool AllGetAnAnswer() {
    for (const auto& link : links_) {
      link->Send(MakeRecord(0, wire::LookUp{}, BytesOf(JoinFields("a", "", "a", "nothing"))));
    }
    return Eventually([&] {
      Turn();
      return answered_.size() == links_.size();
    });
  }

 private:
  void Turn() {
    do {
      reactor_.set_now(Clock::now());
      if (reactor_.TakeTick()) {
        std::ranges::for_each(links_, &daemon::Link::Tick);
      }
      reactor_.Flush();
    } while (reactor_.loop().Poll() || reactor_.loop().Dispatch());
  }

  void OnRecord(daemon::Link& link, const Record& record) override {
    if (record.type() == RecordType::kLookedUp) {
      answered_.insert(&link);
    }
  }
  void Redial(daemon::Link& /*link*/) override { ADD_FAILURE() << "a lane was lost"; }
  void OnLinkFailed(daemon::Link& /*link*/, wharf_status_t status,
                    const std::string& cause) override {
    EXPECT_EQ(status, WHARF_ERR_DAEMON_LOST) << cause;
  }

  std::vector<std::unique_ptr<daemon::PeerService>> services_;
  daemon::Reactor reactor_;
  std::vector<std::shared_ptr<daemon::Link>> links_;
  std::set<daemon::Link*> answered_;
};

TEST_F(RdmaTest, OneDaemonServesAThousandPeersWithinItsBudget) {
  constexpr uint16_t kPeers = 1000;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
  if (descriptors.rlim_max < 8 * kPeers) {
    GTEST_SKIP() << "a thousand NICs need " << 8 * kPeers << " descriptors";
  }

  policy_.rdma.rc_max_qps = 32;
  policy_.peer_timeout = 1h;
  Host hub(*this, Kind::kMlx5, {"rc", "dc", "ud"});
  Crowd crowd(policy_);
  for (uint16_t peer = 1; peer < kPeers && !HasFailure(); ++peer) {
    daemon::PeerService::Options options = OptionsFor(peer % 2 == 0 ? Kind::kMlx5 : Kind::kRoce,
                                                      {"rc", "dc", "ud"}, hub.options.listen_port);
    // They do not listen, so each names the hub's port at a loopback address where it is closed.
    options.listen_host = "127.1." + std::to_string(peer / 256) + "." + std::to_string(peer % 256);
    crowd.Join(std::move(options), hub.ports.address());
  }
  Host last(*this, Kind::kMlx5, {"rc", "dc", "ud"});
  EXPECT_TRUE(crowd.AllGetAnAnswer());
  EXPECT_TRUE(CarriesMessages(Connect(hub.worker, last.worker)));

  std::map<std::string, int> lanes;
  for (const daemon::LinkReport& link : hub.plane->GetReport().links) {
    ++lanes[link.lane ? link.lane->transport : "none"];
  }
  EXPECT_EQ(lanes, (std::map<std::string, int>{{"rc", 32}, {"dc", 484}, {"ud", 484}}));
  const softnic::Census census = network_.census(hub.nic());
  EXPECT_EQ(census.most_rc_qps, 32);
  EXPECT_EQ(census.datagram_qps + census.dcts, 2);
  EXPECT_LE(census.dcis, policy_.rdma.dci.pool_size + 2);
}

}  // namespace
}  // namespace wharf::test
