#include "daemon/control/health_views.h"

#include "daemon/engine/locked_memory.h"
#include "proto/text/printable.h"

namespace wharf::daemon {
namespace {

v1::ProbeResult::Outcome OutcomeOf(const ProbeReport& report) {
  if (report.status == WHARF_OK) {
    return v1::ProbeResult::OUTCOME_PASSED;
  }
  if (report.status == WHARF_ERR_CREDENTIALS) {
    return v1::ProbeResult::OUTCOME_CREDENTIALS;
  }
  if (report.status == WHARF_ERR_UNKNOWN_CLASS) {
    return v1::ProbeResult::OUTCOME_UNKNOWN_CLASS;
  }
  if (!report.lane || report.status == WHARF_ERR_PEER_DAEMON_LOST) {
    return v1::ProbeResult::OUTCOME_UNREACHABLE;
  }
  return report.passed_bytes == 0 ? v1::ProbeResult::OUTCOME_NOTHING_PASSES
                                  : v1::ProbeResult::OUTCOME_LONG_PACKETS_LOST;
}

}  // namespace

v1::Traffic ViewTraffic(const TrafficReport& report, bool discreet) {
  constexpr PerAxis<const char*> kAxisNames = {"class", "tenant", "client", "peer"};
  v1::Traffic traffic;
  traffic.set_is_partial(discreet);
  for (size_t axis = 0; axis < report.size(); ++axis) {
    if (discreet && (axis == kByTenant || axis == kByClient)) {
      continue;
    }
    for (const auto& [name, tally] : report[axis]) {
      v1::Traffic::Row& row = *traffic.add_rows();
      row.set_by(kAxisNames[axis]);
      row.set_name(Printable(name));
      row.set_bytes_sent(tally.bytes_sent);
      row.set_bytes_received(tally.bytes_received);
      row.set_queued_bytes(tally.queued_bytes);
      row.set_queued_byte_seconds(tally.queued_byte_seconds);
      for (size_t wait = 0; wait < kWaitNames.size(); ++wait) {
        if (tally.waiting[wait] != 0) {
          (*row.mutable_waiting())[kWaitNames[wait]] = tally.waiting[wait];
        }
      }
    }
  }
  return traffic;
}

v1::ProbeResult ViewProbe(const ProbeReport& report) {
  v1::ProbeResult result;
  result.set_outcome(OutcomeOf(report));
  result.set_error(Printable(report.error));
  if (report.lane) {
    result.set_peer_name(Printable(report.peer_name));
    result.set_transport(report.lane->transport);
    result.set_device(Printable(report.lane->device));
    result.set_local(report.lane->local);
    result.set_remote(report.lane->remote);
    result.set_mtu_bytes(report.lane->mtu_bytes);
    result.set_dscp(report.lane->dscp);
    result.set_peer_dscp(report.peer_dscp);
    result.set_round_trip_ns(static_cast<uint64_t>(report.round_trip.count()));
    result.set_passed_bytes(report.passed_bytes);
    result.set_lost_bytes(report.lost_bytes);
  }
  return result;
}

void DescribeSite(const ControlServer::Options& node, v1::NodeStatus& status) {
  status.mutable_transports()->Assign(node.chosen_transports.begin(), node.chosen_transports.end());
  status.mutable_devices()->Assign(node.chosen_devices.begin(), node.chosen_devices.end());
  if (const uint64_t limit = LockedMemoryLimit(); limit != UINT64_MAX) {
    status.set_locked_memory_limit_bytes(limit);
  }
  for (const CredentialsReport& report : node.credentials()) {
    v1::NodeStatus::Credentials& view = *status.add_credentials();
    view.set_key(report.key);
    view.set_directory(Printable(report.directory));
    view.mutable_expiry()->set_seconds(absl::ToUnixSeconds(report.expiry));
    view.set_problem(Printable(report.problem));
    view.set_key_is_exposed(report.key_is_exposed);
  }
}

}  // namespace wharf::daemon
