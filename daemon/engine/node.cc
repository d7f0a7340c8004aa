// What happens to the node when clients, links and policy come and go. Records are in relay.cc.
#include "daemon/engine/node.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "spdlog/spdlog.h"

namespace wharf::daemon {
namespace {

std::optional<TrafficClass> ClassOf(const Policy& policy, const Link& link) {
  const auto entry = policy.classes.find(link.traffic_class());
  return entry == policy.classes.end() ? std::nullopt : std::optional(entry->second);
}

}  // namespace

Node::Node(Reactor& reactor, PeerIdentity self, Dialer* dialer)
    : reactor_(reactor),
      ledger_(std::make_shared<Ledger>(std::make_shared<const Policy>(reactor.policy()))),
      registry_(reactor, *this, journal_, [this](uint64_t client) { RemoveClient(client); }),
      router_(reactor, *this, std::move(self), dialer) {}

// NOLINTNEXTLINE(bugprone-exception-escape): it looks up only ids that are listed.
Node::~Node() {
  router_.Close();
  // Channels within the node outlive the daemon, so their workers must not hear of this.
  for (const uint64_t client : registry_.client_ids()) {
    for (const uint64_t worker : registry_.GetClient(client).workers) {
      registry_.GetWorker(worker).Mute();
    }
  }
  std::vector<std::shared_ptr<Link>> links = router_.links();
  for (const std::shared_ptr<Link>& link : links) {
    link->Fail(WHARF_ERR_DAEMON_LOST, "");
  }
  reactor_.Quiesce();
  links.clear();
  for (const uint64_t client : registry_.client_ids()) {
    RemoveClient(client);
  }
  memory_.Tick();
  reactor_.Quiesce();
}

void Node::RemoveClient(uint64_t id) {
  if (const std::shared_ptr<Client> client = registry_.RemoveClient(id)) {
    while (!client->regions.empty()) {
      memory_.RemoveRegion(*client, client->regions.begin()->first);
    }
  }
}

void Node::OnWorkerEnded(Worker& worker, wharf_status_t status) {
  while (!worker.channels.empty()) {
    switchboard_.Close(*switchboard_.Find(*worker.channels.begin()), status);
  }
  registry_.RemoveWorker(worker);
}

void Node::Redial(Link& link) {
  const auto waiting = std::static_pointer_cast<Link>(link.shared_from_this());
  // Weakly, since a failed link must let go of its transfers without waiting for the dial.
  router_.Dial({link.peer().address, link.traffic_class()},
               [this, weak = std::weak_ptr(waiting)](Link* reached, const DialResult& result) {
                 if (const std::shared_ptr<Link> asker = weak.lock()) {
                   asker->DialFinished(result);
                   if (reached == nullptr && !asker->has_lane() && !asker->peer_restarts()) {
                     switchboard_.FailLookUps(*asker, result.status, result.error);
                   }
                 }
               });
}

void Node::OnLaneChanged(Link& link, bool up) {
  if (link.loops_back() || link.is_probe()) {
    return;
  }
  const LinkReport report = link.GetReport();
  if (!up) {
    NoteLane(link, "down", report.lane ? "a new lane takes over" : report.last_error);
    return;
  }
  std::set<std::string>& classes = reached_[link.peer().node_id];
  if (classes.empty()) {
    journal_.Add({JournalEntry::Topic::kPeer, "up", link.peer().address, link.peer().name});
  }
  classes.insert(link.traffic_class());
  NoteLane(link, "up",
           absl::StrCat(link.transport(), ", DSCP ", report.lane ? report.lane->dscp : 0));
  TellClass(link);
}

void Node::NoteLane(const Link& link, const char* action, std::string detail) {
  journal_.Add({JournalEntry::Topic::kLane, action,
                absl::StrCat(link.peer().address, " ", link.traffic_class()), std::move(detail)});
}

void Node::TellClass(Link& link) const {
  if (const std::optional<TrafficClass> own = ClassOf(reactor_.policy(), link)) {
    link.Send(MakeRecord(0, wire::ClassDefinition{own->bytes_per_second, own->weight, own->dscp,
                                                  own->service_level, own->priority}));
  }
}

void Node::OnLaneChanged(Link& link) {
  for (const ChannelId id : link.channels) {
    if (const Channel* channel = switchboard_.Find(id); channel->peer_id != 0) {
      channel->worker->Deliver(MakeRecord(id, wire::LaneChanged{link.nic_reads()}));
    }
  }
}

std::string Node::OwnersOf(const Link& link) {
  constexpr size_t kMaxNamed = 4;
  std::set<uint64_t> seen;
  std::string text;
  for (const ChannelId id : link.channels) {
    const Client& client = switchboard_.Find(id)->worker->client();
    if (seen.insert(client.id).second && seen.size() <= kMaxNamed) {
      absl::StrAppend(&text, text.empty() ? " of " : ", ", "client ", client.id, " (",
                      client.identity.command, ", pid ", client.identity.pid, ")");
    }
  }
  return seen.size() > kMaxNamed ? absl::StrCat(text, " and ", seen.size() - kMaxNamed, " more")
                                 : text;
}

void Node::OnLinkFailed(Link& link, wharf_status_t status, const std::string& cause) {
  if (link.is_probe()) {
    prober_.OnLinkFailed(link, status, cause);
  } else if (status != WHARF_ERR_DAEMON_LOST) {
    const bool harmless = link.channels.empty() && status == WHARF_ERR_PEER_DAEMON_LOST;
    spdlog::log(harmless ? spdlog::level::info : spdlog::level::warn, "closing {} channels{}: {}",
                link.channels.size(), OwnersOf(link), cause);
    ++reactor_.counters().links_failed;
  }
  while (!link.channels.empty()) {
    switchboard_.Close(*switchboard_.Find(*link.channels.begin()), status, cause);
  }
  switchboard_.FailLookUps(link, status, cause);
  scheduler_.Remove(link);
  if (const auto peer = reached_.find(link.peer().node_id);
      peer != reached_.end() && peer->second.erase(link.traffic_class()) != 0) {
    NoteLane(link, "failed", cause);
    if (peer->second.empty()) {
      reached_.erase(peer);
      journal_.Add({JournalEntry::Topic::kPeer, "down", link.peer().address, cause});
    }
  }
  router_.Remove(link);
}

void Node::SetPolicy(std::shared_ptr<const Policy> policy) {
  std::vector<std::shared_ptr<Link>> redefined;
  for (const std::shared_ptr<Link>& link : router_.links()) {
    const std::optional<TrafficClass> before = ClassOf(reactor_.policy(), *link);
    const std::optional<TrafficClass> after = ClassOf(*policy, *link);
    if (!link->loops_back() && after && before != after) {
      redefined.push_back(link);
      if (!before || before->dscp != after->dscp || before->service_level != after->service_level) {
        link->Remark();
      }
    }
  }
  ledger_->SetPolicy(policy);
  reactor_.set_policy(std::move(policy));
  reactor_.TickBy(reactor_.now());
  for (const std::shared_ptr<Link>& link : redefined) {
    TellClass(*link);
  }
  scheduler_.OnPolicyChanged();
  switchboard_.EnforcePolicy();
  registry_.PublishPolicy();
}

Report Node::GetReport() {
  Report report{registry_.GetReports(), {}, reactor_.counters().ByName()};
  for (const std::shared_ptr<Link>& link : router_.links()) {
    if (!link->loops_back() && !link->is_probe()) {
      LinkReport& view = report.links.emplace_back(link->GetReport());
      view.own_class = ClassOf(reactor_.policy(), *link);
      view.peer_class = link->peer_class;
    }
  }
  report.tenants = ledger_->GetReports();
  report.classes_in_use = registry_.ClassesInUse();
  auto& counters = report.counters;
  counters["clients"] = report.clients.size();
  counters["links"] = report.links.size();
  counters["channels"] = switchboard_.channel_count();
  counters["buffered_bytes"] = reactor_.buffers().total();
  counters["handles"] = memory_.window_count();
  counters["workers"] = counters["regions"] = counters["region_bytes"] = 0;
  for (const ClientReport& client : report.clients) {
    counters["workers"] += client.workers;
    counters["regions"] += client.regions;
    counters["region_bytes"] += client.region_bytes;
  }
  return report;
}

void Node::Tick() {
  for (const std::shared_ptr<Link>& link : router_.links()) {
    link->Tick();
  }
  scheduler_.Tick();
  prober_.Tick();
  memory_.Tick();
  while (const std::string* tenant = reactor_.buffers().FindExcess()) {
    if (!EvictLargestBuffer(*tenant)) {
      break;
    }
  }
}

// Returns false if none of the tenant's workers holds anything.
bool Node::EvictLargestBuffer(const std::string& tenant) {
  Worker* largest = nullptr;
  size_t most = 0;
  for (const uint64_t id : registry_.client_ids()) {
    const Client& client = registry_.GetClient(id);
    if (client.identity.tenant != tenant) {
      continue;
    }
    for (const uint64_t worker_id : client.workers) {
      Worker& worker = registry_.GetWorker(worker_id);
      size_t bytes = worker.unread_bytes();
      for (const ChannelId channel : worker.channels) {
        bytes += switchboard_.Find(channel)->flow.records.size_bytes();
      }
      if (bytes > most) {
        most = bytes;
        largest = &worker;
      }
    }
  }
  if (largest == nullptr) {
    return false;
  }
  const std::string cause = absl::StrCat("wharfd has no room for the ", most,
                                         " bytes of unread or unsent messages of this worker");
  spdlog::warn("dropping a worker of client {} (pid {}), tenant {}: {}", largest->client().id,
               largest->client().identity.pid, tenant, cause);
  ++reactor_.counters().workers_evicted;
  largest->Evict(WHARF_ERR_EVICTED, cause);
  return true;
}

void Node::SayGoodbye() {
  router_.Close();
  for (const std::shared_ptr<Link>& link : router_.links()) {
    if (!link->loops_back()) {
      // The peer reads nothing after this, so completed sends go first.
      for (const ChannelId id : link->channels) {
        link->outbox->Release(switchboard_.Find(id)->flow);
      }
      if (link->outbox != nullptr) {
        link->outbox->ReleaseOrphans();
      }
      link->Send(MakeRecord(0, wire::Goodbye{}));
    }
  }
}

bool Node::AllAcknowledged() const {
  return std::ranges::all_of(router_.links(), [](const std::shared_ptr<Link>& link) {
    return link->loops_back() || !link->has_lane() || link->all_acknowledged();
  });
}

}  // namespace wharf::daemon
