// From the engine's objects to their saved forms. Transfers keep closed channels, ended workers and
// freed regions alive, so the walk follows every pointer, and not only the engine's tables.
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "daemon/engine/attachment.h"
#include "daemon/handover/handover.h"

namespace wharf::daemon {
namespace {

uint64_t OffsetIn(Bytes whole, Bytes part) {
  return static_cast<uint64_t>(part.data() - whole.data());
}

}  // namespace

saved::Charge Handover::SaveCharge(const Charge& charge) {
  return {charge.account_ ? charge.account_->tenant() : "", static_cast<uint8_t>(charge.resource_),
          charge.amount_};
}

class Handover::Saver {
 public:
  Saver(const Node& node, saved::State& state, DescriptorList& fds)
      : node_(node), registry_(node.registry_), state_(state), fds_(fds) {}

  void SaveRegions() {
    for (const auto& [id, attachment] : registry_.clients_) {
      for (const auto& [region_id, region] : attachment->client->regions) {
        Add(*region, state_.regions);
      }
    }
  }

  void SaveAll() {
    const Switchboard& switchboard = node_.switchboard_;
    state_.last_ids = {registry_.last_client_id_, switchboard.last_channel_id_,
                       switchboard.last_lookup_id_, node_.orders_.last_request_};
    for (const auto& [id, attachment] : registry_.clients_) {
      Add(*attachment->client, state_.clients);
      for (const uint64_t worker : attachment->client->workers) {
        Add(registry_.GetWorker(worker), state_.workers);
      }
    }
    SaveRegions();
    for (const auto& [key, window] : node_.memory_.windows_) {
      const saved::Index index = Add(*window, state_.windows);
      state_.windows[index].key = key;
    }
    for (const Memory::Straggler& straggler : node_.memory_.stragglers_) {
      state_.stragglers.push_back(
          {straggler.worker, straggler.access, Add(*straggler.window, state_.windows)});
    }
    state_.nodes.assign(node_.router_.nodes_.begin(), node_.router_.nodes_.end());
    // Chunks lead through channels back to links, so all links get their places first.
    const std::vector<std::shared_ptr<Link>> links = node_.router_.links();
    for (const std::shared_ptr<Link>& link : links) {
      Add(*link, state_.links);
    }
    for (const std::shared_ptr<Link>& link : links) {
      SaveChunks(link->bulk_, state_.links[indices_.at(link.get())]);
      for (const ChannelId id : link->channels) {
        SaveFlow(*switchboard.channels_.at(id));
      }
    }
    for (const auto* lookups : {&switchboard.lookups_, &switchboard.awaiting_link_}) {
      for (const auto& [id, lookup] : *lookups) {
        state_.lookups.push_back({id, lookup.worker, lookup.request, lookup.address.ToString(),
                                  lookup.traffic_class, AddIfAny(lookup.link, state_.links),
                                  lookup.answered});
      }
    }
  }

 private:
  // Saves it, unless that has been done, and returns its place.
  template <typename Object, typename Saved>
  saved::Index Add(const Object& object, std::vector<Saved>& list) {
    if (const auto known = indices_.find(&object); known != indices_.end()) {
      return known->second;
    }
    list.push_back(Describe(object));
    return indices_[&object] = static_cast<saved::Index>(list.size() - 1);
  }
  template <typename Pointer, typename Saved>
  std::optional<saved::Index> AddIfAny(const Pointer& object, std::vector<Saved>& list) {
    return object ? std::optional(Add(*object, list)) : std::nullopt;
  }
  std::optional<saved::Descriptor> AddIfOpen(const Fd* fd) {
    return fd != nullptr && *fd ? std::optional(fds_.Add(fd->get())) : std::nullopt;
  }

  saved::Client Describe(const Client& client) {
    const auto entry = registry_.clients_.find(client.id);
    const bool attached = entry != registry_.clients_.end();
    const ClientIdentity& who = client.identity;
    return {.id = client.id,
            .pid = who.pid,
            .uid = who.uid,
            .pid_namespace = who.pid_namespace,
            .tenant = who.tenant,
            .command = who.command,
            .connection = AddIfOpen(attached ? entry->second->connection.get() : nullptr),
            .process = AddIfOpen(attached ? &entry->second->process : nullptr),
            .handles = SaveCharge(client.handles)};
  }

  saved::Rings Describe(const DirectRings& rings) {
    return {fds_.Add(rings.memfd->get()), AddIfOpen(&rings.doorbell), rings.sides,
            SaveCharge(*rings.descriptors)};
  }

  saved::Worker Describe(const Worker& worker) {
    const auto entry = registry_.workers_.find(worker.id());
    saved::Worker out{
        .id = worker.id(),
        .client = Add(worker.client(), state_.clients),
        .memfd = fds_.Add(worker.memfd.get()),
        .doorbell_socket = fds_.Add(worker.bell().socket()),
        .doorbell_event = fds_.Add(worker.bell().watched_fd()),
        .connection = AddIfOpen(worker.ended_ ? nullptr : entry->second.connection.get()),
        .position = worker.position(),
        .backlog = saved::TextOf(worker.backlog_.bytes()),
        .class_slots = worker.class_slots_,
        .listeners = {},
        .orphaned_rings = {},
        .resolves_pending = worker.resolves_pending,
        .endpoint_lease = SaveCharge(worker.endpoint_lease)};
    for (const std::string& name : worker.listeners) {
      out.listeners.emplace_back(name, registry_.Find(worker.client().identity.tenant, name, 0).id);
    }
    for (const auto& [channel, rings] : worker.orphaned_rings) {
      out.orphaned_rings.emplace_back(channel, Describe(rings));
    }
    return out;
  }

  saved::Region Describe(const Region& region) {
    const Client* owner = registry_.FindClient(region.client_id);
    const RegionBacking& backing = region.backing;
    saved::Region out{.id = region.id,
                      .client_id = region.client_id,
                      .removed = owner == nullptr || !owner->regions.contains(region.id),
                      .file = AddIfOpen(backing.gpu ? &backing.dma_buf : backing.memfd.get()),
                      .gpu = backing.gpu,
                      .charges = {},
                      .mapped_by = {region.mapped_by.begin(), region.mapped_by.end()}};
    for (const Charge& charge : region.charges) {
      out.charges.push_back(SaveCharge(charge));
    }
    return out;
  }

  saved::Range RangeOf(const Region& region, Bytes bytes) {
    return {Add(region, state_.regions), OffsetIn(region.backing.bytes(), bytes), bytes.size()};
  }

  saved::Window Describe(const Window& window) {
    return {.key = std::nullopt,
            .range = RangeOf(*window.region, window.memory.bytes),
            .rights = window.memory.rights,
            .mapped_by = {window.mapped_by.begin(), window.mapped_by.end()},
            .revoker = window.revoker};
  }

  static saved::Link Describe(const Link& link) {
    return {.node_id = link.peer_.node_id,
            .node_name = link.peer_.name,
            .address = link.peer_.address,
            .traffic_class = link.traffic_class_,
            .id = link.id_,
            .peer_link_id = link.peer_link_id_,
            .unacknowledged = saved::TextOf(link.unacknowledged_.bytes()),
            .acknowledged = link.acknowledged_,
            .received = link.received_,
            .partial_record = saved::TextOf(link.partial_record_.bytes()),
            .epoch = link.epoch_,
            .secret = link.secret_,
            .transport = link.transport(),
            .pulls = link.traits_.pulls,
            .first_outgoing = link.bulk_.first_outgoing_,
            .outgoing = {},
            .first_incoming = link.bulk_.first_incoming_,
            .incoming = {}};
  }

  saved::Channel Describe(const Channel& channel) {
    return {.id = channel.id,
            .peer_id = channel.peer_id,
            .link = AddIfAny(channel.link, state_.links),
            .worker = Add(*channel.worker, state_.workers),
            .send_credit = channel.send_credit,
            .message_credit = channel.message_credit,
            .receive_window = channel.receive_window.amounts(),
            .requests = channel.requests,
            .peer_worker = channel.peer_worker,
            .peer_tenant = channel.peer_tenant,
            .charge = SaveCharge(channel.charge),
            .rings = channel.rings ? std::optional(Describe(*channel.rings)) : std::nullopt,
            .has_rings = channel.has_rings,
            .client_sharing_memory = channel.client_sharing_memory,
            .close_status = channel.close_status,
            .close_cause = channel.close_cause};
  }

  saved::Transfer Describe(const Transfer& transfer) {
    return {.channel = Add(*transfer.channel, state_.channels),
            .range = RangeOf(*transfer.region, transfer.bytes),
            .request = transfer.request,
            .landed = transfer.landed,
            .in_flight = transfer.in_flight,
            .error = transfer.error};
  }

  saved::Source Describe(const Source& source) {
    return {.transfer = Describe(static_cast<const Transfer&>(source)),
            .target = source.target,
            .to_sink = source.to_sink,
            .window = AddIfAny(source.window, state_.windows),
            .offered = source.offered};
  }

  void SaveChunks(const Bulk& bulk, saved::Link& out) {
    for (const Bulk::OutgoingChunk& chunk : bulk.outgoing_) {
      out.outgoing.push_back({Add(*chunk.source, state_.sources),
                              OffsetIn(chunk.source->bytes, chunk.data), chunk.data.size(),
                              chunk.offer_end});
    }
    for (const IncomingChunk& chunk : bulk.incoming_) {
      out.incoming.push_back({chunk.offer, chunk.status, AddIfAny(chunk.window, state_.windows),
                              AddIfAny(chunk.sink, state_.sinks)});
    }
  }

  void SaveFlow(const Channel& channel) {
    saved::Flow out{
        Add(channel, state_.channels), saved::TextOf(channel.flow.records.bytes()), {}, {}};
    for (const std::shared_ptr<Source>& source : channel.flow.sources) {
      out.sources.push_back(Add(*source, state_.sources));
    }
    for (const auto& [request, sink] : channel.sinks) {
      out.sinks.push_back(Add(*sink, state_.sinks));
    }
    state_.flows.push_back(std::move(out));
  }

  const Node& node_;
  const Registry& registry_;
  saved::State& state_;
  DescriptorList& fds_;
  absl::flat_hash_map<const void*, saved::Index> indices_;
};

void Handover::Save(const Node& node, saved::State& state, DescriptorList& fds) {
  Saver(node, state, fds).SaveAll();
}

std::vector<saved::Region> Handover::SaveRegions(const Node& node, DescriptorList& fds) {
  saved::State state;
  Saver(node, state, fds).SaveRegions();
  return std::move(state.regions);
}

}  // namespace wharf::daemon
