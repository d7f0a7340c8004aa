#include "client/lib/inbox.h"

#include <utility>

#include "client/lib/receive.h"
#include "client/lib/worker.h"

namespace wharf::client {
namespace {

// What keeping a message costs, by the credit that it took.
size_t MemoryFor(uint32_t credit) { return sizeof(Message) + credit; }

}  // namespace

void Inbox::OnAnnounce(Channel& channel, const Envelope& envelope, const wire::Announce& announce,
                       uint32_t credit) {
  channel.message_window.Spend(credit);
  ReceiveOperation& operation =
      worker_.operations.Add(std::make_unique<ReceiveOperation>(worker_, envelope, announce));
  if (Receive* receive = posted_.Match(envelope)) {
    posted_.Remove(*receive);
    operation.Match(std::move(receive->destination));
  } else {
    Message& message = Keep(channel, envelope, credit, {});
    message.rendezvous = &operation;
    operation.StandFor(message);
  }
  channel.ReturnCreditIfDue();
}

// Within the budget a kept message's credit goes back like any other. Past it, it is held, so
// only the senders of what is piling up are stopped.
Message& Inbox::Keep(Channel& channel, Envelope envelope, uint32_t credit, Bytes data) {
  auto message = std::make_unique<Message>();
  Message& kept = *message;
  kept.envelope = envelope;
  kept.channel = channel.id();
  kept.credit = credit;
  kept.data.assign(reinterpret_cast<const char*>(data.data()), data.size());
  bytes_ += MemoryFor(credit);
  if (bytes_ > budget_bytes_) {
    starved_.insert(channel.id());
    channel.message_window.Hold(credit);
    worker_.segment().overrun.store(is_overrun() ? 1 : 0, std::memory_order_relaxed);
  }
  unexpected_.Add(std::move(message));
  return kept;
}

void Inbox::Refund(const Message& message) {
  bytes_ -= MemoryFor(message.credit);
  const auto unhold = [this](ChannelId id, uint32_t credit) {
    if (Channel* channel = worker_.channels.Find(id)) {
      channel->message_window.Unhold(credit);
      channel->ReturnCreditIfDue();
    }
  };
  if (starved_.empty()) {
    return;
  }
  worker_.segment().overrun.store(is_overrun() ? 1 : 0, std::memory_order_relaxed);
  if (bytes_ > budget_bytes_) {
    unhold(message.channel, message.credit);
    return;
  }
  for (const ChannelId id : std::exchange(starved_, {})) {
    unhold(id, UINT32_MAX);
  }
}

wharf_status_t Inbox::MatchOrPost(Pattern pattern, Destination destination, wharf_status_t ended) {
  if (Message* message = unexpected_.Match(pattern)) {
    Consume(unexpected_.Remove(*message), std::move(destination));
  } else if (ended == WHARF_OK) {
    posted_.Post(pattern, std::move(destination));
  } else {
    return ended;
  }
  return WHARF_PENDING;
}

void Inbox::Consume(std::unique_ptr<Message> message, Destination destination) {
  Refund(*message);
  if (message->rendezvous != nullptr) {
    message->rendezvous->Match(std::move(destination));
    worker_.operations.Run();
  } else if (message->lost != WHARF_OK) {
    events_.Push(message->envelope.ToEvent(message->lost, destination.context));
  } else {
    Deliver(message->envelope, BytesOf(std::string_view(message->data)), destination);
  }
}

void Inbox::OnLost(Message& message, wharf_status_t status) {
  message.rendezvous = nullptr;
  message.lost = status;
  // One that is claimed stays, to fail the receive that comes for it.
  if (message.Hook<InOrder>::linked()) {
    Refund(*unexpected_.Remove(message));
  }
}

void Inbox::Fail(Receive& receive, wharf_status_t status) {
  posted_.Remove(receive);
  const Envelope nothing{.endpoint = receive.pattern.from, .tag = receive.pattern.tag};
  events_.Push(nothing.ToEvent(status, receive.destination.context));
}

void Inbox::FailReceives(wharf_endpoint_t endpoint, wharf_status_t status) {
  while (Receive* receive = posted_.OldestFrom(endpoint)) {
    Fail(*receive, status);
  }
}

void Inbox::DiscardFrom(wharf_endpoint_t endpoint) {
  while (Message* message = unexpected_.Match({.from = endpoint})) {
    if (message->rendezvous != nullptr) {
      message->rendezvous->Refuse(WHARF_ERR_CANCELLED);
    }
    Refund(*unexpected_.Remove(*message));
  }
}

wharf_status_t Inbox::Cancel(void* context) {
  Receive* receive = posted_.OldestWith(context);
  if (receive == nullptr) {
    return WHARF_ERR_NOT_FOUND;
  }
  Fail(*receive, WHARF_ERR_CANCELLED);
  return WHARF_OK;
}

wharf_status_t Inbox::Probe(const Pattern& pattern, bool claim, wharf_event_t& found) {
  Message* message = unexpected_.Match(pattern);
  if (message == nullptr) {
    return WHARF_ERR_NOT_FOUND;
  }
  found = message->envelope.ToEvent(WHARF_OK, nullptr);
  if (claim) {
    found.message = held_.Insert(nullptr);
    *held_.Find(found.message) = unexpected_.Remove(*message);
  }
  return WHARF_OK;
}

wharf_status_t Inbox::ReceiveClaimed(wharf_message_t id, Destination destination) {
  if (std::get_if<std::unique_ptr<Message>>(held_.Find(id)) == nullptr) {
    return WHARF_ERR_NOT_FOUND;
  }
  Consume(std::get<std::unique_ptr<Message>>(*held_.Take(id)), std::move(destination));
  return WHARF_PENDING;
}

void Inbox::DeliverSlowly(Envelope envelope, Bytes data, Destination& destination) {
  if (destination.borrows) {
    LendCopy(envelope, data, destination.context);
  } else if (worker_.connector.StatusOf(envelope.endpoint) == WHARF_OK &&
             destination.buffer.Poll() == WHARF_PENDING) {
    worker_.operations.Add(std::make_unique<ReceiveOperation>(worker_, envelope, data))
        .Match(std::move(destination));
    worker_.operations.Run();
  } else if (const wharf_status_t status = destination.buffer.Await(); status != WHARF_OK) {
    events_.Push(envelope.ToEvent(status, destination.context));
  } else {
    Write(envelope, data, destination);
  }
}

void Inbox::LendCopy(const Envelope& envelope, Bytes data, void* context) {
  Borrowed borrowed{.loan = {}, .copy = std::make_unique_for_overwrite<std::byte[]>(data.size())};
  CopyBytes(borrowed.copy.get(), data);
  Lend(envelope, std::move(borrowed), context);
}

void Inbox::Lend(const Envelope& envelope, Borrowed borrowed, void* context) {
  wharf_event_t event = envelope.ToEvent(WHARF_OK, context);
  event.data = borrowed.loan ? borrowed.loan->range.bytes.data() : borrowed.copy.get();
  if (borrowed.loan) {
    event.flags |= WHARF_EVENT_ZERO_COPY;
  }
  event.message = held_.Insert(std::move(borrowed));
  events_.Push(event);
}

wharf_status_t Inbox::Release(wharf_message_t id) {
  const auto held = held_.Take(id);
  if (!held) {
    return WHARF_ERR_NOT_FOUND;
  }
  if (const auto* claimed = std::get_if<std::unique_ptr<Message>>(&*held)) {
    Refund(**claimed);
    if ((*claimed)->rendezvous != nullptr) {
      (*claimed)->rendezvous->Discard();
      worker_.operations.Run();
    }
  } else if (const auto& loan = std::get<Borrowed>(*held).loan) {
    if (Channel* channel = worker_.channels.Find(loan->channel)) {
      channel->Send(wire::Release{loan->send, WHARF_OK});
    }
  }
  return WHARF_OK;
}

}  // namespace wharf::client
