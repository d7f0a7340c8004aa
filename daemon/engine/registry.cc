#include "daemon/engine/registry.h"

#include <sys/socket.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "daemon/engine/attachment.h"
#include "proto/address.h"
#include "proto/status.h"
#include "spdlog/spdlog.h"

namespace wharf::daemon {
namespace {

// Endpoints open without the daemon, so each worker leases a part of its tenant's quota.
constexpr uint64_t kFirstLease = 4096;

void ExtendLease(Worker& worker, uint64_t more) {
  worker.endpoint_lease.Grow(more);
  worker.segment().endpoint_lease.store(worker.endpoint_lease.amount());
}

// Takes back what it does not use.
void TrimLease(Worker& worker) {
  const uint64_t lease = worker.endpoint_lease.amount();
  worker.endpoint_lease.Shrink(lease - std::min(lease, worker.segment().endpoints.load()));
  worker.segment().endpoint_lease.store(worker.endpoint_lease.amount());
}

}  // namespace

Registry::Registry(Reactor& reactor, WorkerHost& host, Journal& journal,
                   absl::AnyInvocable<void(uint64_t)> on_exit)
    : reactor_(reactor), host_(host), journal_(journal), on_exit_(std::move(on_exit)) {}

Registry::~Registry() = default;

uint64_t Registry::AddClient(ClientIdentity identity, std::shared_ptr<Account> account, Fd process,
                             std::shared_ptr<const Fd> connection) {
  auto attachment = std::make_unique<Attachment>(*this, std::move(process), std::move(connection));
  if (attachment->process &&
      !reactor_.loop().Watch(attachment->process.get(), EPOLLIN, *attachment)) {
    throw Failure::FromErrno("watching the client's process");
  }
  const uint64_t id = ++last_client_id_;
  Client& client = *attachment->client;
  client.id = id;
  client.identity = std::move(identity);
  client.handles = Charge(account, Resource::kHandles, 0);
  client.account = std::move(account);
  Note("attached", client);
  clients_.emplace(id, std::move(attachment));
  return id;
}

void Registry::AddWorker(uint64_t client, uint64_t id, Mapping segment, Doorbell doorbell,
                         std::shared_ptr<const Fd> connection) {
  std::set<uint64_t>& siblings = GetClient(client).workers;
  if (siblings.size() >= kMaxWorkersPerClient) {
    throw Failure(WHARF_ERR_LIMIT,
                  absl::StrCat("a client can have ", kMaxWorkersPerClient, " workers"));
  }
  if (id == 0 || workers_.contains(id)) {
    throw Failure(WHARF_ERR_BUSY, "this worker is attached already");
  }
  auto worker = std::make_shared<Worker>(reactor_, host_, id, clients_.at(client)->client,
                                         std::move(segment), std::move(doorbell));
  PublishPolicyTo(*worker);
  const std::shared_ptr<Account>& account = worker->client().account;
  worker->endpoint_lease = Charge(account, Resource::kEndpoints, 0);
  ExtendLease(*worker, std::min(kFirstLease, account->Available(Resource::kEndpoints) / 2));
  siblings.insert(id);
  workers_.emplace(id, AttachedWorker{std::move(worker), std::move(connection)});
}

std::shared_ptr<Client> Registry::RemoveClient(uint64_t id) {
  const auto entry = clients_.find(id);
  if (entry == clients_.end()) {
    return nullptr;
  }
  std::shared_ptr<Client> client = entry->second->client;
  while (!client->workers.empty()) {
    FindWorker(*client->workers.begin())->Finish();
  }
  clients_.erase(id);
  Note("detached", *client);
  return client;
}

void Registry::Evict(Client& client) {
  spdlog::info("evicting client {} (pid {})", client.id, client.identity.pid);
  Note("evicted", client);
  while (!client.workers.empty()) {
    FindWorker(*client.workers.begin())
        ->Evict(WHARF_ERR_EVICTED, "an operator has evicted this client");
  }
  on_exit_(client.id);
}

void Registry::Note(const char* action, const Client& client) {
  std::string detail = absl::StrCat("pid ", client.identity.pid, " (", client.identity.command,
                                    "), tenant ", client.identity.tenant);
  spdlog::debug("client {} {}: {}", client.id, action, detail);
  journal_.Add({JournalEntry::Topic::kClient, action, absl::StrCat(client.id), std::move(detail)});
}

void Registry::LeaseEndpoints(Worker& worker) {
  const Account& account = *worker.client().account;
  if (account.Available(Resource::kEndpoints) == 0) {
    for (const auto& [id, attached] : workers_) {
      if (attached.worker->client().account.get() == &account) {
        TrimLease(*attached.worker);
      }
    }
  }
  const uint64_t wanted = std::max(kFirstLease, worker.endpoint_lease.amount());
  ExtendLease(worker, std::clamp<uint64_t>(account.Available(Resource::kEndpoints) / 2, 1, wanted));
}

void Registry::RemoveWorker(Worker& worker) {
  while (!worker.listeners.empty()) {
    Unlisten(worker, std::string(*worker.listeners.begin()));
  }
  worker.client().workers.erase(worker.id());
  worker.endpoint_lease = {};
  shutdown(workers_.extract(worker.id()).mapped().connection->get(), SHUT_RDWR);
}

Client* Registry::FindClient(uint64_t id) const {
  const auto entry = clients_.find(id);
  return entry == clients_.end() ? nullptr : entry->second->client.get();
}

std::shared_ptr<Worker> Registry::FindWorker(uint64_t id) const {
  const auto entry = workers_.find(id);
  return entry == workers_.end() ? nullptr : entry->second.worker;
}

Client& Registry::GetClient(uint64_t id) const {
  Client* client = FindClient(id);
  if (client == nullptr) {
    throw Failure(WHARF_ERR_DAEMON_LOST, "wharfd has dropped this client");
  }
  return *client;
}

Worker& Registry::GetWorker(uint64_t id) const {
  const std::shared_ptr<Worker> worker = FindWorker(id);
  if (!worker) {
    throw Failure(WHARF_ERR_DAEMON_LOST, "wharfd has no such worker");
  }
  return *worker;
}

void Registry::Listen(Worker& worker, const std::string& name, uint64_t listener) {
  if (!IsValidName(name) || listener == 0) {
    throw Failure(WHARF_ERR_BAD_ADDRESS, "a name is 1 to 128 letters, digits and \"._-:\"");
  }
  if (worker.listeners.size() >= kMaxListenersPerWorker) {
    throw Failure(WHARF_ERR_LIMIT,
                  absl::StrCat("a worker can have ", kMaxListenersPerWorker, " listeners"));
  }
  const std::pair key(worker.client().identity.tenant, name);
  if (const auto taken = listeners_.find(key); taken != listeners_.end()) {
    const Client& holder = taken->second.worker->client();
    // Whoever restarts a server can know of its death before the engine does.
    if (&holder == &worker.client() || !clients_.at(holder.id)->HasExited()) {
      throw Failure(WHARF_ERR_NAME_IN_USE, absl::StrCat("process ", holder.identity.pid,
                                                        " already listens on \"", name, "\""));
    }
    on_exit_(holder.id);
  }
  worker.client().handles.Grow(1);
  listeners_.emplace(key, Listener{FindWorker(worker.id()), listener});
  worker.listeners.insert(name);
}

void Registry::Unlisten(Worker& worker, const std::string& name) {
  if (worker.listeners.erase(name) != 0) {
    listeners_.erase({worker.client().identity.tenant, name});
    worker.client().handles.Shrink(1);
  }
}

Registry::Listener Registry::Find(const std::string& tenant, const std::string& name,
                                  uint64_t worker) const {
  if (!name.empty()) {
    const auto entry = listeners_.find({tenant, name});
    return entry == listeners_.end() ? Listener() : entry->second;
  }
  return {FindWorker(worker)};
}

void Registry::PublishPolicy() {
  // Leases may exceed a quota that has been lowered.
  std::set<const Account*> full;
  for (const auto& [id, attachment] : clients_) {
    if (attachment->client->account->Available(Resource::kEndpoints) == 0) {
      full.insert(attachment->client->account.get());
    }
  }
  for (const auto& [id, attached] : workers_) {
    if (full.contains(attached.worker->client().account.get())) {
      TrimLease(*attached.worker);
    }
    PublishPolicyTo(*attached.worker);
  }
}

void Registry::PublishPolicyTo(const Worker& worker) const {
  worker.segment().spin_ns.store(reactor_.policy().client_spin.count(), std::memory_order_relaxed);
  worker.segment().memory_cache_is_off = reactor_.policy().memory_type_cache ? 0 : 1;
  worker.segment().registration_idle_ms =
      static_cast<uint32_t>(reactor_.policy().registration_idle.count());
  worker.segment().default_class.Store(
      reactor_.policy().Tenant(worker.client().identity.tenant).default_class);
}

std::set<std::string> Registry::ClassesInUse() const {
  std::set<std::string> classes;
  for (const auto& [id, attached] : workers_) {
    attached.worker->AddClassesInUse(classes);
  }
  return classes;
}

std::vector<uint64_t> Registry::client_ids() const {
  std::vector<uint64_t> ids;
  ids.reserve(clients_.size());
  for (const auto& [id, attachment] : clients_) {
    ids.push_back(id);
  }
  return ids;
}

std::vector<ClientReport> Registry::GetReports() const {
  std::vector<ClientReport> reports;
  for (const auto& [id, attachment] : clients_) {
    const Client& client = *attachment->client;
    ClientReport& report = reports.emplace_back();
    report.id = id;
    report.pid = client.identity.pid;
    report.uid = client.identity.uid;
    report.command = client.identity.command;
    report.tenant = client.identity.tenant;
    report.workers = client.workers.size();
    report.regions = client.regions.size();
    for (const auto& [region_id, region] : client.regions) {
      report.region_bytes += region->backing.bytes().size();
    }
    for (const uint64_t worker_id : client.workers) {
      const Worker& worker = GetWorker(worker_id);
      report.channels += worker.channels.size();
      report.endpoints += worker.segment().endpoints.load(std::memory_order_relaxed);
      report.listeners.insert(report.listeners.end(), worker.listeners.begin(),
                              worker.listeners.end());
    }
  }
  return reports;
}

}  // namespace wharf::daemon
