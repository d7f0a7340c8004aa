// Tag matching: the receives that await a message, and the messages that await a receive. Both
// queues answer with their oldest match, in constant time if the receive's tag is exact.
#ifndef WHARF_CLIENT_LIB_MATCHING_H_
#define WHARF_CLIENT_LIB_MATCHING_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "client/lib/buffer.h"
#include "client/lib/intrusive_list.h"
#include "client/lib/lazy_index.h"
#include "wharf/wharf.h"

namespace wharf::client {

class ReceiveOperation;

struct Envelope {
  wharf_endpoint_t endpoint = 0;
  uint64_t tag = 0;
  uint64_t length = 0;
  uint64_t immediate = 0;
  bool has_immediate = false;

  wharf_event_t ToEvent(wharf_status_t status, void* context) const {
    return {.type = WHARF_EVENT_RECEIVE,
            .flags = has_immediate ? uint16_t{WHARF_EVENT_HAS_IMMEDIATE} : uint16_t{0},
            .status = status,
            .context = context,
            .endpoint = endpoint,
            .tag = tag,
            .length = length,
            .immediate = immediate,
            .data = nullptr,
            .message = 0};
  }
};

struct Pattern {
  wharf_endpoint_t from = WHARF_ANY_ENDPOINT;
  uint64_t tag = 0;
  uint64_t mask = 0;

  bool Matches(const Envelope& envelope) const {
    return ((envelope.tag ^ tag) & mask) == 0 &&
           (from == WHARF_ANY_ENDPOINT || from == envelope.endpoint);
  }
};

// Where a matched message goes.
struct Destination {
  Buffer buffer;
  void* context = nullptr;
  bool borrows = false;
};

struct Receive;
struct ReceivesByPattern {
  static IndexKey KeyOf(const Receive& receive);
};
struct ReceivesByEndpoint {
  static IndexKey KeyOf(const Receive& receive);
};
struct ReceivesByContext {
  static IndexKey KeyOf(const Receive& receive);
};

struct Receive : Hook<InOrder>,
                 Hook<ReceivesByPattern>,
                 Hook<ReceivesByEndpoint>,
                 Hook<ReceivesByContext> {
  Pattern pattern;
  Destination destination;
  uint64_t sequence = 0;
  Receive* next_free = nullptr;
};

// How many of the oldest elements are tried before an index is asked.
inline constexpr int kScanDepth = 8;

class PostedReceives {
 public:
  size_t size() const { return size_; }

  [[gnu::always_inline]] void Post(const Pattern& pattern, Destination&& destination) {
    if (free_ == nullptr) [[unlikely]] {
      Grow();
    }
    Receive& receive = *std::exchange(free_, free_->next_free);
    ++size_;
    receive.pattern = pattern;
    receive.destination = std::move(destination);
    receive.sequence = ++last_sequence_;
    queue_.PushBack(receive);
  }

  Receive* Match(const Envelope& envelope) {
    Receive* oldest = queue_.front();
    if (oldest == nullptr || oldest->pattern.Matches(envelope)) [[likely]] {
      return oldest;
    }
    return Search(envelope.endpoint, envelope.tag);
  }
  Receive* OldestFrom(wharf_endpoint_t endpoint) { return by_endpoint_.Oldest({endpoint}); }
  Receive* OldestWith(void* context);

  // Its fields stay readable until the next Post().
  void Remove(Receive& receive) {
    by_pattern_.Remove(receive);
    by_endpoint_.Remove(receive);
    by_context_.Remove(receive);
    receive.Hook<InOrder>::Unlink();
    receive.next_free = std::exchange(free_, &receive);
    --size_;
  }

 private:
  [[gnu::noinline]] void Grow();
  [[gnu::noinline]] Receive* Search(wharf_endpoint_t endpoint, uint64_t tag);
  Receive* MatchByIndex(const Envelope& envelope);

  List<Receive, InOrder> queue_;
  LazyIndex<Receive, ReceivesByPattern> by_pattern_{queue_};
  LazyIndex<Receive, ReceivesByEndpoint> by_endpoint_{queue_};
  LazyIndex<Receive, ReceivesByContext> by_context_{queue_};
  std::deque<Receive> storage_;
  Receive* free_ = nullptr;
  size_t size_ = 0;
  uint64_t last_sequence_ = 0;
};

struct Message;
struct MessagesByTag {
  static IndexKey KeyOf(const Message& message);
};
struct MessagesByEndpoint {
  static IndexKey KeyOf(const Message& message);
};
struct MessagesByBoth {
  static IndexKey KeyOf(const Message& message);
};

// A message that no receive has taken yet: unexpected, or claimed.
struct Message : Hook<InOrder>,
                 Hook<MessagesByTag>,
                 Hook<MessagesByEndpoint>,
                 Hook<MessagesByBoth> {
  Envelope envelope;
  ChannelId channel = 0;
  uint32_t credit = 0;  // What its sender paid.
  // Either the data is here, or it is still at the sender, or that went away.
  std::string data;
  ReceiveOperation* rendezvous = nullptr;
  wharf_status_t lost = WHARF_OK;
};

class UnexpectedMessages {
 public:
  UnexpectedMessages() = default;
  UnexpectedMessages(const UnexpectedMessages&) = delete;
  UnexpectedMessages& operator=(const UnexpectedMessages&) = delete;
  ~UnexpectedMessages();

  bool empty() const { return queue_.empty(); }
  size_t size() const { return size_; }

  void Add(std::unique_ptr<Message> message);
  Message* Match(const Pattern& pattern);
  std::unique_ptr<Message> Remove(Message& message);

 private:
  List<Message, InOrder> queue_;  // Owns them.
  LazyIndex<Message, MessagesByTag> by_tag_{queue_};
  LazyIndex<Message, MessagesByEndpoint> by_endpoint_{queue_};
  LazyIndex<Message, MessagesByBoth> by_both_{queue_};
  size_t size_ = 0;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_MATCHING_H_
