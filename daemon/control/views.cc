#include "daemon/control/views.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "daemon/config/units.h"
#include "daemon/config/validate.h"
#include "proto/text/printable.h"

namespace wharf::daemon {
namespace {

// By peer, then by class.
std::vector<LinkReport> SortedLinks(const Report& report) {
  std::vector<LinkReport> links = report.links;
  std::ranges::sort(links, {}, [](const LinkReport& link) {
    return std::tie(link.peer.name, link.peer.node_id, link.traffic_class);
  });
  return links;
}

void CompareClasses(const TrafficClass& own, const TrafficClass& peer, v1::LaneList::Lane& view) {
  const auto compare = [&](const char* key, const absl::AlphaNum& here,
                           const absl::AlphaNum& there) {
    if (here.Piece() != there.Piece()) {
      v1::Difference& difference = *view.add_class_differences();
      difference.set_key(key);
      difference.set_before(absl::StrCat(here));
      difference.set_after(absl::StrCat(there));
    }
  };
  compare("dscp", own.dscp, peer.dscp);
  compare("service_level", own.service_level, peer.service_level);
  compare("priority", own.priority, peer.priority);
  compare("weight", own.weight, peer.weight);
  compare("rate_limit", FormatRate(own.bytes_per_second), FormatRate(peer.bytes_per_second));
}

// Settings and differences.
template <typename Rows>
void EraseTenantRows(Rows& rows) {
  const auto is_private = [](const auto& row) {
    const Key key = ParseKey(row.key()).value_or(Key());
    return key.size() > 1 && key[0] == "tenants" && key[1] != kDefaultTenant;
  };
  rows.erase(std::remove_if(rows.begin(), rows.end(), is_private), rows.end());
}

}  // namespace

v1::DeviceList ViewDevices(const std::vector<verbs::DeviceReport>& devices) {
  v1::DeviceList list;
  for (const verbs::DeviceReport& device : devices) {
    v1::DeviceList::Device& view = *list.add_devices();
    view.set_name(Printable(device.device));
    view.set_port(device.port);
    view.set_state(device.state);
    view.set_link_layer(device.link_layer);
    view.set_mtu_bytes(device.mtu_bytes);
    view.set_netdev(Printable(device.netdev));
    for (const verbs::GidReport& gid : device.gids) {
      v1::DeviceList::Gid& gid_view = *view.add_gids();
      gid_view.set_index(gid.index);
      gid_view.set_gid(gid.gid);
      gid_view.set_type(gid.type);
    }
    if (device.traffic_class_override) {
      view.set_traffic_class_override(*device.traffic_class_override);
    }
    view.set_error(Printable(device.error));
  }
  return list;
}

v1::AddressHandleList ViewAddressHandles(const std::vector<verbs::AhReport>& handles) {
  v1::AddressHandleList list;
  for (const verbs::AhReport& handle : handles) {
    v1::AddressHandleList::Handle& view = *list.add_handles();
    view.set_device(Printable(handle.device));
    view.set_peer(handle.peer);
    for (const std::string& name : handle.classes) {
      view.add_classes(Printable(name));
    }
    view.set_dscp(handle.dscp);
    view.set_service_level(handle.service_level);
    view.mutable_age()->set_seconds(handle.age / std::chrono::seconds(1));
    view.set_users(handle.users);
    view.set_state(handle.state);
  }
  return list;
}

v1::ClientList ViewClients(const Report& report) {
  v1::ClientList list;
  for (const ClientReport& client : report.clients) {
    v1::ClientList::Client& view = *list.add_clients();
    view.set_id(client.id);
    view.set_pid(static_cast<uint32_t>(client.pid));
    view.set_uid(client.uid);
    view.set_command(Printable(client.command));
    view.set_tenant(Printable(client.tenant));
    view.set_workers(static_cast<uint32_t>(client.workers));
    view.set_channels(static_cast<uint32_t>(client.channels));
    view.set_endpoints(static_cast<uint32_t>(client.endpoints));
    view.set_regions(static_cast<uint32_t>(client.regions));
    view.set_region_bytes(client.region_bytes);
    for (const std::string& listener : client.listeners) {
      view.add_listeners(Printable(listener));
    }
  }
  return list;
}

v1::PeerList ViewPeers(const Report& report) {
  v1::PeerList list;
  v1::PeerList::Peer* view = nullptr;
  for (const LinkReport& link : SortedLinks(report)) {
    const std::string node_id = absl::StrCat(absl::Hex(link.peer.node_id, absl::kZeroPad16));
    if (view == nullptr || view->node_id() != node_id) {
      view = list.add_peers();
      view->set_name(Printable(link.peer.name));
      view->set_node_id(node_id);
      view->set_address(Printable(link.peer.address));
    }
    view->set_links(view->links() + 1);
    view->set_links_up(view->links_up() + (link.up ? 1 : 0));
    view->set_channels(view->channels() + static_cast<uint32_t>(link.channels));
    view->set_bytes_sent(view->bytes_sent() + link.bytes_sent);
    view->set_bytes_received(view->bytes_received() + link.bytes_received);
    if (!link.last_error.empty()) {
      view->set_last_error(Printable(link.last_error));
    }
  }
  return list;
}

v1::LaneList ViewLanes(const Report& report) {
  v1::LaneList list;
  for (const LinkReport& link : SortedLinks(report)) {
    v1::LaneList::Lane& view = *list.add_lanes();
    view.set_peer(Printable(link.peer.name));
    view.set_peer_address(Printable(link.peer.address));
    view.set_traffic_class(Printable(link.traffic_class));
    view.set_up(link.up);
    if (link.lane) {
      view.set_transport(link.lane->transport);
      view.set_device(Printable(link.lane->device));
      view.set_local(Printable(link.lane->local));
      view.set_remote(Printable(link.lane->remote));
      view.set_mtu_bytes(link.lane->mtu_bytes);
      view.set_dscp(link.lane->dscp);
      view.set_peer_dscp(link.peer_dscp);
    }
    view.set_epoch(link.epoch);
    view.set_channels(static_cast<uint32_t>(link.channels));
    view.set_bytes_sent(link.bytes_sent);
    view.set_bytes_received(link.bytes_received);
    view.set_unacknowledged_bytes(link.unacknowledged_bytes);
    view.set_last_error(Printable(link.last_error));
    if (link.own_class && link.peer_class) {
      CompareClasses(*link.own_class, *link.peer_class, view);
    }
  }
  return list;
}

v1::TenantList ViewTenants(const Report& report) {
  v1::TenantList list;
  for (TenantReport tenant : report.tenants) {
    v1::TenantList::Tenant& view = *list.add_tenants();
    view.set_name(tenant.name);
    // The ledger knows only what workers have leased.
    uint64_t& endpoints = tenant.used[static_cast<size_t>(Resource::kEndpoints)] = 0;
    for (const ClientReport& client : report.clients) {
      if (client.tenant == tenant.name) {
        view.set_clients(view.clients() + 1);
        endpoints += client.endpoints;
      }
    }
    for (size_t resource = 0; resource < kResourceNames.size(); ++resource) {
      v1::TenantList::Use& use = *view.add_uses();
      use.set_resource(kResourceNames[resource]);
      use.set_used(tenant.used[resource]);
      use.set_quota(tenant.quotas[resource]);
    }
  }
  return list;
}

v1::EndpointList ViewEndpoints(const ChannelReports& reports) {
  v1::EndpointList list;
  list.set_omitted_channels(reports.omitted);
  for (const ChannelReport& channel : reports.channels) {
    v1::EndpointList::Channel& view = *list.add_channels();
    view.set_id(channel.id);
    view.set_client(channel.client);
    view.set_pid(channel.pid);
    view.set_tenant(channel.tenant);
    view.set_traffic_class(channel.traffic_class);
    view.set_transport(channel.transport);
    view.set_peer(Printable(channel.peer));
    view.set_peer_tenant(Printable(channel.peer_tenant));
    if (channel.answered) {
      view.set_endpoint_count(channel.endpoint_count);
    }
    view.mutable_endpoints()->Assign(channel.endpoints.begin(), channel.endpoints.end());
  }
  return list;
}

v1::Event ViewEvent(const JournalEntry& entry) {
  constexpr std::array kTopics = {"policy", "peer", "lane", "client"};
  v1::Event event;
  *event.mutable_time() = google::protobuf::util::TimeUtil::NanosecondsToTimestamp(
      Duration(entry.time.time_since_epoch()).count());
  event.set_topic(kTopics[static_cast<size_t>(entry.topic)]);
  event.set_action(entry.action);
  event.set_subject(Printable(entry.subject));
  event.set_detail(Printable(entry.detail));
  return event;
}

void HideTenants(v1::PolicyState& state) {
  auto& tenants = *state.mutable_policy()->mutable_tenants();
  const v1::Tenant defaults = tenants.at(kDefaultTenant);
  tenants.clear();
  tenants[kDefaultTenant] = defaults;
  EraseTenantRows(*state.mutable_settings());
  EraseTenantRows(*state.mutable_overrides());
}

void HideTenants(v1::PolicyRevision& revision) { EraseTenantRows(*revision.mutable_differences()); }

}  // namespace wharf::daemon
