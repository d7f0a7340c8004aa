#include "daemon/engine/router.h"

#include "daemon/engine/loopback_lane.h"

namespace wharf::daemon {
namespace {

constexpr size_t kMaxDials = 4096;
// Addresses are a cache, and clients can think of many for one node.
constexpr size_t kMaxAddresses = 65536;

DialResult Refusal(wharf_status_t status, std::string error) {
  return {.status = status, .error = std::move(error), .established = {}};
}

}  // namespace

Router::Router(Reactor& reactor, LinkHost& host, PeerIdentity self, Dialer* dialer)
    : reactor_(reactor), host_(host), self_(std::move(self)), dialer_(dialer) {}

void Router::Reach(const std::string& address, const std::string& traffic_class, Reached reached) {
  if (closed_) {
    reached(nullptr, Refusal(WHARF_ERR_DAEMON_LOST, "wharfd is stopping"));
    return;
  }
  const uint64_t node = NodeAt(address);
  if (node == self_.node_id) {
    reached(&Loopback(traffic_class), {});
  } else if (const auto link = links_.find({node, traffic_class}); link != links_.end()) {
    reached(link->second.get(), {});
  } else if (dialer_ == nullptr) {
    reached(nullptr, Refusal(WHARF_ERR_UNREACHABLE,
                             "cannot reach " + address +
                                 ": this node has no network port; set node.listen and "
                                 "node.credentials in wharfd's config"));
  } else if (dials_.size() >= kMaxDials && !dials_.contains({address, traffic_class})) {
    reached(nullptr, Refusal(WHARF_ERR_LIMIT, "wharfd is already dialling 4096 nodes"));
  } else {
    Dial({address, traffic_class, LinkedNodes(traffic_class)}, std::move(reached));
  }
}

bool Router::WouldDial(const std::string& address, const std::string& traffic_class) const {
  const uint64_t node = NodeAt(address);
  return node != self_.node_id && !links_.contains({node, traffic_class}) &&
         !dials_.contains({address, traffic_class});
}

uint64_t Router::NodeAt(const std::string& address) const {
  if (address.empty() || address == self_.address) {
    return self_.node_id;
  }
  const auto known = nodes_.find(address);
  return known == nodes_.end() ? 0 : known->second;
}

std::vector<uint64_t> Router::LinkedNodes(const std::string& traffic_class) const {
  std::vector<uint64_t> nodes;
  for (const auto& [key, link] : links_) {
    if (key.second == traffic_class) {
      nodes.push_back(key.first);
    }
  }
  return nodes;
}

void Router::Dial(const DialRequest& request, Reached reached) {
  std::vector<Reached>& waiting = dials_[{request.address, request.traffic_class}];
  waiting.push_back(std::move(reached));
  if (waiting.size() > 1) {
    return;
  }
  dialer_->Dial(request, [this, request, mailbox = reactor_.mailbox()](DialResult result) {
    mailbox->Post([this, request, result = std::move(result)]() mutable {
      OnDialled(request.address, request.traffic_class, std::move(result));
    });
  });
}

void Router::OnDialled(const std::string& address, const std::string& traffic_class,
                       DialResult result) {
  Link* link = nullptr;
  if (result.status == WHARF_OK && !closed_) {
    const uint64_t node = result.established.peer.node_id;
    if (node == self_.node_id) {
      link = &Loopback(traffic_class);
    } else if (result.established.lane) {
      link = Install(std::move(result.established));
    } else if (const auto linked = links_.find({node, traffic_class}); linked != links_.end()) {
      link = linked->second.get();
    }
    if (nodes_.size() >= kMaxAddresses) {
      nodes_.clear();
    }
    nodes_[address] = node;
  }
  if (link == nullptr && result.status == WHARF_OK) {
    result = Refusal(WHARF_ERR_UNREACHABLE, "the link to " + address + " ended as it was made");
  }
  const auto waiting = dials_.extract({address, traffic_class});
  for (const Reached& reached : waiting.mapped()) {
    reached(link, result);
  }
}

Link* Router::Install(EstablishedLane established) {
  if (closed_) {
    reactor_.Offload([late = std::move(established.lane)] {});
    return nullptr;
  }
  const PeerIdentity peer = established.peer;
  if (const uint64_t before = std::exchange(nodes_[peer.address], peer.node_id);
      before != 0 && before != peer.node_id) {
    for (const std::shared_ptr<Link>& old : links()) {
      if (old->peer().node_id == before && !old->loops_back()) {
        old->Fail(WHARF_ERR_PEER_DAEMON_LOST, "the daemon at " + peer.address + " has restarted");
      }
    }
  }
  std::shared_ptr<Link>& entry = links_[{peer.node_id, established.traffic_class}];
  if (!entry) {
    entry = std::make_shared<Link>(reactor_, host_, peer, established.traffic_class,
                                   peer.node_id == self_.node_id);
  }
  const std::shared_ptr<Link> link = entry;
  link->Attach(std::move(established));
  return link->failed() ? nullptr : link.get();
}

Link& Router::Loopback(const std::string& traffic_class) {
  if (const auto link = links_.find({self_.node_id, traffic_class}); link != links_.end()) {
    return *link->second;
  }
  return *Install(
      {.peer = self_, .traffic_class = traffic_class, .epoch = 1, .lane = MakeLoopbackLane()});
}

void Router::Remove(Link& link) { links_.erase({link.peer().node_id, link.traffic_class()}); }

std::vector<std::shared_ptr<Link>> Router::links() const {
  std::vector<std::shared_ptr<Link>> all;
  all.reserve(links_.size());
  for (const auto& [key, link] : links_) {
    all.push_back(link);
  }
  return all;
}

}  // namespace wharf::daemon
