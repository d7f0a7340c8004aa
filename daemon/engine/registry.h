#ifndef WHARF_DAEMON_ENGINE_REGISTRY_H_
#define WHARF_DAEMON_ENGINE_REGISTRY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/engine/client.h"
#include "daemon/engine/journal.h"
#include "daemon/engine/reactor.h"
#include "daemon/engine/report.h"
#include "daemon/engine/worker.h"

namespace wharf::daemon {

// Who is attached, and under which names. Methods that can be refused throw Failure.
class Registry {
 public:
  struct Listener {
    std::shared_ptr<Worker> worker;
    uint64_t id = 0;
  };

  // `on_exit` must call RemoveClient().
  Registry(Reactor& reactor, WorkerHost& host, Journal& journal,
           absl::AnyInvocable<void(uint64_t client)> on_exit);
  ~Registry();

  // A `connection` is shut down when its client or worker ends. `process` is a pidfd, if any.
  uint64_t AddClient(ClientIdentity identity, std::shared_ptr<Account> account, Fd process,
                     std::shared_ptr<const Fd> connection);
  void AddWorker(uint64_t client, uint64_t id, Mapping segment, Doorbell doorbell,
                 std::shared_ptr<const Fd> connection);
  // Finishes its workers. Returns it, or null if it was gone already.
  std::shared_ptr<Client> RemoveClient(uint64_t id);
  // Ends its workers at once, and has it removed.
  void Evict(Client& client);
  void RemoveWorker(Worker& worker);
  // Lets the worker have at least one more endpoint.
  void LeaseEndpoints(Worker& worker);

  Client& GetClient(uint64_t id) const;
  Worker& GetWorker(uint64_t id) const;
  // These return null if there is none.
  Client* FindClient(uint64_t id) const;
  std::shared_ptr<Worker> FindWorker(uint64_t id) const;

  void Listen(Worker& worker, const std::string& name, uint64_t listener);
  void Unlisten(Worker& worker, const std::string& name);
  // By tenant and name, or else by worker id.
  Listener Find(const std::string& tenant, const std::string& name, uint64_t worker) const;

  void PublishPolicy();
  std::vector<uint64_t> client_ids() const;
  std::vector<ClientReport> GetReports() const;
  std::set<std::string> ClassesInUse() const;

 private:
  friend struct Handover;

  struct Attachment;
  struct AttachedWorker {
    std::shared_ptr<Worker> worker;
    std::shared_ptr<const Fd> connection;
  };

  void PublishPolicyTo(const Worker& worker) const;
  void Note(const char* action, const Client& client);

  Reactor& reactor_;
  WorkerHost& host_;
  Journal& journal_;
  absl::AnyInvocable<void(uint64_t)> on_exit_;
  uint64_t last_client_id_ = 0;
  std::map<uint64_t, std::unique_ptr<Attachment>> clients_;
  absl::flat_hash_map<uint64_t, AttachedWorker> workers_;
  std::map<std::pair<std::string, std::string>, Listener> listeners_;  // By tenant and name.
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_REGISTRY_H_
