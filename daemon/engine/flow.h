#ifndef WHARF_DAEMON_ENGINE_FLOW_H_
#define WHARF_DAEMON_ENGINE_FLOW_H_

#include <list>
#include <memory>

#include "daemon/engine/fair_share.h"
#include "transport/shm/backlog.h"

namespace wharf::daemon {

class Outbox;
struct Source;

// What one channel has waiting for its turn on the link.
struct Flow : FairShare {
  Outbox* outbox = nullptr;
  Backlog records;                             // Bounded by credit and request limits.
  std::list<std::shared_ptr<Source>> sources;  // They go in order.
  bool records_go_next = true;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_FLOW_H_
