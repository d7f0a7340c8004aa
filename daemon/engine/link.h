#ifndef WHARF_DAEMON_ENGINE_LINK_H_
#define WHARF_DAEMON_ENGINE_LINK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "daemon/engine/bulk.h"
#include "daemon/engine/dialer.h"
#include "daemon/engine/probe.h"
#include "daemon/engine/reactor.h"
#include "daemon/engine/report.h"
#include "proto/link_records.h"
#include "proto/record.h"
#include "transport/lane.h"
#include "transport/os/byte_queue.h"
#include "transport/os/random.h"

namespace wharf::daemon {

class Link;
class Outbox;

class LinkHost {
 public:
  // Each record that the peer sent, once and in order. Throws ProtocolViolation.
  virtual void OnRecord(Link& link, const Record& record) = 0;
  // The link wants a new lane. Answer with Attach(), or not, and then with DialFinished().
  virtual void Redial(Link& link) = 0;
  // A lane has completed a round trip, or the one that had is gone.
  virtual void OnLaneChanged(Link& /*link*/, bool /*up*/) {}
  // Link::nic_reads() has changed.
  virtual void OnLaneChanged(Link& /*link*/) {}
  // Nothing more will be sent or received.
  virtual void OnLinkFailed(Link& link, wharf_status_t status, const std::string& cause) = 0;

 protected:
  ~LinkHost() = default;
};

// The reliable stream of records to one peer in one class. It keeps what it sent until that is
// acknowledged, so its lane can be lost or replaced at any moment and nobody above notices.
class Link final : public Flushable, private LaneReceiver {
 public:
  Link(Reactor& reactor, LinkHost& host, PeerIdentity peer, std::string traffic_class,
       bool loops_back);

  const PeerIdentity& peer() const { return peer_; }
  const std::string& traffic_class() const { return traffic_class_; }
  const std::string& transport() const { return description_.transport; }
  bool loops_back() const { return loops_back_; }
  bool nic_reads() const { return traits_.pulls && !loops_back_; }
  bool is_probe() const { return traffic_class_.find(kProbeSeparator) != std::string::npos; }
  bool has_lane() const { return lane_ != nullptr; }
  bool is_greeted() const { return greeted_; }
  const LaneTraits& traits() const { return traits_; }
  bool failed() const { return failed_; }
  bool all_acknowledged() const { return unacknowledged_.empty(); }
  uint64_t lane_id() const { return secret_; }
  // For a while after the peer has said so, it is no surprise that nothing answers a dial.
  bool peer_restarts() const { return reactor_.now() < restart_ends_by_; }
  void OnPeerRestarting() {
    restart_ends_by_ = After(reactor_.now(), reactor_.policy().peer_timeout);
  }
  // For an acknowledgement.
  bool HasWaited(Duration time) const { return After(waiting_since_, time) <= reactor_.now(); }
  uint64_t acknowledged() const { return acknowledged_; }
  uint64_t stream_end() const { return acknowledged_ + unacknowledged_.size(); }
  Bulk& bulk() { return bulk_; }
  LinkReport GetReport() const;
  // For errors: the peer, the class, and the device and both addresses of the last lane.
  std::string Name() const;

  // Senders are bounded by credit and request limits, so there is always room.
  void Send(const OutgoingRecord& record) {
    record.WriteTo(unacknowledged_.Extend(record.header.length));
    FlushSoon();
  }
  void FlushSoon() { reactor_.FlushLater(*this); }
  void AcknowledgeSoon() {
    must_acknowledge_ = true;
    FlushSoon();
  }

  // Moves to this lane, unless the link has had a newer one.
  void Attach(EstablishedLane established);
  void DialFinished(const DialResult& result);
  // Its class has changed: gets a new lane, while the old one carries on.
  void Remark();

  void Tick();
  void Fail(wharf_status_t status, const std::string& cause);

  std::set<ChannelId> channels;
  Outbox* outbox = nullptr;                // From its first channel until it fails.
  std::optional<TrafficClass> peer_class;  // As the peer defines it.

 private:
  friend struct Handover;

  void Flush() override;
  void OnFrame(Bytes frame) override;
  std::byte* OnChunkArriving(uint64_t ordinal, size_t length) override;
  void OnChunkFinished(uint64_t ordinal) override;
  void OnLaneWritable() override { FlushSoon(); }
  void OnLaneOutdated(const char* reason) override;
  void OnLaneError(absl::Status error) override;

  template <typename Step>
  void FailOnViolation(Step step);
  bool SendFrame(wire::FrameKind kind, Bytes payload);
  void SendStream();
  void OnGreeting(const wire::FrameHeader& header, const wire::Greeting& greeting);
  void OnAcknowledged(uint64_t offset);
  void AnnounceLane();
  void OnStream(uint64_t sequence, Bytes payload);
  size_t DispatchRecords(Bytes bytes);
  void Renew();
  void RetireLane();
  void LoseLane(const std::string& cause);
  void TimeOut();

  Reactor& reactor_;
  LinkHost& host_;
  const PeerIdentity peer_;
  const std::string traffic_class_;
  const bool loops_back_;
  uint64_t id_ = RandomId();
  uint64_t peer_link_id_ = 0;
  bool failed_ = false;

  // Stream offsets: acknowledged_ <= sent_ <= stream_end().
  ByteQueue unacknowledged_;
  uint64_t acknowledged_ = 0;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  uint64_t received_as_told_ = 0;
  bool must_acknowledge_ = false;
  ByteQueue partial_record_;
  Bulk bulk_;

  std::unique_ptr<Lane> lane_;
  LaneDescription description_;  // These five outlive the lane.
  LaneTraits traits_;
  uint32_t epoch_ = 0;
  uint64_t secret_ = 0;
  uint8_t peer_dscp_ = 0;
  bool greeting_sent_ = false;
  bool greeted_ = false;
  bool round_trip_done_ = false;
  bool announced_up_ = false;
  // Lanes being destroyed. Their reads may still land, so chunks stay pinned and are not repeated.
  int lanes_retiring_ = 0;

  TimePoint last_acknowledgement_;
  TimePoint restart_ends_by_;
  TimePoint waiting_since_ = TimePoint::max();
  TimePoint redial_at_ = TimePoint::max();
  Duration backoff_{};
  bool dialling_ = false;
  bool wants_lane_ = false;
  bool remarked_ = false;  // Since the last dial began.
  bool peer_refuses_ = false;
  std::string last_error_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_LINK_H_
