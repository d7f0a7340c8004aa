#ifndef WHARF_DAEMON_ENGINE_NODE_H_
#define WHARF_DAEMON_ENGINE_NODE_H_

#include <memory>
#include <string>

#include "daemon/engine/dialer.h"
#include "daemon/engine/link.h"
#include "daemon/engine/memory.h"
#include "daemon/engine/reactor.h"
#include "daemon/engine/registry.h"
#include "daemon/engine/report.h"
#include "daemon/engine/router.h"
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

  Registry& registry() { return registry_; }
  Memory& memory() { return memory_; }
  Router& router() { return router_; }
  Switchboard& switchboard() { return switchboard_; }

  void RemoveClient(uint64_t id);
  void SetPolicy(std::shared_ptr<const Policy> policy);
  Report GetReport();
  void Tick();

  // Tells peers that this daemon is stopping, so that they need not wait for their timeout.
  void SayGoodbye();
  bool AllAcknowledged() const;

 private:
  void OnRecord(Worker& worker, const Record& record) override;
  void OnDeliveredLate(RecordHeader record) override;
  void OnWorkerEnded(Worker& worker, wharf_status_t status) override;

  void OnRecord(Link& link, const Record& record) override;
  void Redial(Link& link) override;
  void OnLinkFailed(Link& link, wharf_status_t status, const std::string& cause) override;

  void OnCommand(Worker& worker, const Record& record);
  void OnLinkRecord(Link& link, const Record& record);
  void OnChannelRecord(Channel& channel, const Record& record);

  Reactor& reactor_;
  Registry registry_;
  Memory memory_{reactor_, registry_};
  Router router_;
  Switchboard switchboard_{reactor_, registry_, router_};
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_NODE_H_
