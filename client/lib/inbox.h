#ifndef WHARF_CLIENT_LIB_INBOX_H_
#define WHARF_CLIENT_LIB_INBOX_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_set>
#include <variant>

#include "client/lib/channel.h"
#include "client/lib/event_queue.h"
#include "client/lib/matching.h"
#include "client/lib/slab.h"

namespace wharf::client {

// A message that the application is looking at.
struct Borrowed {
  struct Loan {
    PeerMemory::Range range;
    ChannelId channel;
    uint64_t send;
  };

  std::optional<Loan> loan;
  std::unique_ptr<std::byte[]> copy;
};

// Brings messages and receives together, and bounds the memory of those that must wait.
class Inbox {
 public:
  Inbox(Worker& worker, EventQueue& events, size_t budget_bytes)
      : worker_(worker), events_(events), budget_bytes_(budget_bytes) {}

  size_t posted_count() const { return posted_.size(); }
  size_t unexpected_count() const { return unexpected_.size(); }
  size_t unexpected_bytes() const { return bytes_; }
  // Each new peer brings credit of its own, so past this no connection is accepted.
  bool is_overrun() const {
    return bytes_ > budget_bytes_ && bytes_ - budget_bytes_ > kMaxOverrunBytes;
  }

  // ---- From peers.

  // Returns false, having done nothing, if no receive matches and `may_defer`.
  bool OnMessage(Channel& channel, const Envelope& envelope, Bytes data, uint32_t credit,
                 bool may_defer) {
    const bool delivered = DeliverIfExpected(envelope, data);
    if (!delivered && may_defer) [[unlikely]] {
      return false;
    }
    channel.message_window.Spend(credit);
    if (!delivered) [[unlikely]] {
      Keep(channel, envelope, credit, data);
    }
    channel.ReturnCreditIfDue();
    return true;
  }
  // Leaves the message's credit to the caller.
  bool DeliverIfExpected(const Envelope& envelope, Bytes data) {
    Receive* receive = posted_.Match(envelope);
    if (receive == nullptr) [[unlikely]] {
      return false;
    }
    posted_.Remove(*receive);
    Deliver(envelope, data, receive->destination);
    return true;
  }
  void OnAnnounce(Channel& channel, const Envelope& envelope, const wire::Announce& announce,
                  uint32_t credit);
  // The sender of an announced message has gone away.
  void OnLost(Message& message, wharf_status_t status);
  // Fails the receives that are posted for this endpoint alone.
  void FailReceives(wharf_endpoint_t endpoint, wharf_status_t status);
  // Drops the unmatched messages of an endpoint that is forced closed.
  void DiscardFrom(wharf_endpoint_t endpoint);
  // Completes a wharf_borrow().
  void Lend(const Envelope& envelope, Borrowed borrowed, void* context);

  // ---- From the application. `ended` is how the pattern's endpoint ended, if it has.

  [[gnu::always_inline]] wharf_status_t Post(const Pattern& pattern, Destination&& destination,
                                             wharf_status_t ended) {
    if (!unexpected_.empty() || ended != WHARF_OK) [[unlikely]] {
      return MatchOrPost(pattern, std::move(destination), ended);
    }
    posted_.Post(pattern, std::move(destination));
    return WHARF_PENDING;
  }
  wharf_status_t Cancel(void* context);
  wharf_status_t Probe(const Pattern& pattern, bool claim, wharf_event_t& found);
  wharf_status_t ReceiveClaimed(wharf_message_t id, Destination destination);
  wharf_status_t Release(wharf_message_t id);

 private:
  static constexpr size_t kMaxOverrunBytes = size_t{64} << 20;

  void Deliver(const Envelope& envelope, Bytes data, Destination& destination) {
    if (destination.borrows || !destination.buffer.is_simple()) [[unlikely]] {
      DeliverSlowly(envelope, data, destination);
    } else {
      Write(envelope, data, destination);
    }
  }
  void Write(const Envelope& envelope, Bytes data, Destination& destination) {
    const bool fits = data.size() <= destination.buffer.size();
    wharf_status_t status = fits ? WHARF_OK : WHARF_ERR_TRUNCATED;
    if (!destination.buffer.Write(0, fits ? data : data.first(destination.buffer.size()))) {
      status = WHARF_ERR_GPU;
    }
    events_.Add() = envelope.ToEvent(status, destination.context);
  }
  // By value, so that the fast path need not build the envelope in memory.
  [[gnu::noinline]] void DeliverSlowly(Envelope envelope, Bytes data, Destination& destination);
  // By value, so that the fast path need not build these in memory.
  wharf_status_t MatchOrPost(Pattern pattern, Destination destination, wharf_status_t ended);
  void LendCopy(const Envelope& envelope, Bytes data, void* context);
  void Fail(Receive& receive, wharf_status_t status);
  [[gnu::noinline]] Message& Keep(Channel& channel, Envelope envelope, uint32_t credit, Bytes data);
  void Consume(std::unique_ptr<Message> message, Destination destination);
  void Refund(const Message& message);

  Worker& worker_;
  EventQueue& events_;
  PostedReceives posted_;
  UnexpectedMessages unexpected_;
  Slab<std::variant<std::unique_ptr<Message>, Borrowed>> held_;  // Claimed or borrowed.

  const size_t budget_bytes_;
  size_t bytes_ = 0;
  std::unordered_set<ChannelId> starved_;  // Whose credit is withheld while over budget.
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_INBOX_H_
