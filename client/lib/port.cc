// Where each record that reaches a worker goes.
#include "client/lib/port.h"

#include <chrono>
#include <new>
#include <utility>

#include "client/lib/receive.h"
#include "client/lib/send.h"
#include "client/lib/worker.h"
#include "proto/status.h"

namespace wharf::client {

// A message that was taken, and whose checks hold for others that are addressed alike.
struct Precedent {
  Channel* channel = nullptr;
  ChannelId channel_id;
  wire::Message message;
  wharf_endpoint_t endpoint;
};

namespace {

// For one ring, in one progress call.
constexpr size_t kRecordsPerPoll = 256;

// An endpoint that the peer may send on: one that it has not closed. Makes `index` its real one.
const Endpoint& Addressee(Worker& worker, Channel& channel, uint32_t& index) {
  const Endpoint* endpoint = worker.endpoints.Find(index, channel.index());
  if (endpoint == nullptr && index == wire::kPairedEndpoint) {
    index = channel.paired_endpoint != 0 ? channel.paired_endpoint
                                         : worker.connector.PairOnArrival(channel);
    endpoint = &worker.endpoints[index];
  }
  Require(endpoint != nullptr && endpoint->state >= EndpointState::kOpen,
          "it sends on an endpoint that is not open");
  return *endpoint;
}

[[gnu::noinline]] void Drop(Channel& channel, Record message) {
  channel.message_window.Spend(Footprint(message.length()));
  channel.ReturnCreditIfDue();
}

// Without an immediate value that follows in the payload.
Envelope EnvelopeOf(const wire::Message& message, wharf_endpoint_t endpoint, size_t length) {
  const bool has_immediate = message.immediate != 0;
  return {endpoint, message.tag, length, has_immediate ? message.immediate - 1 : 0, has_immediate};
}

bool OnMessage(Worker& worker, Channel& channel, const Record& record, bool may_defer,
               Precedent& precedent) {
  const auto message = record.As<wire::Message>();
  uint32_t index = message.endpoint;
  const Endpoint& endpoint = Addressee(worker, channel, index);
  if (endpoint.state != EndpointState::kOpen && worker.connector.IsDeaf(endpoint)) [[unlikely]] {
    Drop(channel, record);
    return true;
  }
  Bytes data = record.PayloadAfter(message);
  Envelope envelope = EnvelopeOf(message, worker.endpoints.IdOf(index), data.size());
  if (message.immediate == wire::Message::kImmediateFollows) [[unlikely]] {
    envelope.immediate = CopyOut<uint64_t>(data);
    data = data.subspan(sizeof envelope.immediate);
    envelope.length = data.size();
  } else {
    precedent = {&channel, record.channel(), message, envelope.endpoint};
  }
  return worker.inbox.OnMessage(channel, envelope, data, Footprint(record.length()), may_defer);
}

void OnAnnounce(Worker& worker, Channel& channel, const Record& record) {
  auto announce = record.As<wire::Announce>();
  const Endpoint& endpoint = Addressee(worker, channel, announce.endpoint);
  if (endpoint.state != EndpointState::kOpen) {
    Drop(channel, record);
    const bool forced = worker.connector.IsDeaf(endpoint);
    channel.Send(wire::Release{announce.send, forced ? WHARF_ERR_ABORTED : WHARF_ERR_CLOSED});
    return;
  }
  const Envelope envelope{worker.endpoints.IdOf(announce.endpoint), announce.tag, announce.length,
                          announce.immediate, announce.has_immediate != 0};
  if (announce.confirm == wire::Confirm::kArrival) {
    const Bytes data = record.PayloadAfter(announce);
    Require(data.size() == announce.length, "a message is not as long as announced");
    worker.inbox.OnMessage(channel, envelope, data, Footprint(record.length()),
                           /*may_defer=*/false);
    channel.Send(wire::Release{announce.send, WHARF_OK});
    return;
  }
  worker.inbox.OnAnnounce(channel, envelope, announce, Footprint(record.length()));
}

void OnNotify(Worker& worker, Channel& channel, wire::Notify notify) {
  const Endpoint* endpoint = notify.endpoint == wire::kPairedEndpoint
                                 ? &Addressee(worker, channel, notify.endpoint)
                                 : worker.connector.FindOnOrMovedFrom(channel, notify.endpoint);
  if (endpoint != nullptr && endpoint->state == EndpointState::kOpen) {
    wharf_event_t event = MakeEvent(WHARF_EVENT_NOTIFICATION, WHARF_OK, endpoint->context,
                                    worker.endpoints.IdOf(notify.endpoint));
    event.flags = WHARF_EVENT_HAS_IMMEDIATE;
    event.immediate = notify.immediate;
    event.length = notify.length;
    worker.events.Push(event);
  }
}

void OnResult(Worker& worker, Channel& channel, const Record& record, Server server) {
  const auto result = record.As<wire::Result>();
  const std::optional<Request> request = channel.TakeRequest(result.request, server);
  Require(request.has_value(), "it answers a request that was not made");
  worker.operations.Answer(*request, result, record.PayloadAfter(result));
}

[[gnu::noinline]] void OnOtherPeerRecord(Worker& worker, Channel& channel, Record record) {
  channel.CheckBacklog();
  switch (record.type()) {
    case RecordType::kAnnounce:
      return OnAnnounce(worker, channel, record);
    case RecordType::kGrant:
      return SendOperation::OnGrant(worker, channel, record.As<wire::Grant>());
    case RecordType::kRelease:
      return SendOperation::OnRelease(worker, channel, record.As<wire::Release>());
    case RecordType::kChunk:
      return ReceiveOperation::OnChunk(worker, channel, record);
    case RecordType::kWritten:
      return ReceiveOperation::OnWritten(worker, channel, record.As<wire::Written>());
    case RecordType::kMessageCredit:
      return channel.AddMessageCredit(record.As<wire::MessageCredit>().bytes);
    case RecordType::kConnect:
      return worker.connector.OnConnect(channel, record.As<wire::Connect>());
    case RecordType::kAccept:
      return worker.connector.OnAccept(channel, record.As<wire::Accept>());
    case RecordType::kReject:
      return worker.connector.OnReject(channel, record.As<wire::Reject>());
    case RecordType::kClose:
      return worker.connector.OnClose(channel, record.As<wire::Close>());
    case RecordType::kMove:
      return worker.connector.OnMove(channel, record);
    case RecordType::kNotify:
      return OnNotify(worker, channel, record.As<wire::Notify>());
    case RecordType::kFlush:
      return channel.Send(MakeRecord(0, wire::Result{record.As<wire::Flush>().request, WHARF_OK, 0},
                                     {}, RecordType::kReply));
    case RecordType::kHeapPut:
    case RecordType::kHeapGet:
    case RecordType::kHeapAtomic:
      return worker.exports.Serve(channel, record);
    case RecordType::kReply:
      return OnResult(worker, channel, record, Server::kPeer);
    default:
      Violation("a record has an unknown type");
  }
}

[[gnu::cold, gnu::noinline]] void BreakOnException(Channel& channel) {
  try {
    throw;
  } catch (const ProtocolViolation& violation) {
    channel.Break(WHARF_ERR_PROTOCOL,
                  std::string("the peer's ring is corrupt: ") + violation.what());
  } catch (const std::bad_alloc&) {
    channel.Break(WHARF_ERR_NO_MEMORY, "");
  }
}

// Returns false to leave the record in its ring. A peer that misbehaves loses only its channel.
bool OnPeerRecord(Worker& worker, Channel& channel, const Record& record, bool may_defer,
                  Precedent& precedent) {
  try {
    if (channel.broken() != WHARF_OK) [[unlikely]] {
      return true;
    }
    if (record.type() == RecordType::kMessage) [[likely]] {
      return OnMessage(worker, channel, record, may_defer, precedent);
    }
    OnOtherPeerRecord(worker, channel, record);
    worker.operations.Run();
  } catch (const std::exception&) {
    BreakOnException(channel);
  }
  return true;
}

}  // namespace

Port::Port(Worker& worker, RingProducer out, RingConsumer in, Doorbell doorbell)
    : Duplex(worker.duplexes, out, in, std::move(doorbell)), worker_(worker) {}

void Port::Drain() { Take(kWholeRing, /*draining=*/true); }

// An application that has completions to collect is about to post more receives. So a message that
// finds none is left in the ring for one more call, which saves copying it twice.
template <typename Handle>
size_t Port::TakeWith(size_t limit, bool draining, Handle handle) {
  const EventQueue& events = worker_.events;
  Precedent precedent;
  const auto take = [&](const Record& record) {
    if (events.output_is_full() && !draining) {
      return false;
    }
    precedent.channel = nullptr;
    deferred_ = !handle(record, events.has_output() && !deferred_ && !draining, precedent);
    return !deferred_;
  };
  size_t taken = 0;
  while (taken < limit && Read(1, take) != 0) {
    ++taken;
    if (precedent.channel != nullptr && has_input()) {
      taken += TakeAlike(precedent, limit - taken);
    }
  }
  return taken;
}

// Messages come in runs to one endpoint. While each finds a receive, the endpoint need not be found
// again, and their credit is counted together. That nearly halves the cost of each.
[[gnu::noinline, gnu::flatten]] size_t Port::TakeAlike(const Precedent& precedent, size_t limit) {
  Channel& channel = *precedent.channel;
  if (channel.broken() != WHARF_OK) {
    return 0;
  }
  Inbox& inbox = worker_.inbox;
  uint32_t credit = 0;
  try {
    const size_t taken =
        Read(std::min(limit, worker_.events.output_room()), [&](const Record& record) {
          if (record.type() != RecordType::kMessage || record.channel() != precedent.channel_id) {
            return false;
          }
          const auto message = record.As<wire::Message>();
          const Bytes data = record.PayloadAfter(message);
          if (message.endpoint != precedent.message.endpoint ||
              message.immediate != precedent.message.immediate ||
              !inbox.DeliverIfExpected(EnvelopeOf(message, precedent.endpoint, data.size()),
                                       data)) {
            return false;
          }
          credit += Footprint(record.length());
          return true;
        });
    channel.message_window.Spend(credit);
    channel.ReturnCreditIfDue();
    return taken;
  } catch (const std::exception&) {
    BreakOnException(channel);
    return 0;
  }
}

DaemonPort::DaemonPort(Worker& worker, WorkerSegment& segment, Doorbell doorbell)
    : Port(worker, RingProducer(segment.to_daemon), RingConsumer(segment.to_worker),
           std::move(doorbell)) {}

void DaemonPort::Send(const OutgoingRecord& record) {
  if (backlog_.empty() && TryWrite(record)) {
    Notify();
  } else if (!lost_) {
    backlog_.Add(record);
  }
}

bool DaemonPort::Poll() {
  bool sent = false;
  if (!backlog_.empty()) [[unlikely]] {
    sent = backlog_.Drain([this](const OutgoingRecord& record) { return TryWrite(record); });
    Notify();
  }
  return (has_input() && Take(kRecordsPerPoll, /*draining=*/false) != 0) || sent;
}

[[gnu::flatten]] size_t DaemonPort::Take(size_t limit, bool draining) {
  return TakeWith(
      limit, draining, [this](const Record& record, bool may_defer, Precedent& precedent) {
        if (!IsPeerRecord(record.type())) [[unlikely]] {
          OnNotice(record);
          worker_.operations.Run();
          return true;
        }
        Channel* channel = worker_.channels.Find(record.channel());
        return channel == nullptr || OnPeerRecord(worker_, *channel, record, may_defer, precedent);
      });
}

[[gnu::noinline]] void DaemonPort::OnNotice(Record record) {
  Channel* channel = worker_.channels.Find(record.channel());
  switch (record.type()) {
    case RecordType::kResolved:
      return worker_.connector.OnResolved(record);
    case RecordType::kChannelOpened:
      return worker_.channels.OnOpened(record);
    case RecordType::kOrder:
      return worker_.connector.OnOrder(channel, record);
    case RecordType::kRevoked:
      return worker_.exports.OnRevoked(record.As<wire::Revoked>().operation, WHARF_OK);
    case RecordType::kRegionGone:
      for (const Channel* other : worker_.channels.all()) {
        if (other->peer_memory() != nullptr) {
          other->peer_memory()->Forget(record.As<wire::RegionGone>().region);
        }
      }
      return;
    default:
      break;
  }
  if (channel == nullptr) {
    return;
  }
  if (record.type() == RecordType::kCredit) {
    channel->AddRelayCredit(record.As<wire::Credit>().bytes);
  } else if (record.type() == RecordType::kLaneChanged) {
    channel->nic_reads = record.As<wire::LaneChanged>().nic_reads != 0;
  } else if (record.type() == RecordType::kResult) {
    OnResult(worker_, *channel, record, Server::kDaemon);
  } else {
    Require(record.type() == RecordType::kChannelClosed, "a record has an unknown type");
    const auto closed = record.As<wire::ChannelClosed>();
    worker_.channels.Close(*channel, StatusFromWire(closed.status), record.TextAfter(closed));
  }
}

void DaemonPort::AwaitBuffers() {
  const auto has_buffers = [](const Channel* channel) { return channel->asked(Server::kDaemon); };
  if (std::ranges::any_of(worker_.channels.all(), has_buffers)) {
    Await(doorbell(), POLLRDHUP, TimePoint::max());
    // The kernel may close a killed daemon's sockets before its queue pairs.
    if (worker_.segment().released == 0) {
      DrainDoorbell();
      Await(bell().daemon(), POLLIN, TimePoint::max());
    }
  }
}

void DaemonPort::OnHangUp() {
  Drain();
  lost_ = true;
  backlog_.Clear();
  const std::string eviction = worker_.segment().eviction.data();
  const wharf_status_t status =
      eviction.empty() ? WHARF_ERR_DAEMON_LOST : StatusFromWire(worker_.segment().eviction_status);
  AwaitBuffers();
  for (Channel* channel : worker_.channels.all()) {
    channel->Orphan();
    if (channel->direct() != nullptr && channel->broken() == WHARF_OK && eviction.empty()) {
      channel->FailRequests(Server::kDaemon, status);
    } else {
      worker_.channels.Close(*channel, status, eviction);
    }
  }
  worker_.connector.OnDaemonLost();
  worker_.exports.OnDaemonLost();
  worker_.operations.Run();
  worker_.events.Push(MakeEvent(WHARF_EVENT_DAEMON_LOST, status, nullptr, 0));
  if (status != WHARF_ERR_EVICTED && status != WHARF_ERR_PROTOCOL) {
    next_try_ = Clock::now();
  }
}

DirectPort::DirectPort(Worker& worker, Channel& channel, Mapping segment,
                       wire::TakeRings::Answer sides, Doorbell doorbell)
    : Port(worker, RingProducer(segment.As<DirectSegment>().sides.at(sides.own_side).ring),
           RingConsumer(segment.As<DirectSegment>().sides.at(sides.peer_side).ring),
           std::move(doorbell)),
      channel_(channel),
      segment_(std::move(segment)),
      own_(segment_.As<DirectSegment>().sides[sides.own_side]),
      peer_(segment_.As<DirectSegment>().sides[sides.peer_side]) {}

bool DirectPort::Poll() {
  if (!has_input()) {
    return false;
  }
  ExpectToReply();
  return Take(kRecordsPerPoll, /*draining=*/false) != 0;
}

[[gnu::flatten]] size_t DirectPort::Take(size_t limit, bool draining) {
  try {
    return TakeWith(limit, draining,
                    [this](const Record& record, bool may_defer, Precedent& precedent) {
                      return OnPeerRecord(worker_, channel_, record, may_defer, precedent);
                    });
  } catch (const ProtocolViolation&) {
    BreakOnException(channel_);
    return 1;
  }
}

void DirectPort::OnHangUp() {
  Drain();
  channel_.Break(WHARF_ERR_PEER_EXITED, "");
}

void DirectPort::Leave() {
  own_.gone.store(1);
  // Only a peer that shares memory was lent anything, and it is trusted to finish its copy.
  while (channel_.peer_memory() != nullptr && peer_.copying.load() != 0 &&
         !Await(doorbell(), POLLRDHUP, Clock::now() + std::chrono::milliseconds(1))) {
  }
}

}  // namespace wharf::client
