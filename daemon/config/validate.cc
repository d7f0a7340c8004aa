#include "daemon/config/validate.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "daemon/config/listen.h"
#include "daemon/config/units.h"
#include "daemon/config/words.h"
#include "proto/address.h"

namespace wharf::daemon {
namespace {

constexpr uint32_t kMaxDscp = 63;
constexpr uint32_t kMaxServiceLevel = 15;
constexpr uint32_t kMaxWeight = 1000;
constexpr size_t kMaxOwnClasses = 61;  // 64 with the built-in ones.
constexpr int kMaxTenants = 1024;
constexpr int kMaxPeerTenants = 100;  // They travel in one record.

// Keeps the first problem.
class Checker {
 public:
  template <typename... Parts>
  void Require(bool holds, const Key& key, const Parts&... message) {
    if (!holds && !problem_) {
      problem_ = Problem{.key = key, .message = absl::StrCat(message...)};
    }
  }

  void Name(const Key& key, const std::string& name) {
    Require(IsValidName(name), key, Quote(name), " is not a name: use 1 to ", kMaxNameBytes,
            " letters, digits and \"._-:\"");
  }

  void OneOf(const Key& key, const std::string& word, const std::vector<std::string>& choices) {
    Require(std::ranges::count(choices, word) > 0, key, "unknown value ", Quote(word), "; ",
            Suggest(word, choices));
  }

  void Between(const Key& key, const google::protobuf::Duration& value, absl::Duration min,
               absl::Duration max) {
    const absl::Duration duration = ToDuration(value);
    Require(duration >= min && duration <= max, key, absl::FormatDuration(duration),
            " is out of range: use ", absl::FormatDuration(min), " to ", absl::FormatDuration(max));
  }

  void Within(const Key& key, uint32_t value, uint32_t min, uint32_t max) {
    Require(value >= min && value <= max, key, value, " is out of range: use ", min, " to ", max);
  }

  void Parsed(const Key& key, const absl::Status& status) {
    Require(status.ok(), key, status.message());
  }

  const std::optional<Problem>& problem() const { return problem_; }

 private:
  std::optional<Problem> problem_;
};

void CheckNetwork(const v1::Node& node, Checker& check) {
  const absl::StatusOr<ListenSpec> listen = ListenSpec::Parse(node.listen());
  check.Require(listen.ok(), {"node", "listen"}, listen.status().message());
  check.Require(!node.credentials().empty(), {"node", "listen"},
                "a node with a network port needs node.credentials; make them with "
                "`wharfctl credentials create DIR`");
  if (listen.ok() && node.has_tcp_port()) {
    check.Require(node.tcp_port() != listen->port, {"node", "tcp_port"}, node.tcp_port(),
                  " is the port of node.listen; TCP lanes need one of their own");
  } else if (listen.ok()) {
    check.Require(listen->port < UINT16_MAX, {"node", "listen"},
                  "no port follows this one; set node.tcp_port");
  }
}

void CheckOtherPort(const Key& key, const std::string& text, const char* example, Checker& check) {
  const absl::StatusOr<ListenSpec> listen = ListenSpec::Parse(text);
  check.Parsed(key, listen.status());
  check.Require(!listen.ok() || listen->port != kDefaultPort, key,
                "give it a port of its own, as in ", Quote(example));
}

void CheckRemoteAdministration(const v1::Node& node, Checker& check) {
  const Key key = {"node", "admin_listen"};
  CheckOtherPort(key, node.admin_listen(), "eth0:7419", check);
  check.Require(!node.admin_credentials().empty(), key,
                "remote administration needs node.admin_credentials; make them with "
                "`wharfctl credentials create --admin DIR`");
}

void CheckNode(const v1::Node& node, Checker& check) {
  if (node.has_name()) {
    check.Name({"node", "name"}, node.name());
  }
  if (node.has_listen()) {
    CheckNetwork(node, check);
  }
  if (node.has_admin_listen()) {
    CheckRemoteAdministration(node, check);
  }
  if (node.has_metrics_listen()) {
    CheckOtherPort({"node", "metrics_listen"}, node.metrics_listen(), "eth0:7418", check);
  }
  check.Require(!node.has_tcp_port() || (node.tcp_port() > 0 && node.tcp_port() <= UINT16_MAX),
                {"node", "tcp_port"}, node.tcp_port(), " is out of range: use 1 to 65535");
  for (const std::string& transport : node.transports()) {
    check.OneOf({"node", "transports"}, transport, {"rc", "dc", "srd", "ud", "tcp"});
  }
  for (const std::string& device : node.devices()) {
    check.Name({"node", "devices"}, device);
  }
}

void CheckClass(const std::string& name, const v1::TrafficClass& marks, Checker& check) {
  check.Name({"qos", "classes", name}, name);
  const std::string hint = marks.dscp() <= UINT8_MAX
                               ? absl::StrCat("; as a ToS byte, that is DSCP ", marks.dscp() >> 2)
                               : "";
  check.Require(marks.dscp() <= kMaxDscp, {"qos", "classes", name, "dscp"}, marks.dscp(),
                " is out of range: use 0 to ", kMaxDscp, hint);
  check.Within({"qos", "classes", name, "service_level"}, marks.service_level(), 0,
               kMaxServiceLevel);
  check.Within({"qos", "classes", name, "priority"}, marks.priority(), 0, kPriorities - 1);
  if (marks.has_weight()) {
    check.Within({"qos", "classes", name, "weight"}, marks.weight(), 1, kMaxWeight);
  }
  if (marks.has_rate_limit()) {
    check.Parsed({"qos", "classes", name, "rate_limit"}, ParseRate(marks.rate_limit()).status());
  }
}

// `owners` has the members of the tenants that were checked before.
void CheckMembers(const std::string& name, const v1::Tenant& tenant,
                  std::map<Key, std::string>& owners, Checker& check) {
  constexpr const char* kNoTenant = "\"default\" only holds defaults; give the tenant another name";
  check.Require(name != kDefaultTenant || !tenant.own_socket(), {"tenants", name, "own_socket"},
                kNoTenant);
  for (const auto& [kind, members] :
       {std::pair("users", &tenant.users()), std::pair("groups", &tenant.groups())}) {
    const Key key = {"tenants", name, kind};
    for (const std::string& member : *members) {
      check.Require(name != kDefaultTenant, key, kNoTenant);
      const std::string& owner = owners.emplace(Key{kind, member}, name).first->second;
      check.Require(owner == name, key, Quote(member), " is in tenant ", Quote(owner),
                    " too; keep it in one");
    }
  }
}

void CheckTenant(const std::string& name, const v1::Policy& complete, Checker& check) {
  const auto key = [&](const char* field) { return Key{"tenants", name, field}; };
  check.Name({"tenants", name}, name);
  check.Require(!name.starts_with('.'), {"tenants", name},
                "a tenant's name cannot begin with a dot");

  std::vector<std::string> classes;
  for (const auto& [class_name, settings] : complete.qos().classes()) {
    classes.push_back(class_name);
  }
  std::ranges::sort(classes);
  const auto names_a_class = [&](const char* field, const std::string& word) {
    check.Require(complete.qos().classes().contains(word), key(field), "there is no class ",
                  Quote(word), "; ", Suggest(word, classes));
  };
  const v1::Tenant& own = complete.tenants().at(name);
  for (const std::string& allowed : own.classes()) {
    if (allowed != "*") {
      names_a_class("classes", allowed);
    }
  }
  if (own.has_default_class()) {
    names_a_class("default_class", own.default_class());
  }
  const v1::Tenant merged = WithInherited(complete, name);
  check.Require(Grants({merged.classes().begin(), merged.classes().end()}, merged.default_class()),
                key("default_class"), Quote(merged.default_class()),
                " is not among the tenant's classes; set this to one that is");

  for (const std::string& peer : own.peers()) {
    if (peer != "*") {
      check.Name(key("peers"), peer);
    }
  }
  check.Require(own.peers_size() <= kMaxPeerTenants, key("peers"), "name at most ", kMaxPeerTenants,
                ", or \"*\"");
  if (own.has_pinned_memory()) {
    check.Parsed(key("pinned_memory"), ParseMemory(own.pinned_memory()).status());
  }
}

void CheckTenants(const v1::Policy& policy, Checker& check) {
  check.Require(policy.tenants_size() <= kMaxTenants, {"tenants"}, "at most ", kMaxTenants,
                " tenants fit, not ", policy.tenants_size());
  if (check.problem()) {
    return;
  }
  const v1::Policy complete = WithDefaults(policy);
  check.Parsed({"limits", "pinned_memory"},
               ParseMemory(complete.limits().pinned_memory()).status());
  std::map<Key, std::string> owners;
  for (const auto& [name, tenant] : complete.tenants()) {
    CheckMembers(name, tenant, owners, check);
    CheckTenant(name, complete, check);
  }
}

void CheckRdma(const v1::Policy& policy, Checker& check) {
  // What a device's CQ has room for, beside its DCIs.
  constexpr uint32_t kMaxRcQps = 448;
  check.Between({"ah_cache", "ttl"}, policy.ah_cache().ttl(), absl::ZeroDuration(),
                absl::InfiniteDuration());
  if (policy.ah_cache().has_max_entries()) {
    check.Within({"ah_cache", "max_entries"}, policy.ah_cache().max_entries(), 1, 1 << 20);
  }
  if (policy.dci().has_policy()) {
    check.OneOf({"dci", "policy"}, policy.dci().policy(),
                {verbs::kDciSharingNames.begin(), verbs::kDciSharingNames.end()});
  }
  if (policy.dci().has_pool_size()) {
    check.Within({"dci", "pool_size"}, policy.dci().pool_size(), 1, 128);
  }
  if (policy.dci().has_quota()) {
    check.Within({"dci", "quota"}, policy.dci().quota(), 1, 1 << 16);
  }
  check.Within({"rc", "max_qps"}, policy.rc().max_qps(), 0, kMaxRcQps);
}

}  // namespace

std::optional<Problem> Validate(const v1::Config& config) {
  Checker check;
  CheckNode(config.node(), check);
  if (check.problem()) {
    return check.problem();
  }
  std::optional<Problem> problem = Validate(config.policy());
  if (problem) {
    problem->key.insert(problem->key.begin(), "policy");
  }
  return problem;
}

std::optional<Problem> Validate(const v1::Policy& policy) {
  Checker check;
  size_t own_classes = 0;
  for (const auto& [name, marks] : policy.qos().classes()) {
    CheckClass(name, marks, check);
    own_classes += DefaultPolicy().contains({"qos", "classes", name}) ? 0 : 1;
  }
  check.Require(own_classes <= kMaxOwnClasses, {"qos", "classes"}, "at most ", kMaxOwnClasses,
                " classes fit beside the built-in ones, not ", own_classes);
  if (policy.qos().has_queue_delay()) {
    check.Between({"qos", "queue_delay"}, policy.qos().queue_delay(), absl::Microseconds(1),
                  absl::Milliseconds(100));
  }
  CheckTenants(policy, check);
  CheckRdma(policy, check);
  if (policy.peer().has_timeout()) {
    check.Between({"peer", "timeout"}, policy.peer().timeout(), absl::Milliseconds(100),
                  absl::Hours(24));
  }
  check.Between({"engine", "spin"}, policy.engine().spin(), absl::ZeroDuration(), absl::Hours(24));
  check.Between({"client", "spin"}, policy.client().spin(), absl::ZeroDuration(), absl::Hours(24));
  if (policy.memory().has_type_cache()) {
    check.OneOf({"memory", "type_cache"}, policy.memory().type_cache(), {"on", "off"});
  }
  if (policy.memory().has_registration_idle()) {
    check.Between({"memory", "registration_idle"}, policy.memory().registration_idle(),
                  absl::Milliseconds(10), absl::Hours(24));
  }
  if (policy.log().has_level()) {
    check.OneOf({"log", "level"}, policy.log().level(),
                {"trace", "debug", "info", "warning", "error", "off"});
  }
  return check.problem();
}

const Settings& DefaultPolicy() {
  static const Settings defaults = {
      {{"qos", "classes", "default"}, kEntryValue},
      {{"qos", "classes", "default", "dscp"}, "0"},
      {{"qos", "classes", "default", "service_level"}, "0"},
      {{"qos", "classes", "default", "priority"}, "3"},
      {{"qos", "classes", "default", "weight"}, "1"},
      {{"qos", "classes", "default", "rate_limit"}, "unlimited"},
      {{"qos", "classes", "latency"}, kEntryValue},
      {{"qos", "classes", "latency", "priority"}, "6"},
      {{"qos", "classes", "bulk"}, kEntryValue},
      {{"qos", "classes", "bulk", "priority"}, "1"},
      {{"qos", "queue_delay"}, "100us"},
      {{"tenants", kDefaultTenant}, kEntryValue},
      {{"tenants", kDefaultTenant, "classes"}, "*"},
      {{"tenants", kDefaultTenant, "default_class"}, "default"},
      {{"tenants", kDefaultTenant, "pinned_memory"}, "75%"},
      {{"tenants", kDefaultTenant, "regions"}, "16384"},
      {{"tenants", kDefaultTenant, "handles"}, "4194304"},
      {{"tenants", kDefaultTenant, "endpoints"}, "67108864"},
      {{"tenants", kDefaultTenant, "workers"}, "8192"},
      {{"tenants", kDefaultTenant, "channels"}, "1048576"},
      {{"tenants", kDefaultTenant, "dials"}, "2048"},
      {{"tenants", kDefaultTenant, "setup_rate"}, "10000"},
      {{"limits", "pinned_memory"}, "90%"},
      {{"ah_cache", "ttl"}, "30s"},
      {{"ah_cache", "max_entries"}, "16384"},
      {{"dci", "policy"}, "dcs_hybrid"},
      {{"dci", "pool_size"}, "8"},
      {{"dci", "quota"}, "32"},
      {{"rc", "max_qps"}, "256"},
      {{"peer", "timeout"}, "10s"},
      {{"engine", "spin"}, "200us"},
      {{"client", "spin"}, "50us"},
      {{"memory", "type_cache"}, "on"},
      {{"memory", "registration_idle"}, "5s"},
      {{"log", "level"}, "info"},
  };
  return defaults;
}

v1::Policy WithDefaults(const v1::Policy& policy) {
  Settings settings = Flatten(policy);
  settings.insert(DefaultPolicy().begin(), DefaultPolicy().end());
  v1::Policy complete;
  Unflatten(settings, complete).IgnoreError();  // What Flatten() wrote is well formed.
  return complete;
}

v1::Tenant WithInherited(const v1::Policy& complete, const std::string& tenant) {
  const v1::Tenant& own = complete.tenants().at(tenant);
  v1::Tenant merged = complete.tenants().at(kDefaultTenant);
  // Merging would join the lists.
  if (!own.classes().empty()) {
    merged.clear_classes();
  }
  if (!own.peers().empty()) {
    merged.clear_peers();
  }
  merged.MergeFrom(own);
  return merged;
}

}  // namespace wharf::daemon
