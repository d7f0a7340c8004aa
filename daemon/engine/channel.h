#ifndef WHARF_DAEMON_ENGINE_CHANNEL_H_
#define WHARF_DAEMON_ENGINE_CHANNEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "daemon/engine/flow.h"
#include "daemon/engine/ledger.h"
#include "daemon/engine/worker.h"
#include "proto/attach_records.h"
#include "proto/credit.h"
#include "proto/daemon_records.h"
#include "transport/os/fd.h"
#include "wharf/status.h"

namespace wharf::daemon {

class Link;
struct Sink;

// This node's half of a channel. Both halves of a channel within the node are here, joined by a
// link that loops back, so one-sided requests take the same path wherever their target is.
struct Channel : std::enable_shared_from_this<Channel> {
  Channel(ChannelId id, std::shared_ptr<Worker> worker, Link* link, uint64_t peer_worker)
      : id(id), link(link), worker(std::move(worker)), peer_worker(peer_worker) {}

  // Transfers hold their channel, so the worker hears this after the last of them.
  ~Channel() {
    if (peer_id != 0) {
      worker->Deliver(MakeRecord(id, wire::ChannelClosed{close_status}, ErrorText(close_cause)));
    }
  }

  // Answers one of the worker's requests.
  void Answer(const OutgoingRecord& result) {
    if (worker->Deliver(result)) {
      --requests;
    }
  }

  ChannelId id;
  ChannelId peer_id = 0;  // Zero until bound.
  Link* link;             // Null once closed.
  std::shared_ptr<Worker> worker;
  Flow flow;
  uint64_t send_credit = kInitialCredit;
  uint64_t message_credit = kInitialCredit;  // The worker's own, followed only to show it.
  CreditWindow receive_window{worker->credit_pool};
  uint32_t requests = 0;  // Whose answers have not reached the worker's ring.

  uint32_t pulls = 0;  // Of the peer's, being served.

  uint64_t peer_worker;
  std::string peer_tenant;
  Charge charge;
  absl::flat_hash_map<wire::RequestId, std::shared_ptr<Sink>> sinks;
  std::optional<DirectRings> rings;  // Until the worker takes them.
  bool has_rings = false;
  uint64_t client_sharing_memory = 0;  // The peer's, if this worker may map its regions.
  wharf_status_t close_status = WHARF_OK;
  std::string close_cause;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_CHANNEL_H_
