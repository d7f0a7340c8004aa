// Where each record goes: from a worker's ring to a link, and from a link to a worker's ring.
#include <algorithm>

#include "daemon/engine/node.h"
#include "daemon/engine/one_sided.h"
#include "proto/peer_records.h"
#include "proto/status.h"

namespace wharf::daemon {
namespace {

bool LacksCredit(const Channel& channel) {
  return std::min(channel.send_credit, channel.message_credit) < Footprint(kMaxRecordBytes);
}

// A short one is the receiving worker's to refuse: it must not cost everyone the link.
void NoteMessageCredit(Channel& channel, const Record& record) {
  if (record.contents().size() >= sizeof(wire::MessageCredit)) {
    channel.message_credit += record.As<wire::MessageCredit>().bytes;
    channel.flow.NoteCredit(LacksCredit(channel));
  }
}

void ReturnCreditIfDue(Channel& channel) {
  if (channel.receive_window.ReturnIsDue()) [[unlikely]] {
    const wire::Credit credit{channel.receive_window.TakeReturn()};
    channel.link->Send(MakeRecord(channel.peer_id, credit));
  }
}

}  // namespace

void Node::OnRecord(Worker& worker, const Record& record) {
  if (!IsPeerRecord(record.type())) [[unlikely]] {
    OnCommand(worker, record);
    return;
  }
  Channel* channel = switchboard_.Find(worker, record.channel());
  if (channel == nullptr) [[unlikely]] {
    return;
  }
  const uint32_t cost = Footprint(record.length());
  Require(cost <= channel->send_credit && !channel->has_rings, "it sends without credit");
  channel->send_credit -= cost;
  if (record.type() == RecordType::kMessage || record.type() == RecordType::kAnnounce) {
    channel->message_credit -= std::min<uint64_t>(cost, channel->message_credit);
  }
  if (LacksCredit(*channel)) [[unlikely]] {
    channel->flow.NoteCredit(/*lacking=*/true);
  }
  channel->flow.outbox->Send(channel->flow, record.Readdressed(channel->peer_id));
  ++reactor_.counters().records_sent;
  reactor_.counters().inline_bytes_copied += record.length();
}

void Node::OnCommand(Worker& worker, const Record& record) {
  if (record.type() == RecordType::kResolve) {
    switchboard_.OnResolve(worker, record);
    return;
  }
  if (record.type() == RecordType::kOrderDone) {
    orders_.OnDone(worker, record);
    return;
  }
  Require(record.type() <= RecordType::kCloseChannel, "a record has an unknown type");
  Channel* channel = switchboard_.Find(worker, record.channel());
  if (channel == nullptr) {
    return;
  }
  if (record.type() == RecordType::kCancelSink) {
    FailSink(*channel, record.As<wire::CancelSink>().request, WHARF_ERR_CANCELLED);
  } else if (record.type() == RecordType::kCloseChannel) {
    const wharf_status_t status = StatusFromWire(record.As<wire::CloseChannel>().status);
    const bool passed_on =
        status == WHARF_ERR_PEER_EXITED || status == WHARF_ERR_QUOTA || status == WHARF_ERR_ABORTED;
    switchboard_.Close(*channel, passed_on ? status : WHARF_ERR_PROTOCOL);
  } else {
    StartRequest(*channel, record);
  }
}

void Node::OnRecord(Link& link, const Record& record) {
  if (!IsPeerRecord(record.type())) [[unlikely]] {
    OnLinkRecord(link, record);
    return;
  }
  Channel* channel = switchboard_.Find(link, record.channel());
  if (channel == nullptr) [[unlikely]] {
    return;
  }
  const uint32_t cost = Footprint(record.length());
  channel->receive_window.Spend(cost);
  channel->flow.outbox->NoteActivity();
  Meter::Add(channel->flow.meter->bytes_received, record.length());
  if (record.type() == RecordType::kMessageCredit) [[unlikely]] {
    NoteMessageCredit(*channel, record);
  }
  if (!channel->worker->Deliver(record.Readdressed(channel->id))) [[unlikely]] {
    channel->receive_window.Hold(cost);
  }
  ReturnCreditIfDue(*channel);
  ++reactor_.counters().records_received;
  reactor_.counters().inline_bytes_copied += record.length();
}

void Node::OnDeliveredLate(RecordHeader record) {
  Channel* channel = switchboard_.Find(record.channel);
  if (channel == nullptr) {
    return;
  }
  if (IsPeerRecord(record.type)) {
    channel->receive_window.Unhold(Footprint(record.length));
    ReturnCreditIfDue(*channel);
  } else if (record.type == RecordType::kResult) {
    --channel->requests;
  }
}

void Node::OnLinkRecord(Link& link, const Record& record) {
  switch (record.type()) {
    case RecordType::kKeepalive:
      return prober_.OnKeepalive(link, record);
    case RecordType::kLookUp:
      return switchboard_.OnLookUp(link, record);
    case RecordType::kLookedUp:
      return switchboard_.OnLookedUp(link, record);
    case RecordType::kBind:
      return switchboard_.OnBind(link, record);
    case RecordType::kUnbind:
      return switchboard_.OnUnbind(link, record);
    case RecordType::kAcknowledge:
      scheduler_.OnBulkArriving(link);
      return link.AcknowledgeSoon();
    case RecordType::kYield:
      if (link.outbox != nullptr) {
        link.outbox->OnYield();
      }
      return;
    case RecordType::kClassDefinition: {
      const auto told = record.As<wire::ClassDefinition>();
      link.peer_class = {told.dscp, told.service_level, told.priority, told.weight,
                         told.bytes_per_second};
      return;
    }
    case RecordType::kOffer:
      scheduler_.OnBulkArriving(link);
      return link.bulk().Expect(
          CheckOffer(memory_, switchboard_.Find(link, record.channel()), record.As<wire::Offer>()));
    case RecordType::kOfferAgain:
      return link.bulk().OnOfferedAgain(record.As<wire::OfferAgain>());
    case RecordType::kRestarting:
      return link.OnPeerRestarting();
    case RecordType::kLanded:
      return link.bulk().OnLanded(StatusFromWire(record.As<wire::Landed>().status));
    case RecordType::kGoodbye:
      return link.Fail(WHARF_ERR_PEER_DAEMON_LOST,
                       "the daemon at " + link.peer().address + " has stopped");
    default:
      if (Channel* channel = switchboard_.Find(link, record.channel())) {
        OnChannelRecord(*channel, record);
      }
  }
}

void Node::OnChannelRecord(Channel& channel, const Record& record) {
  if (record.type() != RecordType::kCredit) {
    Meter::Add(channel.flow.meter->bytes_received, record.length());
  }
  switch (record.type()) {
    case RecordType::kCredit:
      channel.send_credit += record.As<wire::Credit>().bytes;
      channel.flow.NoteCredit(LacksCredit(channel));
      channel.worker->Deliver(record.Readdressed(channel.id));
      return;
    case RecordType::kResult:
      Require(channel.requests != 0, "a result answers no request");
      return channel.Answer(record.Readdressed(channel.id));
    case RecordType::kPut:
    case RecordType::kGet:
    case RecordType::kAtomic:
      return ServeInline(memory_, channel, record, reactor_.counters());
    case RecordType::kPullRequest:
      return ServePull(memory_, channel, record.As<wire::PullRequest>());
    case RecordType::kSinkFailed: {
      const auto failed = record.As<wire::SinkFailed>();
      return FailSink(channel, failed.sink, StatusFromWire(failed.status));
    }
    default:
      Violation("a record has an unknown type");
  }
}

}  // namespace wharf::daemon
