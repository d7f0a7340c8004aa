#include "daemon/engine/loopback_lane.h"
#include "daemon/handover/handover.h"

namespace wharf::daemon {

void Handover::Freeze(Node& node) {
  Reactor& reactor = node.reactor_;
  reactor.Quiesce();
  for (const std::shared_ptr<Link>& link : node.router_.links()) {
    link->Send(MakeRecord(0, wire::Restarting{}));
  }
  reactor.Flush();
  for (const std::shared_ptr<Link>& link : node.router_.links()) {
    link->RetireLane();
  }
  reactor.Quiesce();
  // What exited workers have left is saved as a part of its link's stream.
  for (const std::shared_ptr<Link>& link : node.router_.links()) {
    if (link->outbox != nullptr) {
      link->outbox->ReleaseOrphans();
    }
  }
}

void Handover::Thaw(Node& node) {
  Reactor& reactor = node.reactor_;
  for (const std::shared_ptr<Link>& link : node.router_.links()) {
    // The pause was this side's, and does not count against the peer.
    link->waiting_since_ = TimePoint::max();
    if (link->loops_back()) {
      link->Attach({.peer = link->peer(),
                    .traffic_class = link->traffic_class(),
                    .epoch = link->epoch_ + 1,
                    .secret = RandomId(),
                    .lane = MakeLoopbackLane()});
    } else {
      link->Send(MakeRecord(0, wire::Keepalive{}));
      link->wants_lane_ = true;
      link->redial_at_ = reactor.now();
    }
  }
  reactor.TickBy(reactor.now());
}

}  // namespace wharf::daemon
