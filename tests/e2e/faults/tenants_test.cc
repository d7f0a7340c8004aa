// What a tenant is granted, and how much it may hold.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/e2e/faults/children.h"
#include "tests/support/bytes.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {
namespace {

void SetPolicy(const Node& node, std::vector<std::string> settings) {
  settings.insert(settings.begin(), {"policy", "set"});
  ASSERT_EQ(node.Control(settings).errors, "");
}

// Root is the tenant "owner", and nobody the tenant "guest", on both nodes.
class TwoUsers : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0 || !IsAllowed(BecomeNobody)) {
      GTEST_SKIP() << "only root, outside a sandbox, can become a second user";
    }
  }

  void AsGuest(const Node& node, const std::function<void(Application&)>& body) {
    Process guest = Process::Fork([&] {
      BecomeNobody();
      Driver driver;
      Application self(driver, node);
      body(self);
    });
    EXPECT_TRUE(Succeeds(driver_, guest));
  }
  void Consent(const std::string& settings) {
    SetPolicy(nodes_.first(), {settings});
    SetPolicy(nodes_.second(), {settings});
  }

  NodePair nodes_{{.policy = R"(
    [policy.tenants]
    owner = { users = ["root"] }
    guest = { users = [65534], classes = ["bulk", "default"], default_class = "bulk" }
  )"}};
  Driver driver_;
  Application owner_{driver_, nodes_.first()};
};

TEST_F(TwoUsers, ATenantGetsItsDefaultClassAndNoneThatItWasNotGranted) {
  AsGuest(nodes_.first(), [](Application& self) {
    const TestEndpoint refused =
        StartConnect(self.worker, self.worker->address(), {.traffic_class = "latency"});
    EXPECT_EQ(refused.AwaitConnected(), WHARF_ERR_ACCESS_DENIED);
    EXPECT_THAT(refused.ref().Query().error,
                testing::HasSubstr("guest may not use class \"latency\""));
    const TestEndpoint out = Connect(self.worker, self.worker).out;
    EXPECT_STREQ(out.ref().Query().traffic_class, "bulk");
    EXPECT_EQ(
        self.worker.Try([&](void* context) { return out.ref().Move("latency", context); }).Result(),
        WHARF_ERR_ACCESS_DENIED);
  });
  EXPECT_TRUE(CarriesMessages(Connect(owner_.worker, owner_.worker, {.traffic_class = "latency"})));
}

TEST_F(TwoUsers, ReachingAnotherTenantNeedsTheConsentOfBoth) {
  const Listener listener = owner_.worker->Listen("service");
  const std::string unqualified = listener.address();
  const std::string by_name = unqualified + "@owner";
  const std::string by_worker = owner_.worker->address();
  const auto expect = [&](Status of_name, Status of_worker) {
    for (const Node* node : {&nodes_.first(), &nodes_.second()}) {
      AsGuest(*node, [&](Application& self) {
        EXPECT_EQ(StartConnect(self.worker, by_worker).AwaitConnected(), of_worker);
        EXPECT_EQ(StartConnect(self.worker, by_name).AwaitConnected(), of_name);
      });
    }
  };
  Consent("tenants.owner.peers=guest");
  expect(WHARF_ERR_ACCESS_DENIED, WHARF_ERR_UNKNOWN_NAME);
  Consent("tenants.owner.peers=another");
  Consent("tenants.guest.peers=owner");
  expect(WHARF_ERR_UNKNOWN_NAME, WHARF_ERR_UNKNOWN_NAME);
  EXPECT_EQ(owner_.worker->Query().channels, 0);

  Consent("tenants.owner.peers=*");
  Process guest = Process::Fork([&] {
    BecomeNobody();
    Driver driver;
    Application self(driver, nodes_.second());
    EXPECT_EQ(StartConnect(self.worker, unqualified).AwaitConnected(), WHARF_ERR_UNKNOWN_NAME);
    EXPECT_EQ(Connect(self.worker, by_name).AwaitEnd(), WHARF_ERR_ACCESS_DENIED);
  });
  const Endpoint accepted =
      owner_.worker->Accept(owner_.worker.AwaitNews(WHARF_EVENT_CONNECT_REQUEST));
  SetPolicy(nodes_.first(), {"tenants.owner.peers=another"});
  EXPECT_TRUE(Succeeds(driver_, guest));
}

TEST_F(TwoUsers, ATenantReadsOnlyWhatWasExportedToItAndMapsNothing) {
  const MutableBytes region = owner_.client.Filled(2 * kMiB, Memory::kRegion);
  const std::vector<std::byte> exported(region.begin(), region.begin() + kMiB);
  const Handle handle = owner_.worker.Export(region.first(kMiB), WHARF_READ);
  const std::string owner = owner_.worker->address();
  for (const Node* node : {&nodes_.first(), &nodes_.second()}) {
    AsGuest(*node, [&](Application& self) {
      const MutableBytes buffer = self.client.Zeroed(kMiB);
      EXPECT_LT(Connect(self.worker, self.worker).out.Get(buffer, handle).Result(), WHARF_OK);
      EXPECT_TRUE(AllZero(buffer));
    });
  }
  Consent("tenants.owner.peers=guest");
  Consent("tenants.guest.peers=owner");
  AsGuest(nodes_.first(), [&](Application& self) {
    const TestEndpoint out = Connect(self.worker, owner);
    EXPECT_EQ(out.ref().Query().shares_memory, 0);
    const MutableBytes buffer = self.client.Zeroed(kMiB);
    Handle edited = handle;
    edited.length = 2 * kMiB;
    edited.flags |= WHARF_WRITE;
    EXPECT_EQ(out.Get(buffer, edited, kMiB).Result(), WHARF_ERR_OUT_OF_BOUNDS);
    EXPECT_EQ(out.Put(buffer, edited).Result(), WHARF_ERR_ACCESS_DENIED);
    EXPECT_TRUE(AllZero(buffer));
    EXPECT_EQ(out.Get(buffer, handle).Result(), WHARF_OK);
    EXPECT_TRUE(SameBytes(buffer, exported));
  });
}

TEST_F(TwoUsers, AnotherUserSeesNoClientOrTenantAndChangesNothing) {
  const Node& node = nodes_.first();
  // The build tree may lie where only root can go. The right to read all opens no socket.
  const auto start_as_guest = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                                 "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search",
                                 ProgramPath("client/tools/wharfctl/wharfctl"), "--runtime-dir",
                                 node.runtime_dir()});
    return Process::Spawn(words);
  };
  const Process watcher = start_as_guest({"watch"});
  const auto has_seen = [&](const char* text) {
    return Eventually([&] { return watcher.output().find(text) != std::string::npos; });
  };
  ASSERT_TRUE(has_seen("watching")) << watcher.errors();
  const TestClient another(node);
  SetPolicy(node, {"tenants.owner.workers=77", "peer.timeout=7s"});
  ASSERT_TRUE(has_seen("7s"));

  std::string seen = watcher.output();
  for (const char* view : {"show", "diff", "history"}) {
    seen += start_as_guest({"policy", view, "--json"}).Finish().output;
  }
  EXPECT_THAT(seen, testing::HasSubstr("tenants.default.workers"));
  EXPECT_THAT(seen, testing::Not(testing::ContainsRegex("owner|guest|attached")));
  EXPECT_THAT(node.Control({"policy", "show"}).output, testing::HasSubstr("tenants.owner.workers"));
  for (const auto& words :
       std::vector<std::vector<std::string>>{{"clients"},
                                             {"tenants"},
                                             {"endpoints"},
                                             {"clients", "evict", "1"},
                                             {"endpoints", "close", "1"},
                                             {"policy", "set", "tenants.guest.classes=*"}}) {
    EXPECT_THAT(start_as_guest(words).Finish().errors, testing::HasSubstr("permission denied"));
  }
}

TEST_F(TwoUsers, AUserCountsBeforeAGroupAndASupplementaryGroupCounts) {
  const Node& node = nodes_.first();
  SetPolicy(node, {"tenants.team.groups=4242", "tenants.team.default_class=latency"});
  const auto expect_class = [&](const char* traffic_class) {
    Process member = Process::Fork([&] {
      const gid_t team = 4242;
      CheckCall(setgroups(1, &team), "setgroups");
      BecomeNobody();
      Driver driver;
      Application self(driver, node);
      EXPECT_STREQ(Connect(self.worker, self.worker).out.ref().Query().traffic_class,
                   traffic_class);
    });
    EXPECT_TRUE(Succeeds(driver_, member));
  };
  expect_class("bulk");
  SetPolicy(node, {"tenants.guest.users=4243"});
  expect_class("latency");
  EXPECT_THAT(node.Control({"policy", "set", "tenants.team.users=no-such-user"}).errors,
              testing::HasSubstr("tenants.team.users: this machine has no user \"no-such-user\""));
  EXPECT_THAT(node.Control({"policy", "set", "tenants.team.users=0"}).errors,
              testing::HasSubstr("belongs to tenant owner already"));
}

// One user, who is the tenant "box" through its socket.
class Container : public testing::Test {
 protected:
  std::string directory() const { return node_.runtime_dir() + "/tenants/box"; }
  Client Attach() const { return Client({.runtime_dir = directory()}); }

  static void ExpectOverQuota(const char* quota, const std::function<void()>& request) {
    try {
      request();
      ADD_FAILURE() << "nothing enforces " << quota;
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), WHARF_ERR_QUOTA);
      EXPECT_THAT(error.what(), testing::ContainsRegex(quota));
    }
  }

  Node node_{{.policy = "policy.tenants.box.own_socket = true"}};
  Driver driver_;
  Client client_ = Attach();
  TestWorker worker_{driver_, client_};
  Application host_{driver_, node_};
};

TEST_F(Container, ItsSocketMakesATenantAndItsDirectoryOutlivesARestart) {
  EXPECT_EQ(StartConnect(worker_, host_.worker->address()).AwaitConnected(),
            WHARF_ERR_UNKNOWN_NAME);
  EXPECT_THAT(node_.Control({"tenants"}).output,
              testing::ContainsRegex("box +1 +workers +1 +8192"));
  EXPECT_THAT(node_.Control({"policy", "unset", "tenants.box"}).errors,
              testing::HasSubstr("tenants.box: the tenant is in use"));
  EXPECT_EQ(std::filesystem::status(node_.runtime_dir() + "/tenants").permissions(),
            std::filesystem::perms::owner_all);

  // As a mount does, this holds on to the directory itself.
  const Fd mount(open(directory().c_str(), O_PATH | O_CLOEXEC));
  const std::string mounted = "/proc/self/fd/" + std::to_string(mount.get());
  node_.Kill();
  node_.Start();
  const Client again({.runtime_dir = mounted});
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(mounted), {}), 1);

  SetPolicy(node_, {"tenants.box.own_socket=false", "tenants.crate.own_socket=true"});
  EXPECT_THROW(Attach(), Error);
  const Client other({.runtime_dir = node_.runtime_dir() + "/tenants/crate"});
}

TEST_F(Container, GoingOverAQuotaFailsThatRequestAloneAndNamesIt) {
  SetPolicy(node_, {"tenants.box.pinned_memory=3MiB", "tenants.box.workers=1",
                    "tenants.box.regions=2", "tenants.box.handles=1", "tenants.box.channels=1"});
  const Connection connection = Connect(worker_, worker_);
  std::optional<Region> large = client_.AllocateRegion(2 * kMiB);
  ExpectOverQuota("box .* pinned_memory of 3145728",
                  [&] { return Attach().AllocateRegion(2 * kMiB); });
  const Region small = client_.AllocateRegion(kKiB);
  ExpectOverQuota("regions of 2", [&] { return client_.AllocateRegion(kKiB); });
  large.reset();
  large = client_.AllocateRegion(2 * kMiB);

  worker_.Export(small.bytes());
  ExpectOverQuota("handles of 1", [&] { return worker_->Listen("name"); });
  ExpectOverQuota("workers of 1", [&] { return Attach().CreateWorker(); });
  ExpectOverQuota("channels of 1", [&] { Connect(worker_, worker_, {.traffic_class = "bulk"}); });
  SetPolicy(node_, {"tenants.box.dials=0"});
  ExpectOverQuota("dials of 0", [&] { Connect(worker_, "127.0.0.1:1/name"); });
  SetPolicy(node_, {"tenants.box.descriptors=7"});
  ExpectOverQuota("descriptors of 7", [&] { Attach(); });

  EXPECT_TRUE(CarriesMessages(connection));
  host_.client.Zeroed(8 * kMiB, Memory::kRegion);
  SetPolicy(node_, {"limits.pinned_memory=11MiB", "tenants.default.pinned_memory=100%"});
  ExpectOverQuota("node's cap pinned_memory",
                  [&] { host_.client.Zeroed(2 * kMiB, Memory::kRegion); });
}

TEST_F(Container, SetUpsAreLimitedInRateEvenAcrossClients) {
  SetPolicy(node_, {"tenants.box.setup_rate=2"});
  ExpectOverQuota("setup_rate of 2", [&] {
    for (int i = 0; i < 1000; ++i) {
      Attach();
    }
  });
  host_.client.Zeroed(kKiB, Memory::kRegion);
  EXPECT_TRUE(Eventually([&] {
    wharf_region_t* region = nullptr;
    return wharf_region_allocate(client_.get(), kKiB, &region) == WHARF_OK;
  }));
}

TEST_F(Container, TheQuotaOfEndpointsIsExactAcrossWorkers) {
  SetPolicy(node_, {"tenants.box.endpoints=5", "tenants.default.peers=*"});
  TestWorker second(driver_, client_);
  const Connection first = Connect(worker_, host_.worker);
  for (int i = 0; i < 4; ++i) {
    Connect(second, host_.worker);
  }
  ExpectOverQuota("endpoints of 5", [&] { Connect(worker_, host_.worker); });
  ExpectOverQuota("listener's tenant .* endpoints", [&] { Connect(host_.worker, second); });
  EXPECT_EQ(first.out.Close().Result(), WHARF_OK);
  EXPECT_TRUE(CarriesMessages(Connect(second, host_.worker)));
}

TEST_F(Container, WithdrawingAClassEndsItsEndpointsAndNoOthers) {
  const Connection kept = Connect(worker_, worker_, {.traffic_class = "bulk"});
  const Connection withdrawn = Connect(worker_, worker_);
  SetPolicy(node_, {"tenants.box.classes=[\"bulk\"]", "tenants.box.default_class=bulk"});
  EXPECT_STREQ(Connect(worker_, worker_).out.ref().Query().traffic_class, "bulk");
  EXPECT_EQ(withdrawn.out.AwaitEnd(), WHARF_ERR_ACCESS_DENIED);
  EXPECT_TRUE(CarriesMessages(kept));
}

}  // namespace
}  // namespace wharf::test
