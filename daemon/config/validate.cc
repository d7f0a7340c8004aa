#include "daemon/config/validate.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "daemon/config/listen.h"
#include "daemon/config/words.h"
#include "proto/address.h"

namespace wharf::daemon {
namespace {

constexpr uint32_t kMaxDscp = 63;
constexpr uint32_t kMaxServiceLevel = 15;
constexpr size_t kMaxOwnClasses = 61;  // 64 with the built-in ones.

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

void CheckNode(const v1::Node& node, Checker& check) {
  if (node.has_name()) {
    check.Name({"node", "name"}, node.name());
  }
  if (node.has_listen()) {
    CheckNetwork(node, check);
  }
  check.Require(!node.has_tcp_port() || (node.tcp_port() > 0 && node.tcp_port() <= UINT16_MAX),
                {"node", "tcp_port"}, node.tcp_port(), " is out of range: use 1 to 65535");
  for (const std::string& transport : node.transports()) {
    check.Require(transport != "dc" && transport != "ud" && transport != "srd",
                  {"node", "transports"}, Quote(transport),
                  " is not supported by this version; choose from: rc, tcp");
    check.OneOf({"node", "transports"}, transport, {"rc", "tcp"});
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
  check.Require(marks.service_level() <= kMaxServiceLevel,
                {"qos", "classes", name, "service_level"}, marks.service_level(),
                " is out of range: use 0 to ", kMaxServiceLevel);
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
  if (policy.peer().has_timeout()) {
    check.Between({"peer", "timeout"}, policy.peer().timeout(), absl::Milliseconds(100),
                  absl::Hours(24));
  }
  check.Between({"engine", "spin"}, policy.engine().spin(), absl::ZeroDuration(), absl::Hours(24));
  check.Between({"client", "spin"}, policy.client().spin(), absl::ZeroDuration(), absl::Hours(24));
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
      {{"qos", "classes", "latency"}, kEntryValue},
      {{"qos", "classes", "bulk"}, kEntryValue},
      {{"peer", "timeout"}, "10s"},
      {{"engine", "spin"}, "200us"},
      {{"client", "spin"}, "50us"},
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

Policy ToEnginePolicy(const v1::Policy& policy) {
  const v1::Policy complete = WithDefaults(policy);
  Policy result;
  for (const auto& [name, own] : complete.qos().classes()) {
    v1::TrafficClass marks = complete.qos().classes().at(std::string(kDefaultClass));
    marks.MergeFrom(own);
    result.classes[name] = {.dscp = static_cast<uint8_t>(marks.dscp()),
                            .service_level = static_cast<uint8_t>(marks.service_level())};
  }
  result.peer_timeout = absl::ToChronoNanoseconds(ToDuration(complete.peer().timeout()));
  result.engine_spin = absl::ToChronoNanoseconds(ToDuration(complete.engine().spin()));
  result.client_spin = absl::ToChronoNanoseconds(ToDuration(complete.client().spin()));
  return result;
}

}  // namespace wharf::daemon
