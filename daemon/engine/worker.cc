#include "daemon/engine/worker.h"

#include <algorithm>
#include <utility>

#include "spdlog/spdlog.h"

namespace wharf::daemon {
namespace {

// Enough to fill a large frame, and little enough that no worker holds up the others.
constexpr size_t kRecordsPerTurn = 1024;

// Credit bounds what one channel can add to a backlog. This bounds what new channels can, and what
// a worker can add to its own by asking questions without reading the answers.
constexpr size_t kCongestedBytes = size_t{32} << 20;

}  // namespace

Worker::Worker(Reactor& reactor, WorkerHost& host, uint64_t id, std::shared_ptr<Client> client,
               Mapping segment, Doorbell doorbell)
    : Duplex(reactor.duplexes(), RingProducer(segment.As<WorkerSegment>().to_worker),
             RingConsumer(segment.As<WorkerSegment>().to_daemon), std::move(doorbell)),
      reactor_(reactor),
      host_(host),
      id_(id),
      client_(std::move(client)),
      segment_(std::move(segment)) {}

Worker::~Worker() { segment().released.store(1); }

bool Worker::congested() const { return backlog_.size_bytes() >= kCongestedBytes; }

bool Worker::Poll() {
  const bool drained = !backlog_.empty() && DrainBacklog();
  const bool paused = congested();
  IgnoreInput(paused);
  return (!paused && TakeRecords(kRecordsPerTurn) != 0) || drained;
}

size_t Worker::TakeRecords(size_t limit) {
  try {
    return Read(limit, [this](const Record& record) {
      host_.OnRecord(*this, record);
      return true;
    });
  } catch (const ProtocolViolation& violation) {
    spdlog::warn("dropping a worker of client {} (pid {}), whose ring is corrupt: {}", client_->id,
                 client_->identity.pid, violation.what());
    ++reactor_.counters().workers_evicted;
    Evict(WHARF_ERR_PROTOCOL,
          std::string("wharfd dropped this worker, whose ring is corrupt: ") + violation.what());
    return 1;
  }
}

void Worker::Defer(const OutgoingRecord& record) {
  if (!muted_) {
    backlog_.Add(record);
    gauge_.Set(backlog_.size_bytes());
  }
}

bool Worker::DrainBacklog() {
  const bool drained = backlog_.Drain([this](const OutgoingRecord& record) {
    if (!TryWrite(record)) {
      return false;
    }
    reactor_.FlushLater(*this);
    host_.OnDeliveredLate(record.header);
    return true;
  });
  gauge_.Set(backlog_.size_bytes());
  return drained;
}

void Worker::Finish() {
  if (!ended_) {
    TakeRecords(kWholeRing);
    End(WHARF_ERR_PEER_EXITED);
  }
}

void Worker::Evict(wharf_status_t status, const std::string& cause) {
  cause.copy(segment().eviction.data(), segment().eviction.size() - 1);
  segment().eviction_status = status;
  End(status);
}

uint32_t Worker::SlotOf(const std::string& traffic_class) {
  auto slot = std::ranges::find(class_slots_, traffic_class);
  if (slot == class_slots_.end()) {
    slot = std::ranges::find_if(class_slots_, [this](const std::string& name) {
      return !reactor_.policy().classes.contains(name);
    });
  }
  if (slot == class_slots_.end()) {
    slot = class_slots_.emplace(slot);
  }
  *slot = traffic_class;
  return static_cast<uint32_t>(slot - class_slots_.begin());
}

void Worker::AddClassesInUse(std::set<std::string>& classes) const {
  for (size_t slot = 0; slot < class_slots_.size(); ++slot) {
    if (segment().class_endpoints[slot].load(std::memory_order_relaxed) != 0) {
      classes.insert(class_slots_[slot]);
    }
  }
}

void Worker::End(wharf_status_t status) {
  if (!std::exchange(ended_, true)) {
    reactor_.FlushLater(*this);  // Also keeps this alive until the turn ends.
    StopPolling();
    Mute();
    backlog_.Clear();
    gauge_.Set(0);
    host_.OnWorkerEnded(*this, status);
  }
}

}  // namespace wharf::daemon
