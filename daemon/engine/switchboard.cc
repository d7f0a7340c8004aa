#include "daemon/engine/switchboard.h"

#include <sys/socket.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/status.h"
#include "transport/os/unix_socket.h"
#include "transport/shm/memfd.h"

namespace wharf::daemon {
namespace {

// The daemon never touches the segment, so its pages are charged to the workers. Throws Failure.
void MakeRings(Channel& channel, Channel& peer) {
  const auto memfd = std::make_shared<const Fd>(CreateMemfd("wharf-direct", sizeof(DirectSegment)));
  auto [near, far] = SocketPair(SOCK_STREAM);
  if (!near) {
    throw Failure::FromErrno("creating a doorbell");
  }
  if (&channel == &peer) {
    channel.rings = {memfd, std::move(near), {0, 0}};
  } else {
    channel.rings = {memfd, std::move(near), {0, 1}};
    peer.rings = {memfd, std::move(far), {1, 0}};
  }
  channel.has_rings = peer.has_rings = true;
  if (channel.worker->client().MayShareMemoryWith(peer.worker->client())) {
    channel.client_sharing_memory = peer.worker->client().id;
    peer.client_sharing_memory = channel.worker->client().id;
  }
}

std::string UnknownClass(const Policy& policy, const std::string& name) {
  const auto just_name = [](std::string* out, const auto& entry) { out->append(entry.first); };
  return absl::StrCat("this node has no class \"", name, "\"; it has ",
                      absl::StrJoin(policy.classes, ", ", just_name));
}

std::string NotFound(const Address& address) {
  const std::string where = address.node.empty() ? "this node" : "node " + address.node;
  return address.name.empty()
             ? "this user has no such worker on " + where
             : absl::StrCat("no process of this user listens on \"", address.name, "\" on ", where);
}

}  // namespace

void Switchboard::OnResolve(Worker& worker, const Record& record) {
  const auto resolve = record.As<wire::Resolve>();
  const auto [text, traffic_class] = SplitFields<2>(record.TextAfter(resolve));
  const std::optional<Address> address = Address::Parse(text);
  Require(address && IsValidName(traffic_class), "an address or class is malformed");
  Require(++worker.resolves_pending <= wire::kMaxResolves, "too many connects are pending");

  LookUp lookup{.worker = worker.id(), .request = resolve.request, .address = *address};
  if (!reactor_.policy().classes.contains(traffic_class)) {
    Answer(lookup, WHARF_ERR_UNKNOWN_CLASS, UnknownClass(reactor_.policy(), traffic_class));
    return;
  }
  router_.Reach(address->node, traffic_class,
                [this, lookup](Link* link, const DialResult& dial) mutable {
                  if (link != nullptr) {
                    SendLookUp(lookup, *link);
                  } else {
                    Answer(lookup, dial.status, dial.error);
                  }
                });
}

void Switchboard::SendLookUp(LookUp lookup, Link& link) {
  if (const std::shared_ptr<Worker> worker = registry_.FindWorker(lookup.worker)) {
    const wire::LookUp question{++last_lookup_id_, lookup.worker, lookup.address.worker_id};
    const std::string fields = JoinFields(worker->client().identity.tenant, lookup.address.name);
    link.Send(MakeRecord(0, question, BytesOf(fields)));
    lookup.link = &link;
    lookups_.emplace(question.lookup, std::move(lookup));
  }
}

void Switchboard::OnLookUp(Link& link, const Record& record) {
  const auto question = record.As<wire::LookUp>();
  const auto [tenant, name] = SplitFields<2>(record.TextAfter(question));
  wire::LookedUp answer{question.lookup, 0, 0, 0, WHARF_ERR_UNKNOWN_NAME};
  if (const auto found = registry_.Find(tenant, name, question.to_worker); found.worker) {
    // A paired endpoint opens without the worker's consent, so it cannot refuse that itself.
    const bool refused = found.worker->segment().overrun.load(std::memory_order_relaxed) != 0 &&
                         !by_ends_.contains({found.worker->id(), &link, question.from_worker});
    const Channel* channel =
        refused ? nullptr : FindOrCreate(found.worker, link, question.from_worker);
    answer.status = WHARF_ERR_LIMIT;
    if (channel != nullptr) {
      answer = {question.lookup, found.worker->id(), found.id, channel->id, WHARF_OK};
    }
  }
  link.Send(MakeRecord(0, answer));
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
               : "the listener has too many peers, or too much unread");
    return;
  }
  const std::shared_ptr<Worker> worker = registry_.FindWorker(lookup.worker);
  Channel* channel = worker ? FindOrCreate(worker, link, answer.worker) : nullptr;
  if (channel != nullptr && channel->peer_id != 0 && channel->peer_id != answer.half) {
    // It is bound to a half that the peer has closed since.
    Close(*channel, WHARF_ERR_PEER_EXITED);
    channel = FindOrCreate(worker, link, answer.worker);
  }
  try {
    if (channel == nullptr) {
      throw Failure(WHARF_ERR_LIMIT, "this worker has too many peers, or too much unread");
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

// Null if the worker can take no more.
Channel* Switchboard::FindOrCreate(const std::shared_ptr<Worker>& worker, Link& link,
                                   uint64_t peer_worker) {
  const std::tuple<uint64_t, const Link*, uint64_t> ends(worker->id(), &link, peer_worker);
  if (const auto entry = by_ends_.find(ends); entry != by_ends_.end()) {
    return entry->second;
  }
  if (worker->channels.size() + worker->orphaned_rings.size() >= kMaxChannelsPerWorker ||
      worker->congested()) {
    return nullptr;
  }
  // An id comes round again only after four billion others, so late records find nothing.
  ChannelId id = 0;
  while (id == 0 || channels_.contains(id)) {
    id = ++last_channel_id_;
  }
  const auto channel = std::make_shared<Channel>(id, worker, link, peer_worker);
  channels_.emplace(id, channel);
  by_ends_.emplace(ends, channel.get());
  worker->channels.insert(id);
  link.channels.insert(id);
  return channel.get();
}

void Switchboard::Bind(Channel& channel, ChannelId peer_id) {
  channel.peer_id = peer_id;
  const Link& link = *channel.link;
  const Address peer{.node = link.peer().address, .name = "", .worker_id = channel.peer_worker};
  const std::string fields = JoinFields(link.transport(), link.traffic_class(), peer.ToString());
  const wire::ChannelOpened opened{channel.has_rings, channel.client_sharing_memory != 0};
  channel.worker->Deliver(MakeRecord(channel.id, opened, BytesOf(fields)));
}

void Switchboard::Close(Channel& channel, wharf_status_t status, const std::string& cause) {
  const std::shared_ptr<Channel> closing = std::move(channels_.extract(channel.id).mapped());
  Link& link = *std::exchange(channel.link, nullptr);
  if (channel.peer_id != 0) {
    link.Send(MakeRecord(channel.peer_id, wire::Unbind{status}));
    if (channel.rings) {
      channel.worker->orphaned_rings.emplace(channel.id, *std::exchange(channel.rings, {}));
    }
  }
  channel.close_status = status;
  channel.close_cause = cause;
  channel.sinks.clear();
  by_ends_.erase({channel.worker->id(), &link, channel.peer_worker});
  channel.worker->channels.erase(channel.id);
  link.channels.erase(channel.id);
  last_found_ = nullptr;
}

}  // namespace wharf::daemon
