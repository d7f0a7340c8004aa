#ifndef WHARF_TRANSPORT_SHM_DUPLEX_H_
#define WHARF_TRANSPORT_SHM_DUPLEX_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "transport/os/clock.h"
#include "transport/os/event_loop.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/ring.h"

namespace wharf {

class Duplex;

// One thread's duplexes. It polls the active ones. The rest are parked: armed, and costing nothing
// until their doorbell rings.
class DuplexSet {
 public:
  explicit DuplexSet(EventLoop& loop) : loop_(loop) {}

  // Polls each active duplex once, starting with a different one each time.
  bool Poll();

  // Whether Poll() may find a record. If one is there, Poll() will start with it.
  bool MayHaveInput();

  // Prepares to sleep. Returns the time by which to poll again, or nothing if there is work.
  std::optional<TimePoint> Arm();
  void Disarm();

  bool has_parked() const { return active_.size() < size_; }
  // Parks those that were silent since the last call. Cheap to call often.
  void ParkIdle(TimePoint now);

 private:
  friend class Duplex;

  EventLoop& loop_;
  std::vector<Duplex*> active_;
  size_t size_ = 0;
  size_t first_ = 0;
  TimePoint next_sweep_;
};

// A ring each way to another process, and a doorbell.
class Duplex : private Watcher {
 public:
  // Without a doorbell it is never parked. Throws Failure.
  Duplex(DuplexSet& set, RingProducer out, RingConsumer in, Doorbell doorbell);
  Duplex(const Duplex&) = delete;
  Duplex& operator=(const Duplex&) = delete;
  virtual ~Duplex();

  // As RingProducer::Reserve(). After a refusal, room brings a Poll().
  std::byte* Reserve(size_t length) {
    std::byte* record = out_.Reserve(length);
    if (record == nullptr) [[unlikely]] {
      Activate();
    }
    return record;
  }
  void Publish(RecordHeader header) { out_.Publish(header); }
  bool TryWrite(const OutgoingRecord& record) {
    std::byte* start = Reserve(record.header.length);
    if (start == nullptr) {
      return false;
    }
    record.WriteContents(start);
    Publish(record.header);
    return true;
  }
  // Call after publishing one record or several.
  void Notify() {
    if (out_.ConsumerNeedsWaking()) [[unlikely]] {
      doorbell_.Ring();
    }
  }

  int doorbell() const { return doorbell_.watched_fd(); }
  uint32_t published_offset() const { return out_.offset(); }
  const Doorbell& bell() const { return doorbell_; }

  // All that another process needs, beside the memory and the doorbell, to take this side over.
  struct Position {
    uint32_t out;
    uint32_t in;
    uint32_t unreturned;
  };
  Position position() const { return {out_.offset(), in_.offset(), in_.unreturned()}; }
  void Seek(Position position) {
    out_.Seek(position.out);
    in_.Seek(position.in, position.unreturned);
  }

 protected:
  bool has_input() const { return !in_.empty(); }
  // The other side is polling the line that a reply needs. This takes it while the input is
  // handled.
  void ExpectToReply() const { out_.ExpectToPublish(); }
  // Hands up to `limit` records to `take`, which returns false to leave one for later.
  // Returns how many were taken.
  template <typename Take>
  size_t Read(size_t limit, Take take) {
    size_t taken = 0;
    for (; taken < limit; ++taken) {
      const std::optional<Record> record = in_.Peek();
      if (!record || !take(*record)) {
        break;
      }
      in_.Pop(*record);
      if (in_.ReturnRoom()) [[unlikely]] {
        doorbell_.Ring();
      }
    }
    return taken;
  }
  // No ring holds more records than this.
  static constexpr size_t kWholeRing = sizeof(DirectSegment::Side) / kSlotBytes;

  // Answers all that has rung, up to a hang-up that has come.
  void DrainDoorbell() {
    while (doorbell_.Answer()) {
    }
  }
  // While set, unread records do not keep the thread awake.
  void IgnoreInput(bool ignore) { ignores_input_ = ignore; }
  // No callback follows. Safe inside one.
  void StopPolling();
  // After that: starts afresh, with a new other side. Throws Failure.
  void Restart(RingProducer out, RingConsumer in, Doorbell doorbell);

 private:
  friend class DuplexSet;

  // Returns whether there was work. Neither callback may destroy a duplex.
  virtual bool Poll() = 0;
  virtual void OnHangUp() {}

  void OnReady(uint32_t epoll_events) override;
  void Start();
  void Activate();

  bool Arm();
  void Disarm();

  RingProducer out_;
  RingConsumer in_;
  DuplexSet& set_;
  Doorbell doorbell_;
  bool active_ = false;
  bool stopped_ = false;
  bool ignores_input_ = false;
  uint32_t offset_at_sweep_ = 0;
  TimePoint look_again_at_;  // See RingConsumer::Armed::kButLookAgain.
};

inline bool DuplexSet::MayHaveInput() {
  for (size_t i = 0; i < active_.size(); ++i) {
    if (active_[i]->has_input()) {
      first_ = i;
      return true;
    }
  }
  return has_parked();
}

inline bool DuplexSet::Poll() {
  bool worked = false;
  const size_t first = first_;
  first_ = first + 1 < active_.size() ? first + 1 : 0;
  // A callback may change the list. That can cost another duplex one turn, and no more.
  for (size_t i = 0, at = first; i < active_.size(); ++i, ++at) {
    at = at < active_.size() ? at : 0;
    worked |= active_[at]->Poll();
  }
  return worked;
}

}  // namespace wharf

#endif  // WHARF_TRANSPORT_SHM_DUPLEX_H_
