#include "daemon/engine/prober.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace wharf::daemon {
namespace {

// Each of RDMA's MTUs, and then enough to fill the packets of any lane.
constexpr auto kEchoBytes = std::to_array<uint32_t>({8, 256, 512, 1024, 2048, 4096, 16384});
constexpr Duration kEchoTimeout = std::chrono::seconds(3);
// For the Goodbye to leave before the lane goes.
constexpr Duration kProbeLinger = std::chrono::milliseconds(100);

}  // namespace

void Prober::Start(const std::string& address, const std::string& traffic_class, Done done) {
  const std::string name =
      absl::StrCat(traffic_class, std::string(1, kProbeSeparator), absl::Hex(RandomId()));
  router_.Reach(address, name, [this, done = std::move(done)](Link* link, const DialResult& dial) {
    if (link == nullptr) {
      done({.status = dial.status, .error = dial.error});
    } else if (link->loops_back()) {
      link->Fail(WHARF_ERR_CLOSED, "");
      done({.status = WHARF_ERR_BAD_ADDRESS, .error = "that is this node's own address"});
    } else {
      const LinkReport about = link->GetReport();
      Run& run = runs_[link];
      run.done = done;
      run.report = {.lane = about.lane, .peer_name = about.peer.name, .peer_dscp = about.peer_dscp};
      SendEcho(*link, run);
    }
  });
}

void Prober::Allow(Run& run, Duration time) {
  run.deadline = reactor_.now() + time;
  reactor_.TickBy(run.deadline);
}

void Prober::SendEcho(Link& link, Run& run) {
  const std::vector<std::byte> padding(kEchoBytes[run.step]);
  link.Send(MakeRecord(0, wire::Keepalive{}, padding));
  run.sent_at = reactor_.now();
  Allow(run, kEchoTimeout);
}

void Prober::OnKeepalive(Link& link, const Record& record) {
  const Bytes padding = record.PayloadAfter(wire::Keepalive{});
  if (padding.empty()) {
    return;
  }
  const auto found = runs_.find(&link);
  if (found == runs_.end()) {
    link.Send(MakeRecord(0, wire::Keepalive{}, padding));
    return;
  }
  Require(found->second.done != nullptr, "an echo answers nothing");
  Run& run = found->second;
  const Duration round_trip = reactor_.now() - run.sent_at;
  run.report.round_trip = run.step == 0 ? round_trip : std::min(run.report.round_trip, round_trip);
  run.report.passed_bytes = kEchoBytes[run.step];
  if (++run.step < kEchoBytes.size()) {
    SendEcho(link, run);
    return;
  }
  link.Send(MakeRecord(0, wire::Goodbye{}));
  Allow(run, kProbeLinger);
  std::exchange(run.done, nullptr)(run.report);
}

void Prober::OnLinkFailed(Link& link, wharf_status_t status, const std::string& cause) {
  const auto ended = runs_.extract(&link);
  if (ended && ended.mapped().done) {
    Run& run = ended.mapped();
    run.report.status = status;
    run.report.error = cause;
    run.report.lost_bytes = kEchoBytes[run.step];
    run.done(run.report);
  }
}

void Prober::Tick() {
  for (auto next = runs_.begin(); next != runs_.end();) {
    const auto& [link, run] = *next++;
    if (reactor_.now() >= run.deadline) {
      link->Fail(WHARF_ERR_PEER_TIMEOUT, "no answer within 3 s");
    } else {
      reactor_.TickBy(run.deadline);
    }
  }
}

}  // namespace wharf::daemon
