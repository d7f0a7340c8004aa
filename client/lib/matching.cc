#include "client/lib/matching.h"

#include <utility>

#include "proto/status.h"

namespace wharf::client {
namespace {

constexpr size_t kMaxPostedReceives = size_t{1} << 22;

// Receives with a mask are kept by endpoint alone. No endpoint id has its top bit set.
IndexKey MaskedKey(wharf_endpoint_t from) { return {0, ~from}; }

// The first element of `list` that satisfies `wanted`.
template <typename T, typename Tag, typename Predicate>
T* FirstIn(const List<T, Tag>* list, Predicate wanted) {
  T* element = list == nullptr ? nullptr : list->front();
  while (element != nullptr && !wanted(*element)) {
    element = list->After(*element);
  }
  return element;
}

}  // namespace

IndexKey ReceivesByPattern::KeyOf(const Receive& receive) {
  const Pattern& pattern = receive.pattern;
  return pattern.mask == WHARF_EXACT_TAG ? IndexKey{pattern.tag, pattern.from}
                                         : MaskedKey(pattern.from);
}
IndexKey ReceivesByEndpoint::KeyOf(const Receive& receive) { return {receive.pattern.from}; }
IndexKey ReceivesByContext::KeyOf(const Receive& receive) {
  return {reinterpret_cast<uintptr_t>(receive.destination.context)};
}

void PostedReceives::Grow() {
  if (storage_.size() == kMaxPostedReceives) {
    throw Failure(WHARF_ERR_LIMIT, "a worker can have 4,194,304 receives posted");
  }
  free_ = &storage_.emplace_back();
}

Receive* PostedReceives::Search(wharf_endpoint_t endpoint, uint64_t tag) {
  const Envelope envelope{.endpoint = endpoint, .tag = tag};
  Receive* receive = queue_.front();
  for (int i = 0; receive != nullptr && !receive->pattern.Matches(envelope); ++i) {
    if (i == kScanDepth) {
      return MatchByIndex(envelope);
    }
    receive = queue_.After(*receive);
  }
  return receive;
}

Receive* PostedReceives::MatchByIndex(const Envelope& envelope) {
  Receive* best = nullptr;
  const auto too_new = [&](const Receive& receive) {
    return best != nullptr && receive.sequence > best->sequence;
  };
  for (const IndexKey key :
       {IndexKey{envelope.tag, envelope.endpoint}, IndexKey{envelope.tag, WHARF_ANY_ENDPOINT},
        MaskedKey(envelope.endpoint), MaskedKey(WHARF_ANY_ENDPOINT)}) {
    Receive* found = FirstIn(by_pattern_.Find(key), [&](const Receive& receive) {
      return too_new(receive) || receive.pattern.Matches(envelope);
    });
    if (found != nullptr && !too_new(*found)) {
      best = found;
    }
  }
  return best;
}

Receive* PostedReceives::OldestWith(void* context) {
  return by_context_.Oldest({reinterpret_cast<uintptr_t>(context)});
}

IndexKey MessagesByTag::KeyOf(const Message& message) { return {message.envelope.tag}; }
IndexKey MessagesByEndpoint::KeyOf(const Message& message) { return {message.envelope.endpoint}; }
IndexKey MessagesByBoth::KeyOf(const Message& message) {
  return {message.envelope.tag, message.envelope.endpoint};
}

UnexpectedMessages::~UnexpectedMessages() {
  while (Message* message = queue_.front()) {
    Remove(*message);
  }
}

void UnexpectedMessages::Add(std::unique_ptr<Message> message) {
  queue_.PushBack(*message.release());
  ++size_;
}

Message* UnexpectedMessages::Match(const Pattern& pattern) {
  const auto matches = [&](const Message& message) { return pattern.Matches(message.envelope); };
  const bool from_any = pattern.from == WHARF_ANY_ENDPOINT;
  const bool exact = pattern.mask == WHARF_EXACT_TAG;
  int depth = 0;
  Message* found = FirstIn(&queue_, [&](const Message& message) {
    return matches(message) || ((exact || !from_any) && ++depth == kScanDepth);
  });
  if (depth < kScanDepth) {
    return found;
  }
  if (!exact) {
    return FirstIn(by_endpoint_.Find({pattern.from}), matches);
  }
  return from_any ? by_tag_.Oldest({pattern.tag}) : by_both_.Oldest({pattern.tag, pattern.from});
}

std::unique_ptr<Message> UnexpectedMessages::Remove(Message& message) {
  by_tag_.Remove(message);
  by_endpoint_.Remove(message);
  by_both_.Remove(message);
  message.Hook<InOrder>::Unlink();
  --size_;
  return std::unique_ptr<Message>(&message);
}

}  // namespace wharf::client
