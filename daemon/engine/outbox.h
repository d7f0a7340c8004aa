#ifndef WHARF_DAEMON_ENGINE_OUTBOX_H_
#define WHARF_DAEMON_ENGINE_OUTBOX_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "daemon/engine/bulk_window.h"
#include "daemon/engine/client.h"
#include "daemon/engine/flow.h"
#include "daemon/engine/link.h"
#include "daemon/engine/policy.h"
#include "daemon/engine/rate_shares.h"
#include "daemon/engine/reactor.h"
#include "daemon/engine/token_bucket.h"

namespace wharf::daemon {

class PeerQueue;

// What all the links of a class share.
struct ClassState {
  TrafficClass settings{};
  TimePoint* active_at = nullptr;  // When its priority last carried data, in either direction.
  size_t* senders = nullptr;       // Counts each client once for each link that it has a flow on.

  // With a rate limit. Links that find the bucket empty line up, and get turns by rank.
  TokenBucket bucket{};
  RateShares shares{};
  TimePoint refilled_at{};
  std::deque<Outbox*> line{};
  const Outbox* turn = nullptr;
};

// The way of clients' data into one link: straight in while there is room, else in fair turns
// between tenants, their clients, and those clients' channels.
class Outbox {
 public:
  Outbox(Reactor& reactor, Link& link, ClassState& traffic_class, std::shared_ptr<PeerQueue> peer);
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  // Every channel has left.
  ~Outbox();

  // ---- For channels.

  void Join(Flow& flow, const Client& client, Meters& meters);
  // Drops what still waits.
  void Leave(Flow& flow, const Client& client) { Leave(flow, client.id, client.identity.tenant); }

  void Send(Flow& flow, const OutgoingRecord& record) {
    NoteActivity();
    if (flow.records.empty() && link_.stream_end() + record.header.length <= direct_until_)
        [[likely]] {
      Meter::Add(flow.meter->bytes_sent, record.header.length);
      link_.Send(record);
    } else {
      SendOrHold(flow, record);
    }
  }
  void Start(Flow& flow, std::shared_ptr<Source> source);
  // Takes over the completed sends of a worker that has exited. They go in their turns, and then
  // `last`. Its tenant bears `charge` until then.
  void Adopt(Flow& flow, const Client& client, const OutgoingRecord& last, Charge charge);
  // For a daemon that is about to stop: these send what waits, out of turn.
  void Release(Flow& flow) { SendHeld(flow, UINT64_MAX); }
  void ReleaseOrphans();
  void NoteActivity() { *class_.active_at = reactor_.now(); }

  // ---- For the link.

  void OnAcknowledged(uint64_t offset);
  void OnLanded();
  // The peer has a higher class at work, which queues on the way there would delay.
  void OnYield();
  // Whether the peer should be told so now.
  bool TakeYieldTurn();

  // ---- For the scheduler.

  const TrafficClass& settings() const { return class_.settings; }
  PeerQueue& peer() const { return *peer_; }
  bool has_work() const { return shares_.has_work(); }
  bool is_asked_to_yield() const { return reactor_.now() < yield_until_; }
  // A link that has gone silent neither sends nor takes up the window that it shares.
  uint64_t in_flight() const { return IsSilent() ? 0 : in_flight_; }
  bool CanServe();
  // Sends about this much of the flow whose turn it is. Returns how much that was.
  uint64_t Serve();
  // `open`: the window has room, and no link at this priority can use it.
  void SetRoom(uint64_t piece_bytes, bool open);
  void OnPolicyChanged() { direct_until_ = 0; }
  // In its class's line. It is the lowest if nothing waits any more.
  RateShares::Rank rank();
  // Leaves that line, and sends one piece if its window has room.
  void TakeTurn();
  // Tells the meters what its data waits for.
  void PublishWait();

  // How far it is ahead of the other classes of its priority, in bytes over weight.
  double lead = 0;

 private:
  friend struct Handover;

  struct Sender {
    Sender(RateShares& rate, const Client& client)
        : seat(rate, client.identity.tenant, client.id) {}

    FairShare share;
    RateShares::Seat seat;
  };
  struct Orphan {
    Flow flow;
    uint64_t client = 0;
    std::string tenant;
    Charge charge;
  };

  void Leave(Flow& flow, uint64_t client, const std::string& tenant_name);
  void DropOrphan(const Flow& flow);
  void SendOrHold(Flow& flow, const OutgoingRecord& record);
  std::shared_ptr<Meter> MakeMeter(const Client& client, Meters& meters) const;
  void Queue(Flow& flow, int64_t bytes) const;
  void Wake(Flow& flow);
  bool IsSilent() const;
  bool IsWithinRate();
  Sender* FirstByRank();
  uint64_t SendHeld(Flow& flow, uint64_t limit);
  uint64_t OfferChunk(Flow& flow);
  uint64_t RecordBatchBytes() const;
  void AskForAcknowledgementIfDue();
  Flight Launch(uint64_t bytes);
  void Land(const Flight& flight);

  Link& link_;
  Reactor& reactor_;
  ClassState& class_;
  uint64_t direct_until_ = 0;  // The stream offset up to which records need not ask.
  const std::shared_ptr<PeerQueue> peer_;

  FairShare shares_;
  std::map<std::string, FairShare> tenants_;
  std::map<uint64_t, Sender> clients_;
  std::map<const Flow*, std::unique_ptr<Orphan>> orphans_;
  std::map<uint64_t, std::shared_ptr<Meter>> meters_;  // By client.
  const std::shared_ptr<std::atomic<Wait>> wait_ = std::make_shared<std::atomic<Wait>>(kScheduler);

  uint64_t piece_bytes_ = BulkWindow::kMinBytes;
  bool open_ = false;
  bool in_line_ = false;

  std::deque<Flight> chunks_;
  std::deque<std::pair<uint64_t, Flight>> batches_;  // Of records, by their end in the stream.
  uint64_t batch_start_ = 0;
  uint64_t in_flight_ = 0;
  TimePoint heard_at_;

  TimePoint yield_until_;
  TimePoint next_yield_at_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_OUTBOX_H_
