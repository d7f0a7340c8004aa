#include "client/tools/wharfctl/render.h"

#include <google/protobuf/util/json_util.h>

#include <cstdint>
#include <map>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "client/tools/wharfctl/table.h"
#include "proto/text/human.h"

namespace wharf::ctl {
namespace {

std::map<std::string, uint64_t> Sorted(const v1::Stats& stats) {
  return {stats.counters().begin(), stats.counters().end()};
}

std::string TimeText(const google::protobuf::Timestamp& time, const char* format) {
  return absl::FormatTime(format,
                          absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos()),
                          absl::UTCTimeZone());
}

std::string JsonOf(const google::protobuf::Message& message, bool indented) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  if (const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
      !status.ok()) {
    throw std::runtime_error(status.ToString());
  }
  return json;
}

}  // namespace

std::string ToText(const v1::NodeStatus& status) {
  Table table;
  table.AddRow({"name", status.name()});
  table.AddRow({"node id", status.node_id()});
  table.AddRow({"address", status.address().empty() ? "none (this node only)" : status.address()});
  table.AddRow({"version", status.version()});
  table.AddRow({"pid", status.pid()});
  table.AddRow({"uptime", absl::FormatDuration(absl::Seconds(status.uptime().seconds()))});
  table.AddRow({"config file", status.config_file()});
  table.AddRow({"policy revision", status.policy_revision()});
  table.AddRow({"clients", status.clients()});
  table.AddRow({"peers", status.peers()});
  table.AddRow({"lanes", status.lanes()});
  return table.ToString();
}

std::string ToText(const v1::DeviceList& list) {
  Table table;
  std::string notes = list.devices().empty() ? "This node has no RDMA device.\n" : "";
  table.AddRow({"DEVICE", "PORT", "STATE", "LINK", "MTU", "NETDEV", "INDEX", "TYPE", "GID"});
  for (const v1::DeviceList::Device& device : list.devices()) {
    const auto add_row = [&](const std::string& index, const v1::DeviceList::Gid& gid) {
      table.AddRow({device.name(), device.port(), device.state(), device.link_layer(),
                    device.mtu_bytes(), device.netdev(), index, gid.type(), gid.gid()});
    };
    for (const v1::DeviceList::Gid& gid : device.gids()) {
      add_row(absl::StrCat(gid.index()), gid);
    }
    if (device.gids().empty()) {
      add_row("", {});
    }
    if (!device.error().empty()) {
      absl::StrAppend(&notes, device.name(), ": ", device.error(), "\n");
    }
    if (device.has_traffic_class_override()) {
      absl::StrAppend(&notes, device.name(), ":", device.port(), ": the driver puts DSCP ",
                      device.traffic_class_override() >> 2,
                      " on every packet, whatever its class\n");
    }
  }
  return list.devices().empty() ? notes : table.ToString() + notes;
}

std::string ToText(const v1::ClientList& list) {
  Table table;
  table.AddRow({"ID", "PID", "UID", "TENANT", "COMMAND", "WORKERS", "CHANNELS", "ENDPOINTS",
                "REGIONS", "MEMORY", "LISTENERS"});
  for (const v1::ClientList::Client& client : list.clients()) {
    table.AddRow({client.id(), client.pid(), client.uid(), client.tenant(), client.command(),
                  client.workers(), client.channels(), client.endpoints(), client.regions(),
                  HumanBytes(client.region_bytes()), absl::StrJoin(client.listeners(), ",")});
  }
  return table.ToString();
}

std::string ToText(const v1::PeerList& list) {
  Table table;
  table.AddRow({"PEER", "ADDRESS", "ID", "LINKS-UP", "CHANNELS", "SENT", "RECEIVED", "LAST-ERROR"});
  for (const v1::PeerList::Peer& peer : list.peers()) {
    table.AddRow({peer.name(), peer.address(), peer.node_id(),
                  absl::StrCat(peer.links_up(), "/", peer.links()), peer.channels(),
                  HumanBytes(peer.bytes_sent()), HumanBytes(peer.bytes_received()),
                  peer.last_error()});
  }
  return table.ToString();
}

std::string ToText(const v1::LaneList& list) {
  Table table;
  std::string notes;
  table.AddRow({"PEER", "ADDRESS", "CLASS", "STATE", "TRANSPORT", "DEVICE", "DSCP", "PEER-DSCP",
                "MTU", "EPOCH", "CHANNELS", "SENT", "RECEIVED", "LAST-ERROR"});
  for (const v1::LaneList::Lane& lane : list.lanes()) {
    const auto if_known = [&](uint32_t value) {
      return lane.transport().empty() ? "" : absl::StrCat(value);
    };
    table.AddRow({lane.peer(), lane.peer_address(), lane.traffic_class(), lane.up() ? "up" : "down",
                  lane.transport(), lane.device(), if_known(lane.dscp()),
                  if_known(lane.peer_dscp()), if_known(lane.mtu_bytes()), lane.epoch(),
                  lane.channels(), HumanBytes(lane.bytes_sent()), HumanBytes(lane.bytes_received()),
                  lane.last_error()});
    for (const v1::Difference& difference : lane.class_differences()) {
      absl::StrAppend(&notes, "Class ", lane.traffic_class(), " has ", difference.key(), " ",
                      difference.before(), " here, but ", difference.after(), " on ",
                      lane.peer_address(), ".\n");
    }
  }
  return table.ToString() + notes;
}

std::string ToText(const v1::TenantList& list) {
  Table table;
  table.AddRow({"TENANT", "CLIENTS", "QUOTA", "USED", "OF"});
  for (const v1::TenantList::Tenant& tenant : list.tenants()) {
    for (const v1::TenantList::Use& use : tenant.uses()) {
      const auto format = [&](uint64_t amount) {
        return use.resource() == "pinned_memory" ? HumanBytes(amount) : absl::StrCat(amount);
      };
      table.AddRow({tenant.name(), tenant.clients(), use.resource(), format(use.used()),
                    format(use.quota())});
    }
  }
  return table.ToString();
}

std::string ToText(const v1::EndpointList& list) {
  Table table;
  std::string notes;
  table.AddRow({"ID", "CLIENT", "PID", "TENANT", "CLASS", "TRANSPORT", "PEER", "PEER-TENANT"});
  for (const v1::EndpointList::Channel& channel : list.channels()) {
    const auto add_row = [&](const std::string& id) {
      table.AddRow({id, channel.client(), channel.pid(), channel.tenant(), channel.traffic_class(),
                    channel.transport(), channel.peer(), channel.peer_tenant()});
    };
    for (const uint64_t endpoint : channel.endpoints()) {
      add_row(absl::StrCat(channel.id(), ":", endpoint));
    }
    if (channel.endpoints().empty()) {
      add_row(absl::StrCat(channel.id()));
    }
    if (!channel.has_endpoint_count()) {
      absl::StrAppend(&notes, "The worker of channel ", channel.id(),
                      " is making no progress, so its endpoints are not known.\n");
    } else if (channel.endpoint_count() > static_cast<uint64_t>(channel.endpoints_size())) {
      absl::StrAppend(&notes, "Channel ", channel.id(), " has ", channel.endpoint_count(),
                      " endpoints in all.\n");
    }
  }
  if (list.omitted_channels() != 0) {
    absl::StrAppend(&notes, list.omitted_channels(),
                    " more channels are left out; use --client.\n");
  }
  return table.ToString() + notes;
}

std::string ToText(const v1::MoveResult& result) {
  return absl::StrCat("Moved ", result.moved(), ".\n");
}

std::string ToText(const v1::Event& event) {
  std::string detail = event.detail();
  for (const v1::Difference& change : event.revision().differences()) {
    absl::StrAppend(&detail, detail.empty() ? "" : "; ", change.key(), " ",
                    change.before().empty() ? "unset" : change.before(), " -> ",
                    change.after().empty() ? "unset" : change.after());
  }
  return absl::StrCat(TimeText(event.time(), "%FT%H:%M:%E3SZ"), " ", event.topic(), " ",
                      event.subject(), " ", event.action(), detail.empty() ? "" : ": ", detail,
                      "\n");
}

std::string ToText(const v1::Diagnosis& diagnosis) {
  Table table;
  for (const v1::Diagnosis::Finding& finding : diagnosis.findings()) {
    const std::string& level = v1::Diagnosis::Finding::Level_Name(finding.level());
    const std::string word(absl::StripPrefix(level, "LEVEL_"));
    table.AddRow({finding.fix().empty() ? absl::AsciiStrToLower(word) : word, finding.check(),
                  finding.text()});
    if (!finding.fix().empty()) {
      table.AddRow({" ", " ", "fix: " + finding.fix()});
    }
  }
  return table.ToString();
}

std::string ToText(const v1::AddressHandleList& list) {
  Table table;
  table.AddRow({"DEVICE", "PEER", "CLASS", "DSCP", "SL", "AGE", "USERS", "STATE"});
  for (const v1::AddressHandleList::Handle& handle : list.handles()) {
    table.AddRow({handle.device(), handle.peer(), absl::StrJoin(handle.classes(), ","),
                  handle.dscp(), handle.service_level(),
                  absl::FormatDuration(absl::Seconds(handle.age().seconds())), handle.users(),
                  handle.state()});
  }
  return table.ToString();
}

std::string ToText(const v1::AddressHandleFlush& flush) {
  return absl::StrCat("Address handles invalidated: ", flush.invalidated(), "\n");
}

std::string ToText(const v1::Stats& stats) {
  Table table;
  for (const auto& [name, value] : Sorted(stats)) {
    table.AddRow(
        {name, absl::StrContains(name, "bytes") ? HumanBytes(value) : absl::StrCat(value)});
  }
  return table.ToString();
}

std::string ToText(const v1::PolicyState& state) {
  Table table;
  table.AddRow({"KEY", "VALUE", "ORIGIN"});
  for (const v1::Setting& setting : state.settings()) {
    const std::string& origin = v1::Setting::Origin_Name(setting.origin());
    table.AddRow({setting.key(), setting.value(),
                  absl::AsciiStrToLower(absl::StripPrefix(origin, "ORIGIN_"))});
  }
  return absl::StrCat(table.ToString(), "Revision ", state.revision(), " is in force.\n");
}

std::string ToText(const v1::PolicyHistory& history) {
  Table table;
  table.AddRow({"REVISION", "TIME", "CAUSE", "KEY", "BEFORE", "AFTER"});
  for (const v1::PolicyRevision& revision : history.revisions()) {
    const std::string time = TimeText(revision.time(), "%FT%TZ");
    if (revision.differences().empty()) {
      table.AddRow({revision.revision(), time, revision.cause(), "", "", ""});
    }
    for (const v1::Difference& difference : revision.differences()) {
      table.AddRow({revision.revision(), time, revision.cause(), difference.key(),
                    difference.before(), difference.after()});
    }
  }
  return table.ToString();
}

std::string ToText(const Differences& differences, const char* before, const char* after) {
  if (differences.empty()) {
    return "No differences.\n";
  }
  Table table;
  table.AddRow({"KEY", before, after});
  for (const v1::Difference& difference : differences) {
    table.AddRow({difference.key(), difference.before(), difference.after()});
  }
  return table.ToString();
}

std::string ToJson(const google::protobuf::Message& message) {
  return JsonOf(message, /*indented=*/true);
}

std::string ToJson(const v1::Event& event) { return JsonOf(event, /*indented=*/false) + "\n"; }

std::string ToJson(const v1::TrafficRates& rates) {
  return JsonOf(rates, /*indented=*/false) + "\n";
}

std::string ToJson(const v1::Stats& stats) {
  // A counter's name is an identifier, with nothing to escape.
  const auto format = [](std::string* json, const auto& counter) {
    absl::StrAppend(json, "\n \"", counter.first, "\": ", counter.second);
  };
  return absl::StrCat("{", absl::StrJoin(Sorted(stats), ",", format), "\n}\n");
}

}  // namespace wharf::ctl
