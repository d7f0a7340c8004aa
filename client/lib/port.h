// A worker's ends of its ring pairs: one to the daemon, and one to each peer on the node.
#ifndef WHARF_CLIENT_LIB_PORT_H_
#define WHARF_CLIENT_LIB_PORT_H_

#include <cstddef>

#include "proto/attach_records.h"
#include "proto/segments.h"
#include "transport/os/mapping.h"
#include "transport/shm/backlog.h"
#include "transport/shm/duplex.h"

namespace wharf::client {

class Channel;
struct Precedent;
struct Worker;

class Port : public Duplex {
 public:
  // Takes all that is in the ring, however many events that makes.
  void Drain();
  using Duplex::StopPolling;

 protected:
  Port(Worker& worker, RingProducer out, RingConsumer in, Doorbell doorbell);

  // Handles up to `limit` records, and returns how many.
  virtual size_t Take(size_t limit, bool draining) = 0;
  template <typename Handle>
  size_t TakeWith(size_t limit, bool draining, Handle handle);

  Worker& worker_;

 private:
  size_t TakeAlike(const Precedent& precedent, size_t limit);

  bool deferred_ = false;
};

class DaemonPort final : public Port {
 public:
  DaemonPort(Worker& worker, WorkerSegment& segment, Doorbell doorbell);

  bool lost() const { return lost_; }

  bool HasRoom(size_t length) { return backlog_.empty() && Reserve(length) != nullptr; }
  // Waits for room if it must. For records whose number is bounded.
  void Send(const OutgoingRecord& record);
  // Once the worker or the daemon has ended: waits until neither it nor its NIC holds a buffer.
  void AwaitBuffers();

  // While the daemon is lost, the worker looks for a new one now and then: in reattach.cc.
  TimePoint next_try() const { return next_try_; }
  void ReturnIfDue();

 private:
  bool Poll() override;
  size_t Take(size_t limit, bool draining) override;
  void OnHangUp() override;
  void OnNotice(Record record);

  Backlog backlog_;
  bool lost_ = false;
  TimePoint next_try_ = TimePoint::max();
};

class DirectPort final : public Port {
 public:
  DirectPort(Worker& worker, Channel& channel, Mapping segment, wire::TakeRings::Answer sides,
             Doorbell doorbell);

  // Runs `copy`, which touches a buffer that the peer has lent, unless the peer has taken it back.
  template <typename Copy>
  bool CopyUnlessGone(Copy copy) {
    // Sequentially consistent: see DirectSegment::Side.
    own_.copying.store(1);
    const bool lent = peer_.gone.load() == 0;
    if (lent) {
      copy();
    }
    own_.copying.store(0, std::memory_order_release);
    return lent;
  }
  // Takes back every buffer that was lent. Waits while a live peer is copying.
  void Leave();

 private:
  bool Poll() override;
  size_t Take(size_t limit, bool draining) override;
  void OnHangUp() override;

  Channel& channel_;
  Mapping segment_;
  DirectSegment::Side& own_;
  DirectSegment::Side& peer_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_PORT_H_
