#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "daemon/config/config_file.h"
#include "daemon/config/listen.h"
#include "daemon/config/settings.h"
#include "daemon/config/validate.h"
#include "tests/support/process.h"

namespace wharf::daemon {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::seconds;
using testing::ElementsAre;
using testing::HasSubstr;

// Each input, with what it should give.
using Cases = std::vector<std::pair<std::string, std::string>>;

Policy PolicyOf(const std::string& toml) {
  return ToEnginePolicy(ParseConfig(toml, "f").value().policy());
}

std::string ErrorOf(const std::string& toml) {
  return std::string(ParseConfig(toml, "f").status().message());
}

void ExpectErrors(const Cases& cases) {
  for (const auto& [toml, error] : cases) {
    EXPECT_THAT(ErrorOf(toml), HasSubstr(error)) << toml;
  }
}

TEST(ConfigTest, EmptyFileGivesTheDefaults) {
  const Policy policy = PolicyOf("");
  EXPECT_THAT(policy.classes,
              ElementsAre(testing::Key("bulk"), testing::Key("default"), testing::Key("latency")));
  EXPECT_EQ(policy.peer_timeout, seconds(10));
  EXPECT_EQ(policy.engine_spin, microseconds(200));
  EXPECT_EQ(policy.client_spin, microseconds(50));
}

TEST(ConfigTest, ExampleFileStatesTheDefaults) {
  const v1::Config config = LoadConfig(test::RunfilePath("deploy/wharfd.toml")).value();
  EXPECT_EQ(Flatten(config.policy()), DefaultPolicy());
}

TEST(ConfigTest, ReadsEveryKindOfValue) {
  const v1::Config config = ParseConfig(R"(
    [node]
    listen = "eth0:9000"
    credentials = "cluster"
    tcp_port = 9100
    transports = ["rc", "tcp"]
    [policy]
    peer.timeout = "1m1.5s"
    engine.spin = 0
    qos.classes."kv.cache" = { dscp = 0x25, service_level = 3 }
  )",
                                        "f")
                                .value();
  EXPECT_EQ(config.node().listen(), "eth0:9000");
  EXPECT_EQ(config.node().tcp_port(), 9100);
  EXPECT_THAT(config.node().transports(), ElementsAre("rc", "tcp"));
  const Policy policy = ToEnginePolicy(config.policy());
  EXPECT_EQ(policy.peer_timeout, milliseconds(61'500));
  EXPECT_EQ(policy.engine_spin, seconds(0));
  EXPECT_EQ(policy.classes.at("kv.cache"),
            (TrafficClass{.dscp = 37, .service_level = 3, .priority = 3}));
}

TEST(ConfigTest, UnsetMarkIsTheDefaultClassesButZeroIsZero) {
  const Policy policy = PolicyOf(R"(
    [policy.qos.classes]
    default = { dscp = 63, service_level = 2 }
    zero = { dscp = 0 }
    empty = {}
  )");
  EXPECT_EQ(policy.classes.at("zero"),
            (TrafficClass{.dscp = 0, .service_level = 2, .priority = 3}));
  EXPECT_EQ(policy.classes.at("empty"),
            (TrafficClass{.dscp = 63, .service_level = 2, .priority = 3}));
  EXPECT_EQ(policy.classes.at("bulk"),
            (TrafficClass{.dscp = 63, .service_level = 2, .priority = 1}));
}

TEST(ConfigTest, ByteOrderMarkAndCrlfChangeNothing) {
  EXPECT_EQ(PolicyOf("\xef\xbb\xbf[policy.peer]\r\ntimeout = \"3s\"\r\n").peer_timeout, seconds(3));
  EXPECT_THAT(ErrorOf("\xef\xbb\xbf\r\n[policy.peer]\r\ntimeout = 3\r\n"), HasSubstr("f:3: "));
}

TEST(ConfigTest, UnknownKeyIsRefusedWithItsPlaceAndTheNearestName) {
  ExpectErrors({
      {"\n[policy.qos.classes.gold]\ndcsp = 1",
       R"(f:3: policy.qos.classes.gold.dcsp: unknown key "dcsp"; did you mean "dscp"?)"},
      {"[Node]", R"(f:1: Node: unknown key "Node"; did you mean "node"?)"},
      {"listen = 'eth0'", R"(it belongs under "node")"},
      {"[policy.xyzzy]", "choose from: qos, peer, engine, client, log"},
      {R"("\u001b[2J" = 1)", R"(unknown key "\x1b[2J")"},
      {"[node]\nname = 'a'\nname = 'b'", "f:3: "},
  });
}

TEST(ConfigTest, BadPolicyValueIsRefusedWithTheFix) {
  ExpectErrors({
      {"policy.qos.classes.a.dscp = 106", "as a ToS byte, that is DSCP 26"},
      {"\npolicy.qos.classes.a.dscp = 64", "f:2: policy.qos.classes.a.dscp: 64 is out of range"},
      {"policy.qos.classes.a.dscp = -1", "not an unsigned"},
      {"policy.qos.classes.a.dscp = 4294967297", "not an unsigned"},
      {"policy.qos.classes.a.dscp = '37'", "expected an integer"},
      {"policy.qos.classes.a.service_level = 16", "use 0 to 15"},
      {"policy.qos.classes.a = 37", "expected a table"},
      {"[policy.qos.classes.'a b']", "is not a name"},
      {"policy.peer.timeout = 5", R"("5" needs a unit)"},
      {"policy.peer.timeout = '5000000'", "needs a unit"},
      {"policy.peer.timeout = '30 s'", R"("30 s" is not a duration)"},
      {"policy.peer.timeout = '1ms'", "use 100ms to 24h"},
      {"policy.peer.timeout = 'inf'", "inf is out of range"},
      {"policy.engine.spin = '-1us'", "-1us is out of range"},
      {"policy.log.level = 'warn'", R"(did you mean "warning"?)"},
  });
}

TEST(ConfigTest, RatesAreUnderstoodOrRefusedButNeverMisread) {
  const auto toml = [](const std::string& rate) {
    return "policy.qos.classes.bulk.rate_limit = '" + rate + "'";
  };
  for (const char* rate : {"10Gbit", "10Gbps", "10 Gbit/s", "10Gb/s", "10gbit", "10GBit",
                           "1.25GB/s", "1250MBps", "10000000000bit"}) {
    EXPECT_EQ(PolicyOf(toml(rate)).classes.at("bulk").bytes_per_second, 1'250'000'000) << rate;
  }
  EXPECT_EQ(PolicyOf(toml("1MiB/s")).classes.at("bulk").bytes_per_second, 1 << 20);
  ExpectErrors({
      {toml("10gbps"), "means bytes to tc, and bits to most others"},
      {toml("10G"), R"("10G" needs a unit)"},
      {toml("10GB"), R"("10GB" is not a rate)"},
      {toml("1,5Gbit"), "is not a rate"},
      {toml("1e3Mbit"), "is not a rate"},
      {toml("-1Gbit"), "is not a rate"},
      {toml("0bit"), "out of range"},
      {toml("99999999999999999999Tbit"), "out of range"},
  });
}

TEST(ConfigTest, ATenantTakesWhatItLeavesUnsetFromTheDefault) {
  const Policy policy = PolicyOf(R"(
    [policy.tenants]
    default = { classes = ["default", "bulk"], workers = 9, pinned_memory = "1.5Gi" }
    a = { users = [7, "alice"], classes = ["latency"], default_class = "latency", endpoints = 0 }
  )");
  const TenantPolicy& tenant = policy.Tenant("a");
  const auto quota = [&](Resource of) { return tenant.quotas[static_cast<size_t>(of)].amount; };
  EXPECT_THAT(tenant.users, ElementsAre("7", "alice"));
  EXPECT_THAT(tenant.classes, ElementsAre("latency"));
  EXPECT_EQ(quota(Resource::kWorkers), 9);
  EXPECT_EQ(quota(Resource::kEndpoints), 0);
  EXPECT_EQ(quota(Resource::kPinnedMemory), 3 << 29);
  EXPECT_THAT(policy.Tenant("uid:5").classes, ElementsAre("default", "bulk"));
}

TEST(ConfigTest, BadTenantIsRefusedWithItsPlaceAndTheFix) {
  const std::string tenant = "[policy.tenants.a]\n";
  ExpectErrors({
      {tenant + "classes = ['blk']",
       R"(f:2: policy.tenants.a.classes: there is no class "blk"; did)"},
      {tenant + "classes = ['bulk']",
       R"(f:1: policy.tenants.a.default_class: "default" is not among)"},
      {tenant + "classes = []", "one or more"},
      {tenant + "classes = ['']", "one or more"},
      {tenant + "users = [1]\n[policy.tenants.b]\nusers = ['1']", "keep it in one"},
      {tenant + "pinned_memory = '64G'", "needs a unit"},
      {tenant + "pinned_memory = '64Gb'", "is not a size"},
      {tenant + "pinned_memory = '101%'", "0% to 100%"},
      {tenant + "own_socket = 'yes'", "true or false"},
      {"[policy.tenants.'..']", "cannot begin with a dot"},
      {"policy.tenants.default.users = [0]", "only holds defaults"},
      {"policy.qos.classes.a.weight = 0", "use 1 to 1000"},
      {"policy.qos.classes.a.priority = 8", "use 0 to 7"},
      {"node.admin_listen = 'lo:7419'", "needs node.admin_credentials"},
  });
}

TEST(ConfigTest, BadNodeValueIsRefusedWithTheFix) {
  const std::string node = "[node]\ncredentials = 'c'\n";
  ExpectErrors({
      {"node.listen = 'eth0'", "needs node.credentials"},
      {node + "listen = 7420", "f:3: node.listen: expected a string"},
      {node + "listen = '0.0.0.0:7420'", "wildcard"},
      {node + "listen = '::'", "wildcard"},
      {node + "listen = 'eth0:65536'", "port from 1 to 65535"},
      {node + "listen = 'eth0:65535'", "set node.tcp_port"},
      {node + "listen = '192.0.2.0/33'", "not a subnet"},
      {node + "listen = 'eth0'\ntcp_port = 7420", "f:4: node.tcp_port: 7420 is the port of"},
      {node + "transports = ['tpc']", "unknown value"},
      {node + "transports = 'rc'", "expected a list"},
      {node + "transports = []", "one or more"},
  });
}

TEST(ConfigTest, RdmaKeysTakeZeroADurationOrInfinity) {
  EXPECT_EQ(PolicyOf("").rdma, verbs::RdmaPolicy());
  EXPECT_EQ(PolicyOf("policy.ah_cache.ttl = 0").rdma.ah_cache.ttl, Duration::zero());
  EXPECT_EQ(PolicyOf("policy.ah_cache.ttl = '2m'").rdma.ah_cache.ttl, std::chrono::minutes(2));
  EXPECT_EQ(PolicyOf("policy.ah_cache.ttl = 'inf'").rdma.ah_cache.ttl, Duration::max());
  EXPECT_EQ(PolicyOf("policy.dci.policy = 'rand'").rdma.dci.sharing, verbs::DciSharing::kRand);
  ExpectErrors({
      {"policy.ah_cache.ttl = 5", "needs a unit"},
      {"policy.ah_cache.ttl = '-1s'", "out of range"},
      {"policy.ah_cache.max_entries = 0", "out of range"},
      {"policy.dci.policy = 'dcs_hybird'", "dcs_hybrid"},
      {"policy.dci.pool_size = 0", "use 1 to 128"},
      {"policy.rc.max_qps = 5000", "use 0 to 448"},
  });
}

TEST(ConfigTest, ClassesAreLimited) {
  std::string toml;
  for (int i = 0; i < 61; ++i) {
    toml += "[policy.qos.classes.c" + std::to_string(i) + "]\n";
  }
  EXPECT_EQ(PolicyOf(toml + "[policy.qos.classes.bulk]").classes.size(), 64);
  EXPECT_THAT(ErrorOf(toml + "[policy.qos.classes.more]"), HasSubstr("at most 61"));
}

TEST(ConfigTest, WhatIsNoConfigFileIsRefusedByItsCause) {
  EXPECT_THAT(ErrorOf(std::string("\xff\xfe[\0n\0", 6)), HasSubstr("UTF-16"));
  EXPECT_THAT(LoadConfig("/dev/zero").status().ToString(), HasSubstr("too large"));
  EXPECT_THAT(LoadConfig("/").status().ToString(), HasSubstr("Is a directory"));
  std::string deep_key = "a";
  while (deep_key.size() < 64'000) {
    deep_key += ".a";
  }
  EXPECT_THAT(ErrorOf(deep_key + " = 1"), HasSubstr("dots"));
}

TEST(KeyTest, NameWithADotIsQuoted) {
  const Key key = {"qos", "classes", "kv.cache", "dscp"};
  EXPECT_EQ(FormatKey(key), R"(qos.classes."kv.cache".dscp)");
  EXPECT_EQ(ParseKey(FormatKey(key)).value(), key);
  EXPECT_EQ(ParseKey("qos.classes.`kv.cache`.dscp").value(), key);
  for (const char* bad : {"", "qos..dscp", "qos.", "qos.\"open"}) {
    EXPECT_FALSE(ParseKey(bad).ok()) << bad;
  }
}

TEST(ListenTest, EveryFormResolvesToOneLocalAddress) {
  for (const auto& [text, address] : Cases{{"127.0.0.5", "127.0.0.5:7420"},
                                           {"127.0.0.1:9000", "127.0.0.1:9000"},
                                           {"localhost:9000", "127.0.0.1:9000"},
                                           {"lo", "127.0.0.1:7420"},
                                           {"lo:9000", "127.0.0.1:9000"},
                                           {"127.0.0.0/8", "127.0.0.1:7420"},
                                           {"127.0.0.0/31:9000", "127.0.0.1:9000"}}) {
    EXPECT_EQ(ListenSpec::Parse(text).value().Resolve().value().ToString(), address) << text;
  }
}

TEST(ListenTest, Ipv6NeedsBracketsOnlyBeforeAPort) {
  for (const auto& [text, parts] : Cases{{"2001:db8::1", "2001:db8::1 0 7420"},
                                         {"[2001:db8::1]:9", "2001:db8::1 0 9"},
                                         {"2001:db8::/64", "2001:db8:: 64 7420"},
                                         {"[2001:db8::/64]:9", "2001:db8:: 64 9"}}) {
    const ListenSpec spec = ListenSpec::Parse(text).value();
    EXPECT_EQ(spec.host + " " + std::to_string(spec.prefix_bits.value_or(0)) + " " +
                  std::to_string(spec.port),
              parts);
  }
}

TEST(ListenTest, AddressOfNoInterfaceIsRefused) {
  for (const auto& [text, error] : Cases{{"203.0.113.77", "not an address of this machine"},
                                         {"0", "not an address of this machine"},
                                         {"127.0.0.2/31", "no address in 127.0.0.2/31"}}) {
    EXPECT_THAT(ListenSpec::Parse(text).value().Resolve().status().ToString(), HasSubstr(error));
  }
}

}  // namespace
}  // namespace wharf::daemon
