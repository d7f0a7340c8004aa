#ifndef WHARF_DAEMON_ENGINE_NODE_H_
#define WHARF_DAEMON_ENGINE_NODE_H_

#include <map>
#include <memory>
#include <set>
#include <string>

#include "daemon/engine/dialer.h"
#include "daemon/engine/journal.h"
#include "daemon/engine/ledger.h"
#include "daemon/engine/link.h"
#include "daemon/engine/memory.h"
#include "daemon/engine/orders.h"
#include "daemon/engine/prober.h"
#include "daemon/engine/reactor.h"
#include "daemon/engine/registry.h"
#include "daemon/engine/report.h"
#include "daemon/engine/router.h"
#include "daemon/engine/scheduler.h"
#include "daemon/engine/switchboard.h"
#include "daemon/engine/worker.h"

namespace wharf::daemon {

// All that the engine knows, and where each record goes. It belongs to one thread, and never
// blocks.
class Node final : private WorkerHost, private LinkHost {
 public:
  Node(Reactor& reactor, PeerIdentity self, Dialer* dialer);
  // Destroys every lane, and only then lets go of the clients.
  ~Node();

  const Policy& policy() const { return reactor_.policy(); }
  Registry& registry() { return registry_; }
  Memory& memory() { return memory_; }
  Router& router() { return router_; }
  Switchboard& switchboard() { return switchboard_; }
  Orders& orders() { return orders_; }
  Buffers& buffers() { return reactor_.buffers(); }
  Prober& prober() { return prober_; }
  // Other threads may use these three.
  Meters& meters() { return scheduler_.meters(); }
  Ledger& ledger() { return *ledger_; }
  Journal& journal() { return journal_; }

  void RemoveClient(uint64_t id);
  void SetPolicy(std::shared_ptr<const Policy> policy);
  Report GetReport();
  void Tick();

  // Tells peers that this daemon is stopping, so that they need not wait for their timeout.
  void SayGoodbye();
  bool AllAcknowledged() const;

 private:
  friend struct Handover;

  void OnRecord(Worker& worker, const Record& record) override;
  void OnDeliveredLate(RecordHeader record) override;
  void OnWorkerEnded(Worker& worker, wharf_status_t status) override;

  void OnRecord(Link& link, const Record& record) override;
  void Redial(Link& link) override;
  void OnLaneChanged(Link& link, bool up) override;
  void OnLaneChanged(Link& link) override;
  void OnLinkFailed(Link& link, wharf_status_t status, const std::string& cause) override;

  std::string OwnersOf(const Link& link);
  bool EvictLargestBuffer(const std::string& tenant);
  void TellClass(Link& link) const;
  void NoteLane(const Link& link, const char* action, std::string detail);

  void OnCommand(Worker& worker, const Record& record);
  void OnLinkRecord(Link& link, const Record& record);
  void OnChannelRecord(Channel& channel, const Record& record);

  Reactor& reactor_;
  const std::shared_ptr<Ledger> ledger_;
  Journal journal_;
  Registry registry_;
  Memory memory_{reactor_, registry_};
  Router router_;
  Scheduler scheduler_{reactor_};
  Switchboard switchboard_{reactor_, registry_, router_, scheduler_};
  Orders orders_;
  Prober prober_{reactor_, router_};
  // By node: the classes whose links have had a lane up, and have not failed.
  std::map<uint64_t, std::set<std::string>> reached_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_NODE_H_
