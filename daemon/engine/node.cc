// What happens to the node when clients, links and policy come and go. Records are in relay.cc.
#include "daemon/engine/node.h"

#include <algorithm>
#include <utility>

#include "spdlog/spdlog.h"

namespace wharf::daemon {

Node::Node(Reactor& reactor, PeerIdentity self, Dialer* dialer)
    : reactor_(reactor),
      registry_(reactor, *this, [this](uint64_t client) { RemoveClient(client); }),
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
                   if (reached == nullptr && !asker->has_lane()) {
                     switchboard_.FailLookUps(*asker, result.status, result.error);
                   }
                 }
               });
}

void Node::OnLinkFailed(Link& link, wharf_status_t status, const std::string& cause) {
  if (status != WHARF_ERR_DAEMON_LOST) {
    const bool harmless = link.channels.empty() && status == WHARF_ERR_PEER_DAEMON_LOST;
    spdlog::log(harmless ? spdlog::level::info : spdlog::level::warn, "closing {} channels: {}",
                link.channels.size(), cause);
    ++reactor_.counters().links_failed;
  }
  while (!link.channels.empty()) {
    switchboard_.Close(*switchboard_.Find(*link.channels.begin()), status, cause);
  }
  switchboard_.FailLookUps(link, status, cause);
  router_.Remove(link);
}

void Node::SetPolicy(std::shared_ptr<const Policy> policy) {
  for (const std::shared_ptr<Link>& link : router_.links()) {
    const auto before = reactor_.policy().classes.find(link->traffic_class());
    const auto after = policy->classes.find(link->traffic_class());
    if (!link->loops_back() && after != policy->classes.end() &&
        (before == reactor_.policy().classes.end() || before->second != after->second)) {
      link->Remark();
    }
  }
  reactor_.set_policy(std::move(policy));
  reactor_.TickBy(reactor_.now());
  registry_.PublishPolicy();
}

Report Node::GetReport() {
  Report report{registry_.GetReports(), {}, reactor_.counters().ByName()};
  for (const std::shared_ptr<Link>& link : router_.links()) {
    if (!link->loops_back()) {
      report.links.push_back(link->GetReport());
    }
  }
  auto& counters = report.counters;
  counters["clients"] = report.clients.size();
  counters["links"] = report.links.size();
  counters["channels"] = switchboard_.channel_count();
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
  memory_.Tick();
}

void Node::SayGoodbye() {
  router_.Close();
  for (const std::shared_ptr<Link>& link : router_.links()) {
    if (!link->loops_back()) {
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
