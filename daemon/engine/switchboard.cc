#include "daemon/engine/switchboard.h"

#include <sys/socket.h>

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "daemon/engine/grants.h"
#include "proto/status.h"
#include "transport/os/unix_socket.h"
#include "transport/shm/memfd.h"

namespace wharf::daemon {
namespace {

// The daemon never touches the segment, so its pages are charged to the workers. Throws Failure.
void MakeRings(Channel& channel, Channel& peer) {
  const auto descriptors =
      std::make_shared<const Charge>(channel.worker->client().account, Resource::kDescriptors, 3);
  const auto memfd = std::make_shared<const Fd>(CreateMemfd("wharf-direct", sizeof(DirectSegment)));
  auto [near, far] = SocketPair(SOCK_STREAM);
  if (!near) {
    throw Failure::FromErrno("creating a doorbell");
  }
  if (&channel == &peer) {
    channel.rings = {memfd, std::move(near), {0, 0}, descriptors};
  } else {
    channel.rings = {memfd, std::move(near), {0, 1}, descriptors};
    peer.rings = {memfd, std::move(far), {1, 0}, descriptors};
  }
  channel.has_rings = peer.has_rings = true;
  if (channel.worker->client().MayShareMemoryWith(peer.worker->client())) {
    channel.client_sharing_memory = peer.worker->client().id;
    peer.client_sharing_memory = channel.worker->client().id;
  }
}

std::string NotFound(const Address& address) {
  const std::string where = address.node.empty() ? "this node" : "node " + address.node;
  if (address.name.empty()) {
    return "this tenant can reach no such worker on " + where;
  }
  const bool own = address.tenant.empty();
  return absl::StrCat("no process of ", own ? "this tenant" : "tenant " + address.tenant,
                      " listens on \"", address.name, "\" on ", where,
                      own ? "" : ", or that tenant does not name this one among its peers");
}

}  // namespace

void Switchboard::OnResolve(Worker& worker, const Record& record) {
  const auto resolve = record.As<wire::Resolve>();
  const auto [text, traffic_class] = SplitFields<2>(record.TextAfter(resolve));
  const std::optional<Address> address = Address::Parse(text);
  Require(address && IsValidName(traffic_class), "an address or class is malformed");
  Require(++worker.resolves_pending <= wire::kMaxResolves, "too many connects are pending");

  Route(worker, {worker.id(), resolve.request, *address, traffic_class});
}

void Switchboard::Route(const Worker& worker, LookUp lookup) {
  const Address& address = lookup.address;
  const std::string& traffic_class = lookup.traffic_class;
  const Client& client = worker.client();
  const std::string& tenant = client.identity.tenant;
  std::shared_ptr<const Charge> dial_charge;
  try {
    CheckGranted(reactor_.policy(), tenant, traffic_class,
                 address.tenant.empty() ? tenant : address.tenant);
    if (router_.WouldDial(address.node, traffic_class)) {
      dial_charge = std::make_shared<const Charge>(client.account, Resource::kDials);
      client.account->CountSetUp();
    }
  } catch (const Failure& failure) {
    Answer(lookup, failure.status(), failure.what());
    return;
  }
  const uint64_t id = ++last_lookup_id_;
  awaiting_link_.emplace(id, lookup);
  router_.Reach(address.node, traffic_class,
                [this, id, dial_charge](Link* link, const DialResult& dial) {
                  LookUp waiting = std::move(awaiting_link_.extract(id).mapped());
                  if (link != nullptr) {
                    SendLookUp(std::move(waiting), *link);
                  } else {
                    Answer(waiting, dial.status, dial.error);
                  }
                });
}

void Switchboard::SendLookUp(LookUp lookup, Link& link) {
  if (const std::shared_ptr<Worker> worker = registry_.FindWorker(lookup.worker)) {
    const Address& to = lookup.address;
    const std::string& tenant = worker->client().identity.tenant;
    const wire::LookUp question{++last_lookup_id_, lookup.worker, to.worker_id};
    const std::string fields =
        JoinFields(tenant, absl::StrJoin(reactor_.policy().Tenant(tenant).peers, ","),
                   to.tenant.empty() ? tenant : to.tenant, to.name);
    link.Send(MakeRecord(0, question, BytesOf(fields)));
    lookup.link = &link;
    lookups_.emplace(question.lookup, std::move(lookup));
  }
}

void Switchboard::OnLookUp(Link& link, const Record& record) {
  const auto question = record.As<wire::LookUp>();
  const auto [asker, its_peers, sought_tenant, name] = SplitFields<4>(record.TextAfter(question));
  const auto found = registry_.Find(sought_tenant, name, question.to_worker);
  const auto refuse = [&](wharf_status_t status, std::string_view cause) {
    link.Send(MakeRecord(0, wire::LookedUp{question.lookup, 0, 0, 0, status}, ErrorText(cause)));
  };
  // Without both tenants' consent, the asker does not even learn that the listener exists.
  const std::string tenant = found.worker ? found.worker->client().identity.tenant : "";
  if (!found.worker || !Consents(reactor_.policy(), tenant, asker) ||
      (tenant != asker && !Grants(absl::StrSplit(its_peers, ','), tenant))) {
    refuse(WHARF_ERR_UNKNOWN_NAME, "");
    return;
  }
  try {
    // A paired endpoint opens without the worker's consent, so it cannot refuse that itself.
    if (found.worker->segment().overrun.load(std::memory_order_relaxed) != 0 &&
        !by_ends_.contains({found.worker->id(), &link, question.from_worker})) {
      throw Failure(WHARF_ERR_LIMIT, "the worker has too many unmatched messages");
    }
    const Channel& channel = FindOrCreate(found.worker, link, question.from_worker, asker);
    const wire::LookedUp answer{question.lookup, found.worker->id(), found.id, channel.id,
                                WHARF_OK};
    link.Send(MakeRecord(0, answer, BytesOf(tenant)));
  } catch (const Failure& failure) {
    // Another tenant's grants and quotas are its own business.
    refuse(failure.status(), tenant == asker ? failure.what() : StatusString(failure.status()));
  }
}

void Switchboard::OnLookedUp(Link& link, const Record& record) {
  const auto answer = record.As<wire::LookedUp>();
  const auto entry = lookups_.find(answer.lookup);
  Require(entry != lookups_.end() && entry->second.link == &link, "it answers no question");
  Require(answer.status != WHARF_OK || answer.half != 0, "it names no channel");
  LookUp lookup = std::move(lookups_.extract(entry).mapped());
  if (const wharf_status_t status = StatusFromWire(answer.status); status != WHARF_OK) {
    Answer(lookup, status,
           status == WHARF_ERR_UNKNOWN_NAME
               ? NotFound(lookup.address)
               : "refused at the listener's end: " + record.TextAfter(answer));
    return;
  }
  const std::shared_ptr<Worker> worker = registry_.FindWorker(lookup.worker);
  Channel* channel = nullptr;
  try {
    if (!worker) {
      throw Failure(WHARF_ERR_PEER_EXITED, "");
    }
    const std::string peer_tenant = record.TextAfter(answer);
    channel = &FindOrCreate(worker, link, answer.worker, peer_tenant);
    if (channel->peer_id != 0 && channel->peer_id != answer.half) {
      // It is bound to a half that the peer has closed since.
      Close(*std::exchange(channel, nullptr), WHARF_ERR_PEER_EXITED);
      channel = &FindOrCreate(worker, link, answer.worker, peer_tenant);
    }
    if (link.loops_back() && !channel->has_rings) {
      Channel* peer = Find(answer.half);
      if (peer == nullptr) {
        throw Failure(WHARF_ERR_UNKNOWN_NAME, NotFound(lookup.address));
      }
      MakeRings(*channel, *peer);
    }
  } catch (const Failure& failure) {
    if (channel != nullptr) {
      Close(*channel, failure.status());
    }
    link.Send(MakeRecord(answer.half, wire::Unbind{WHARF_ERR_PEER_EXITED}));
    Answer(lookup, failure.status(), failure.what());
    return;
  }
  if (channel->peer_id == 0) {
    link.Send(MakeRecord(answer.half, wire::Bind{channel->id}));
    Bind(*channel, answer.half);
  }
  Answer(lookup, WHARF_OK, "", channel->id, answer.listener);
}

void Switchboard::OnBind(Link& link, const Record& record) {
  const ChannelId peer_id = record.As<wire::Bind>().half;
  Require(peer_id != 0, "it names no channel");
  Channel* channel = Find(record.channel());
  if (channel == nullptr || channel->link != &link) {
    link.Send(MakeRecord(peer_id, wire::Unbind{WHARF_ERR_PEER_EXITED}));
  } else if (channel->peer_id == 0) {
    Bind(*channel, peer_id);
  }
}

void Switchboard::OnUnbind(Link& link, const Record& record) {
  const wharf_status_t status = StatusFromWire(record.As<wire::Unbind>().status);
  if (Channel* channel = Find(record.channel()); channel != nullptr && channel->link == &link) {
    Close(*channel, status == WHARF_OK ? WHARF_ERR_PROTOCOL : status);
  }
}

void Switchboard::Answer(LookUp& lookup, wharf_status_t status, const std::string& cause,
                         ChannelId channel, uint64_t listener) {
  const std::shared_ptr<Worker> worker = registry_.FindWorker(lookup.worker);
  if (!std::exchange(lookup.answered, true) && worker) {
    --worker->resolves_pending;
    worker->Deliver(
        MakeRecord(channel, wire::Resolved{lookup.request, listener, status}, ErrorText(cause)));
  }
}

void Switchboard::FailLookUps(const Link& link, wharf_status_t status, const std::string& cause) {
  for (auto entry = lookups_.begin(); entry != lookups_.end();) {
    const bool affected = entry->second.link == &link;
    if (affected) {
      Answer(entry->second, status, cause);
    }
    // While the link lives, the answer may still come, with a half that must be bound or closed.
    entry = affected && link.failed() ? lookups_.erase(entry) : std::next(entry);
  }
}

// Throws Failure if the worker may have no such channel, or no more.
Channel& Switchboard::FindOrCreate(const std::shared_ptr<Worker>& worker, Link& link,
                                   uint64_t peer_worker, const std::string& peer_tenant) {
  const std::tuple<uint64_t, const Link*, uint64_t> ends(worker->id(), &link, peer_worker);
  if (const auto entry = by_ends_.find(ends); entry != by_ends_.end()) {
    return *entry->second;
  }
  const Client& client = worker->client();
  CheckGranted(reactor_.policy(), client.identity.tenant, link.traffic_class(), peer_tenant);
  if (worker->channels.size() + worker->orphaned_rings.size() >= kMaxChannelsPerWorker ||
      worker->congested()) {
    throw Failure(WHARF_ERR_LIMIT, "the worker has too many peers, or too much unread");
  }
  if (reactor_.buffers().IsNearLimit(client.identity.tenant)) {
    throw Failure(WHARF_ERR_QUOTA,
                  absl::StrCat("tenant ", client.identity.tenant,
                               " has too many unread or unsent messages buffered in wharfd"));
  }
  Charge charge(client.account, Resource::kChannels);
  // An id comes round again only after four billion others, so late records find nothing.
  ChannelId id = 0;
  while (id == 0 || channels_.contains(id)) {
    id = ++last_channel_id_;
  }
  const auto channel = std::make_shared<Channel>(id, worker, &link, peer_worker);
  channel->peer_tenant = peer_tenant;
  channel->charge = std::move(charge);
  Add(channel);
  return *channel;
}

void Switchboard::Add(const std::shared_ptr<Channel>& channel) {
  scheduler_.Join(*channel);
  channels_.emplace(channel->id, channel);
  by_ends_.emplace(std::tuple(channel->worker->id(), channel->link, channel->peer_worker),
                   channel.get());
  channel->worker->channels.insert(channel->id);
  channel->link->channels.insert(channel->id);
}

void Switchboard::Bind(Channel& channel, ChannelId peer_id) {
  channel.peer_id = peer_id;
  const Link& link = *channel.link;
  const Address peer{.node = link.peer().address, .name = "", .worker_id = channel.peer_worker};
  const std::string fields = JoinFields(link.transport(), link.traffic_class(), peer.ToString());
  const wire::ChannelOpened opened{channel.has_rings, channel.client_sharing_memory != 0,
                                   link.nic_reads(), channel.worker->SlotOf(link.traffic_class())};
  channel.worker->Deliver(MakeRecord(channel.id, opened, BytesOf(fields)));
}

void Switchboard::EnforcePolicy() {
  std::vector<std::pair<Channel*, Failure>> doomed;
  for (const auto& [id, channel] : channels_) {
    try {
      CheckGranted(reactor_.policy(), channel->worker->client().identity.tenant,
                   channel->link->traffic_class(), channel->peer_tenant);
    } catch (const Failure& failure) {
      doomed.emplace_back(channel.get(), failure);
    }
  }
  for (const auto& [channel, failure] : doomed) {
    Close(*channel, failure.status(), absl::StrCat("the policy has changed: ", failure.what()));
  }
}

void Switchboard::Close(Channel& channel, wharf_status_t status, const std::string& cause) {
  const std::shared_ptr<Channel> closing = std::move(channels_.extract(channel.id).mapped());
  Link& link = *std::exchange(channel.link, nullptr);
  if (channel.peer_id != 0) {
    const wire::Unbind unbind{status};
    if (status == WHARF_ERR_PEER_EXITED && channel.worker->has_ended() &&
        !channel.flow.records.empty()) {
      link.outbox->Adopt(channel.flow, channel.worker->client(),
                         MakeRecord(channel.peer_id, unbind), std::move(channel.charge));
    } else {
      link.Send(MakeRecord(channel.peer_id, unbind));
    }
    if (channel.rings) {
      channel.worker->orphaned_rings.emplace(channel.id, *std::exchange(channel.rings, {}));
    }
  }
  channel.close_status = status;
  channel.close_cause = cause;
  channel.sinks.clear();
  channel.charge = {};
  link.outbox->Leave(channel.flow, channel.worker->client());
  by_ends_.erase({channel.worker->id(), &link, channel.peer_worker});
  channel.worker->channels.erase(channel.id);
  link.channels.erase(channel.id);
  last_found_ = nullptr;
}

}  // namespace wharf::daemon
