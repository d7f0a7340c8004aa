#ifndef WHARF_DAEMON_ENGINE_FLOW_H_
#define WHARF_DAEMON_ENGINE_FLOW_H_

#include <cstdint>
#include <list>
#include <memory>

#include "daemon/engine/buffers.h"
#include "daemon/engine/fair_share.h"
#include "daemon/engine/meters.h"
#include "transport/shm/backlog.h"

namespace wharf::daemon {

class Outbox;
struct Source;

// What one channel has waiting for its turn on the link.
struct Flow : FairShare {
  void NoteCredit(bool lacking) {
    if (lacking != lacks_credit) [[unlikely]] {
      lacks_credit = lacking;
      Meter::Add(meter->channels_without_credit, lacking ? 1 : -1);
    }
  }

  Outbox* outbox = nullptr;
  Meter* meter = nullptr;  // Its client's, while it has an outbox.
  bool lacks_credit = false;
  int64_t queued_bytes = 0;
  Backlog records;                             // Bounded by credit and request limits.
  std::list<std::shared_ptr<Source>> sources;  // They go in order.
  Buffers::Gauge buffer;                       // Of `records`.
  bool records_go_next = true;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_FLOW_H_
