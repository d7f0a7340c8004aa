// From saved forms to the engine's objects. Each goes into one of the restorer's lists before
// anything can throw, since the destructors of most of them speak to a client.
#include <fcntl.h>

#include <utility>

#include "daemon/engine/attachment.h"
#include "daemon/handover/handover.h"
#include "proto/status.h"
#include "transport/shm/memfd.h"

namespace wharf::daemon {
namespace {

template <typename Object>
const std::shared_ptr<Object>& At(const std::vector<std::shared_ptr<Object>>& all,
                                  saved::Index index) {
  Require(index < all.size(), "it refers to something that is not there");
  return all[index];
}

std::span<std::byte> PartOf(std::span<std::byte> whole, uint64_t offset, uint64_t length) {
  Require(Contains(whole.size(), offset, length), "a range is out of bounds");
  return whole.subspan(offset, length);
}

void Refill(Backlog& backlog, const std::string& records) {
  for (Bytes rest = BytesOf(records); !rest.empty();) {
    const Record record = Record::First(rest);
    backlog.Add(record.Readdressed(record.channel()));
    rest = rest.subspan(record.length());
  }
}

}  // namespace

void Backings::Prepare(const saved::Region& region, const DescriptorTable& fds) {
  ready_[{region.client_id, region.id}] = Take(region, fds);
}

RegionBacking Backings::Take(const saved::Region& region, const DescriptorTable& fds) {
  if (auto entry = ready_.extract({region.client_id, region.id})) {
    return std::move(entry.mapped());
  }
  RegionBacking backing;
  absl::StatusOr<std::unique_ptr<Registration>> registration = nullptr;
  if (!region.gpu) {
    Require(region.file.has_value(), "a region has no memory");
    backing.memfd = fds.Share(*region.file);
    // Its owner may have punched holes in it since.
    backing.mapping = MapMemfd(backing.memfd->get(), Pages::kOnDemand);
    if (registrar_ != nullptr) {
      registration = registrar_->Register(backing.bytes());
    }
  } else {
    Require(region.gpu->length <= kMaxMemfdBytes, "a GPU's region has an impossible length");
    backing.gpu = region.gpu;
    if (region.file && registrar_ != nullptr) {
      backing.dma_buf = Fd(fcntl(fds.Share(*region.file)->get(), F_DUPFD_CLOEXEC, 0));
      registration = registrar_->RegisterDmaBuf(backing.dma_buf.get(), backing.bytes());
    } else if (region.file) {
      registration = absl::NotFoundError("a client's GPU memory needs an RDMA device");
    }
  }
  if (!registration.ok()) {
    throw Failure(WHARF_ERR_PIN_LIMIT, std::string(registration.status().message()));
  }
  backing.registration = *std::move(registration);
  return backing;
}

Charge Handover::RestoreCharge(Ledger& ledger, const saved::Charge& charge) {
  Require(charge.resource < kResourceNames.size(), "a charge is for no resource");
  return charge.tenant.empty() ? Charge()
                               : Charge(ledger.Open(charge.tenant),
                                        static_cast<Resource>(charge.resource), charge.amount);
}

Charge Handover::Restorer::Recharge(const saved::Charge& charge) const {
  return RestoreCharge(node_.ledger(), charge);
}

void Handover::Restorer::Restore(Backings& backings) {
  node_.ledger().SetPolicy(std::make_shared<const Policy>());
  const auto each = [this](const auto& list, auto step) {
    for (const auto& element : list) {
      (this->*step)(element);
    }
  };
  each(state_.clients, &Restorer::RestoreClient);
  each(state_.workers, &Restorer::RestoreWorker);
  for (const saved::Region& region : state_.regions) {
    RestoreRegion(region, backings);
  }
  each(state_.windows, &Restorer::RestoreWindow);
  for (const saved::Straggler& straggler : state_.stragglers) {
    node_.memory_.stragglers_.push_back(
        {straggler.worker, straggler.access, At(windows_, straggler.window)});
  }
  each(state_.links, &Restorer::RestoreLink);
  each(state_.channels, &Restorer::RestoreChannel);
  each(state_.sources, &Restorer::RestoreSource);
  for (const saved::Transfer& sink : state_.sinks) {
    RestoreTransfer(sink, sinks_);
  }
  each(state_.flows, &Restorer::RestoreFlow);
  for (size_t i = 0; i < links_.size(); ++i) {
    RestoreChunks(state_.links[i], *links_[i]);
  }
  each(state_.lookups, &Restorer::RestoreLookUp);

  node_.router_.nodes_.insert(state_.nodes.begin(), state_.nodes.end());
  const saved::LastIds& last = state_.last_ids;
  node_.registry_.last_client_id_ = last.client;
  node_.switchboard_.last_channel_id_ = last.channel;
  node_.switchboard_.last_lookup_id_ = last.lookup;
  node_.orders_.last_request_ = last.order;
}

void Handover::Restorer::Finish() {
  Thaw(node_);
  // Quotas hold again only once the dials are under way that the old daemon had allowed.
  for (auto& [id, lookup] : std::exchange(node_.switchboard_.awaiting_link_, {})) {
    if (const std::shared_ptr<Worker> worker = node_.registry_.FindWorker(lookup.worker)) {
      node_.switchboard_.Route(*worker, std::move(lookup));
    }
  }
  node_.SetPolicy(std::make_shared<const Policy>(node_.policy()));
}

void Handover::Restorer::RestoreClient(const saved::Client& client) {
  Registry& registry = node_.registry_;
  Require(client.id != 0 && client.handles.tenant == client.tenant && !client.tenant.empty() &&
              registry.FindClient(client.id) == nullptr,
          "a client is malformed");
  ClientIdentity identity{client.pid, client.uid, client.pid_namespace, client.tenant,
                          client.command};
  std::shared_ptr<Account> account = node_.ledger().Open(client.tenant);
  if (client.connection) {
    // A failure would shut the connection down, so the real one comes afterwards.
    registry.last_client_id_ = client.id - 1;
    registry.AddClient(std::move(identity), std::move(account),
                       client.process ? fds_.Take(*client.process) : Fd(),
                       std::make_shared<const Fd>());
    Registry::Attachment& attachment = *registry.clients_.at(client.id);
    attachment.connection = fds_.Share(*client.connection);
    clients_.push_back(attachment.client);
  } else {
    Client& gone = *clients_.emplace_back(std::make_shared<Client>());
    gone.id = client.id;
    gone.identity = std::move(identity);
    gone.account = std::move(account);
  }
  clients_.back()->handles = Recharge(client.handles);
}

DirectRings Handover::Restorer::RestoreRings(const saved::Rings& rings) {
  std::shared_ptr<const Charge>& charge = ring_charges_[rings.memfd];
  if (!charge) {
    charge = std::make_shared<const Charge>(Recharge(rings.descriptors));
  }
  return {fds_.Share(rings.memfd), rings.doorbell ? fds_.Take(*rings.doorbell) : Fd(), rings.sides,
          charge};
}

void Handover::Restorer::RestoreWorker(const saved::Worker& worker) {
  Registry& registry = node_.registry_;
  const std::shared_ptr<Client>& client = At(clients_, worker.client);
  Fd memfd = fds_.Take(worker.memfd);
  const std::shared_ptr<Worker>& made = workers_.emplace_back(std::make_shared<Worker>(
      node_.reactor_, static_cast<WorkerHost&>(node_), worker.id, client,
      MapMemfd(memfd.get(), Pages::kOnDemand, sizeof(WorkerSegment)),
      Doorbell::ToWorker(fds_.Take(worker.doorbell_socket), fds_.Take(worker.doorbell_event))));
  made->memfd = std::move(memfd);
  made->Seek(worker.position);
  if (!worker.connection) {
    made->ended_ = true;
    made->Mute();
    made->StopPolling();
    return;
  }
  Require(registry.FindClient(client->id) == client.get() && !registry.FindWorker(worker.id) &&
              worker.class_slots.size() <= kMaxClasses,
          "a worker is malformed");
  registry.workers_[worker.id] = {made, fds_.Share(*worker.connection)};
  client->workers.insert(worker.id);
  Refill(made->backlog_, worker.backlog);
  made->class_slots_ = worker.class_slots;
  made->resolves_pending = worker.resolves_pending;
  made->endpoint_lease = Recharge(worker.endpoint_lease);
  for (const auto& [name, id] : worker.listeners) {
    registry.listeners_[{client->identity.tenant, name}] = {made, id};
    made->listeners.insert(name);
  }
  for (const auto& [channel, rings] : worker.orphaned_rings) {
    made->orphaned_rings.emplace(channel, RestoreRings(rings));
  }
}

void Handover::Restorer::RestoreRegion(const saved::Region& region, Backings& backings) {
  const std::shared_ptr<Region>& made = regions_.emplace_back(
      new Region{node_.reactor_, region.id, region.client_id, backings.Take(region, fds_)});
  for (const saved::Charge& charge : region.charges) {
    made->charges.push_back(Recharge(charge));
  }
  made->mapped_by.insert(region.mapped_by.begin(), region.mapped_by.end());
  if (!region.removed) {
    Require(node_.registry_.GetClient(region.client_id).regions.emplace(region.id, made).second,
            "two regions have one id");
  }
}

Memory::Range Handover::Restorer::Locate(const saved::Range& range) const {
  const std::shared_ptr<Region>& region = At(regions_, range.region);
  return {region, PartOf(region->backing.bytes(), range.offset, range.length)};
}

void Handover::Restorer::RestoreWindow(const saved::Window& window) {
  const auto [region, bytes] = Locate(window.range);
  const std::shared_ptr<Window>& made = windows_.emplace_back(
      new Window{region, {bytes, window.rights, region->backing.gpu.has_value()}});
  made->mapped_by.insert(window.mapped_by.begin(), window.mapped_by.end());
  made->revoked = !window.key;
  if (window.key) {
    Client& owner = node_.registry_.GetClient(region->client_id);
    Require(!state_.regions[window.range.region].removed &&
                node_.memory_.windows_.emplace(*window.key, made).second,
            "a window is malformed");
    region->windows.insert(*window.key);
    ++owner.windows;
  } else if (window.revoker) {
    node_.memory_.ReportRelease(*made, window.revoker->first, window.revoker->second);
  }
}

void Handover::Restorer::RestoreLink(const saved::Link& link) {
  Router& router = node_.router_;
  const std::shared_ptr<Link>& made = links_.emplace_back(
      std::make_shared<Link>(node_.reactor_, static_cast<LinkHost&>(node_),
                             PeerIdentity{link.node_id, link.node_name, link.address},
                             link.traffic_class, link.node_id == router.self().node_id));
  Require(router.links_.emplace(std::pair(link.node_id, link.traffic_class), made).second,
          "two links have one peer and class");
  made->id_ = link.id;
  made->peer_link_id_ = link.peer_link_id;
  made->unacknowledged_.Append(BytesOf(link.unacknowledged));
  made->sent_ = made->acknowledged_ = link.acknowledged;
  made->received_ = link.received;
  made->partial_record_.Append(BytesOf(link.partial_record));
  made->epoch_ = link.epoch;
  made->secret_ = link.secret;
  made->description_.transport = link.transport;
  made->traits_.pulls = link.pulls;
  node_.scheduler_.Add(*made);
  made->outbox->batch_start_ = made->stream_end();
}

void Handover::Restorer::RestoreChannel(const saved::Channel& channel) {
  const std::shared_ptr<Worker>& worker = At(workers_, channel.worker);
  Link* link = channel.link ? At(links_, *channel.link).get() : nullptr;
  const std::shared_ptr<Channel>& made = channels_.emplace_back(
      std::make_shared<Channel>(channel.id, worker, link, channel.peer_worker));
  made->peer_id = channel.peer_id;
  made->send_credit = channel.send_credit;
  made->message_credit = channel.message_credit;
  made->receive_window.Restore(channel.receive_window);
  made->requests = channel.requests;
  made->peer_tenant = channel.peer_tenant;
  made->charge = Recharge(channel.charge);
  if (channel.rings) {
    made->rings = RestoreRings(*channel.rings);
  }
  made->has_rings = channel.has_rings;
  made->client_sharing_memory = channel.client_sharing_memory;
  made->close_status = StatusFromWire(channel.close_status);
  made->close_cause = channel.close_cause;
  if (link != nullptr) {
    Require(!worker->ended_ && node_.switchboard_.Find(channel.id) == nullptr,
            "a channel is malformed");
    node_.switchboard_.Add(made);
  }
}

template <typename End>
End& Handover::Restorer::RestoreTransfer(const saved::Transfer& transfer,
                                         std::vector<std::shared_ptr<End>>& all) {
  const auto [region, bytes] = Locate(transfer.range);
  End& made = *all.emplace_back(
      std::make_shared<End>(At(channels_, transfer.channel), region, bytes, transfer.request));
  made.landed = transfer.landed;
  made.in_flight = transfer.in_flight;
  made.error = StatusFromWire(transfer.error);
  return made;
}

void Handover::Restorer::RestoreSource(const saved::Source& source) {
  Source& made = RestoreTransfer(source.transfer, sources_);
  Require(source.offered <= made.bytes.size(), "a source has offered more than it has");
  made.target = source.target;
  made.to_sink = source.to_sink;
  made.window = source.window ? At(windows_, *source.window) : nullptr;
  made.offered = source.offered;
}

void Handover::Restorer::RestoreFlow(const saved::Flow& flow) {
  Channel& channel = *At(channels_, flow.channel);
  Require(channel.link != nullptr, "a closed channel has work");
  Refill(channel.flow.records, flow.records);
  Outbox& outbox = *channel.flow.outbox;
  outbox.Queue(channel.flow, static_cast<int64_t>(channel.flow.records.bytes().size()));
  for (const saved::Index index : flow.sources) {
    const Source& source = *channel.flow.sources.emplace_back(At(sources_, index));
    outbox.Queue(channel.flow, static_cast<int64_t>(source.bytes.size() - source.offered));
  }
  for (const saved::Index sink : flow.sinks) {
    channel.sinks.emplace(At(sinks_, sink)->request, At(sinks_, sink));
  }
  if (!flow.records.empty() || !flow.sources.empty()) {
    channel.flow.outbox->Wake(channel.flow);
  }
}

void Handover::Restorer::RestoreChunks(const saved::Link& from, Link& link) {
  Bulk& bulk = link.bulk_;
  bulk.next_to_send_ = bulk.first_outgoing_ = from.first_outgoing;
  bulk.next_to_read_ = bulk.first_incoming_ = from.first_incoming;
  for (const saved::OutgoingChunk& chunk : from.outgoing) {
    const std::shared_ptr<Source>& source = At(sources_, chunk.source);
    bulk.outgoing_.push_back(
        {source, PartOf(source->bytes, chunk.offset, chunk.length), chunk.offer_end});
    link.outbox->chunks_.push_back(link.outbox->Launch(chunk.length));
  }
  for (const saved::IncomingChunk& chunk : from.incoming) {
    IncomingChunk& made =
        bulk.incoming_.emplace_back(IncomingChunk{chunk.offer, StatusFromWire(chunk.status)});
    made.window = chunk.window ? At(windows_, *chunk.window) : nullptr;
    made.sink = chunk.sink ? At(sinks_, *chunk.sink) : nullptr;
    if (made.window || made.sink) {
      made.into = PartOf(made.sink ? made.sink->bytes : made.window->memory.bytes,
                         chunk.offer.target.offset, chunk.offer.length)
                      .data();
    }
  }
}

void Handover::Restorer::RestoreLookUp(const saved::LookUp& lookup) {
  const std::optional<Address> address = Address::Parse(lookup.address);
  Require(address.has_value(), "a look-up has no address");
  Switchboard& switchboard = node_.switchboard_;
  (lookup.link ? switchboard.lookups_ : switchboard.awaiting_link_)[lookup.id] = {
      .worker = lookup.worker,
      .request = lookup.request,
      .address = *address,
      .traffic_class = lookup.traffic_class,
      .link = lookup.link ? At(links_, *lookup.link).get() : nullptr,
      .answered = lookup.answered};
}

}  // namespace wharf::daemon
