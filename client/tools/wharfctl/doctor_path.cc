// What the probes of a peer say about the path to it.
#include <netdb.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/tools/wharfctl/doctor.h"
#include "proto/address.h"
#include "proto/text/human.h"
#include "transport/os/fd.h"

namespace wharf::ctl {
namespace {

using Probe = v1::ProbeResult;

constexpr size_t kProbesAtOnce = 8;
// Of RoCE v2 over IPv6, rounded up.
constexpr uint32_t kPacketHeaderBytes = 104;

std::string LaneText(const Probe& probe) {
  return absl::StrCat(probe.transport(), probe.device().empty() ? "" : " on ", probe.device(),
                      " from ", probe.local(), " to ", probe.remote(), ", DSCP ", probe.dscp());
}

// Whether a TLS server there refuses a few bytes that are not TLS. Then it is alive, and short
// packets pass in both directions.
bool AnswersShortPackets(const std::string& address) {
  const std::optional<NodeAddress> node = NodeAddress::Parse(address);
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (!node ||
      getaddrinfo(node->host.c_str(), absl::StrCat(node->port).c_str(), &wanted, &found) != 0) {
    return false;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const Fd connection(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 3, .tv_usec = 0};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    setsockopt(connection.get(), SOL_SOCKET, option, &patience, sizeof patience);
  }
  constexpr std::string_view kGreeting = "wharfctl doctor\n";
  std::array<char, 1> answer{};
  return connect(connection.get(), found->ai_addr, found->ai_addrlen) == 0 &&
         send(connection.get(), kGreeting.data(), kGreeting.size(), MSG_NOSIGNAL) > 0 &&
         (recv(connection.get(), answer.data(), answer.size(), 0) >= 0 || errno == ECONNRESET);
}

// `others_pass`: some other class gets through.
std::string FixForSilence(const Probe& probe, bool others_pass) {
  if (others_pass) {
    return absl::StrCat("other classes pass: see how the switches treat DSCP ", probe.dscp(),
                        " and the class's service level");
  }
  if (probe.transport() == "tcp") {
    return "let the port of node.tcp_port through, in both directions";
  }
  return "let UDP port 4791 (RoCE v2) through every firewall and switch ACL, in both directions; "
         "on InfiniBand, see to the partitions";
}

std::string FixForNarrowPath(const Probe& probe) {
  return absl::StrCat("raise the MTU of every switch and router on the way to ",
                      probe.transport() == "tcp" || probe.transport().empty()
                          ? "that of the nodes"
                          : absl::StrCat(probe.mtu_bytes() + kPacketHeaderBytes),
                      ", or lower both nodes' interfaces to the path's MTU");
}

void Judge(const std::string& address, const std::string& classes, const Probe& probe,
           bool others_pass, v1::Diagnosis& diagnosis) {
  const auto fail = [&](const char* check, const std::string& text, const std::string& fix) {
    AddFinding(diagnosis, Finding::LEVEL_ERROR, check, absl::StrCat(classes, ": ", text), fix);
  };
  switch (probe.outcome()) {
    case Probe::OUTCOME_PASSED:
      return AddFinding(
          diagnosis, Finding::LEVEL_OK, "path",
          absl::StrCat(classes, ": full-size packets pass in both directions (", LaneText(probe),
                       "); a round trip takes ",
                       HumanSeconds(static_cast<double>(probe.round_trip_ns()) / 1e9)));
    case Probe::OUTCOME_CREDENTIALS:
      return fail("credentials", probe.error(),
                  "give both nodes credentials of one authority, and compare their clocks");
    case Probe::OUTCOME_UNKNOWN_CLASS:
      return fail("class", probe.error(), "define the class on both nodes");
    case Probe::OUTCOME_NOTHING_PASSES:
      return fail("path",
                  absl::StrCat("the handshake works, but no packet comes back (", LaneText(probe),
                               "): ", probe.error()),
                  FixForSilence(probe, others_pass));
    case Probe::OUTCOME_LONG_PACKETS_LOST:
      return fail(
          "mtu",
          absl::StrCat("the path's MTU is too narrow: ", probe.passed_bytes(), " bytes pass, and ",
                       probe.lost_bytes(), " are lost (", LaneText(probe), ")"),
          FixForNarrowPath(probe));
    default:
      // The TLS handshake has long packets of its own.
      if (probe.error().find("no answer within") != std::string::npos &&
          AnswersShortPackets(address)) {
        return fail("mtu",
                    "the path's MTU seems too narrow: short packets pass, and the handshake's long "
                    "ones do not (" +
                        probe.error() + ")",
                    FixForNarrowPath(probe));
      }
      return fail("peer", probe.error(),
                  "run `wharfctl doctor` there too; check the address, the route and its MTU, and "
                  "that TCP to the port of its node.listen is let through");
  }
}

}  // namespace

void ExaminePath(const ControlClient& client, const std::string& address,
                 v1::Diagnosis& diagnosis) {
  const auto give_up = [&](const absl::Status& status) {
    AddFinding(diagnosis, Finding::LEVEL_ERROR, "path",
               absl::StrCat("cannot probe ", address, ": ", status.message()),
               absl::IsPermissionDenied(status) ? "run this with sudo" : "try again");
  };
  const absl::StatusOr<v1::PolicyState> state = client.GetPolicy();
  if (!state.ok()) {
    return give_up(state.status());
  }
  // Deferred beyond the first few, so that many classes do not take all of the daemon's threads.
  std::map<std::string, std::future<absl::StatusOr<Probe>>> started;
  for (const auto& entry : state->policy().qos().classes()) {
    const std::launch when =
        started.size() < kProbesAtOnce ? std::launch::async : std::launch::deferred;
    started[entry.first] = std::async(when, [&] { return client.Probe(address, entry.first); });
  }

  // Classes that fail before they have a lane mostly do so alike, and share a finding.
  std::vector<std::pair<std::string, Probe>> results;
  for (auto& [name, future] : started) {
    const absl::StatusOr<Probe> probe = future.get();
    if (!probe.ok()) {
      return give_up(probe.status());
    }
    if (!results.empty() && probe->transport().empty() &&
        results.back().second.error() == probe->error()) {
      absl::StrAppend(&results.back().first, ", ", name);
    } else {
      results.emplace_back("class " + name, *probe);
    }
  }
  const bool some_pass = std::ranges::any_of(
      results, [](const auto& result) { return result.second.outcome() == Probe::OUTCOME_PASSED; });
  for (const auto& [classes, probe] : results) {
    Judge(address, classes, probe, some_pass, diagnosis);
    if (!probe.transport().empty() && probe.dscp() != probe.peer_dscp()) {
      AddFinding(diagnosis, Finding::LEVEL_WARNING, "dscp",
                 absl::StrCat(classes, " has DSCP ", probe.dscp(), " here, but ", probe.peer_dscp(),
                              " on ", probe.peer_name()),
                 "give it the same dscp on both nodes");
    }
  }
}

}  // namespace wharf::ctl
