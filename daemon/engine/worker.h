#ifndef WHARF_DAEMON_ENGINE_WORKER_H_
#define WHARF_DAEMON_ENGINE_WORKER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/engine/client.h"
#include "daemon/engine/reactor.h"
#include "proto/attach_records.h"
#include "proto/credit.h"
#include "proto/record.h"
#include "proto/segments.h"
#include "transport/os/mapping.h"
#include "transport/shm/backlog.h"
#include "transport/shm/duplex.h"

namespace wharf::daemon {

class Worker;

// What a worker needs to reach another on the same node.
struct DirectRings {
  std::shared_ptr<const Fd> memfd;
  Fd doorbell;
  wire::TakeRings::Answer sides;
  std::shared_ptr<const Charge> descriptors;
};

class WorkerHost {
 public:
  // Throws ProtocolViolation.
  virtual void OnRecord(Worker& worker, const Record& record) = 0;
  // A record has left the worker's backlog for its ring.
  virtual void OnDeliveredLate(RecordHeader record) = 0;
  // The worker is gone, or has broken the protocol.
  virtual void OnWorkerEnded(Worker& worker, wharf_status_t status) = 0;

 protected:
  ~WorkerHost() = default;
};

// The daemon's end of one worker's ring pair. Destroying it hangs up the doorbell, which tells the
// worker that none of its buffers is in use; each of its channels keeps it alive until then.
class Worker final : public Flushable, private Duplex {
 public:
  // Throws Failure.
  Worker(Reactor& reactor, WorkerHost& host, uint64_t id, std::shared_ptr<Client> client,
         Mapping segment, Doorbell doorbell);

  ~Worker() override;

  uint64_t id() const { return id_; }
  Client& client() const { return *client_; }
  WorkerSegment& segment() const { return segment_.As<WorkerSegment>(); }

  // Whether it has left so much unread that it gets no new channel, and is not listened to.
  bool congested() const;
  size_t unread_bytes() const { return backlog_.size_bytes(); }
  bool has_ended() const { return ended_; }

  // Returns false if the record has to wait in the backlog.
  bool Deliver(const OutgoingRecord& record) {
    reactor_.FlushLater(*this);
    if (!muted_ && backlog_.empty() && TryWrite(record)) [[likely]] {
      return true;
    }
    Defer(record);
    return false;
  }

  // Delivers nothing from now on.
  void Mute() { muted_ = true; }
  // Takes what the worker has published, so that its completed sends are delivered, and ends it.
  void Finish();
  // Ends it at once, and leaves the cause where it can read it.
  void Evict(wharf_status_t status, const std::string& cause);

  // Where the worker counts its endpoints of this class, which the policy has.
  uint32_t SlotOf(const std::string& traffic_class);
  void AddClassesInUse(std::set<std::string>& classes) const;

  CreditPool credit_pool;
  std::set<ChannelId> channels;
  // Of channels that closed before the worker took them. They may hold the peer's last messages.
  std::map<ChannelId, DirectRings> orphaned_rings;
  std::set<std::string> listeners;
  uint32_t resolves_pending = 0;
  Charge endpoint_lease;
  Fd memfd;  // Its segment's, kept for the next daemon to map.

 private:
  friend struct Handover;

  bool Poll() override;

  void Flush() override { Notify(); }

  size_t TakeRecords(size_t limit);
  void Defer(const OutgoingRecord& record);
  bool DrainBacklog();
  void End(wharf_status_t status);

  Reactor& reactor_;
  WorkerHost& host_;
  uint64_t id_;
  std::shared_ptr<Client> client_;
  Mapping segment_;
  Backlog backlog_;
  Buffers::Gauge gauge_{reactor_.buffers(), client_->identity.tenant};
  std::vector<std::string> class_slots_;
  bool muted_ = false;
  bool ended_ = false;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_WORKER_H_
