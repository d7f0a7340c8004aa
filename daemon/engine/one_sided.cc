#include "daemon/engine/one_sided.h"

#include <memory>
#include <utility>

#include "daemon/engine/bulk.h"
#include "daemon/engine/outbox.h"
#include "transport/shm/exposed_memory.h"

namespace wharf::daemon {
namespace {

// Null, with the request answered, if the worker has no such bytes.
template <typename End>
std::shared_ptr<End> MakeTransfer(Channel& channel, wire::RequestId request,
                                  const wire::LocalRange& local) {
  Require(request != 0 && local.length != 0, "a transfer has no id or no length");
  Memory::Range range = Memory::Locate(channel.worker->client(), local);
  if (!range.region) {
    channel.Answer(MakeRecord(channel.id, wire::Result{request, WHARF_ERR_OUT_OF_BOUNDS, 0}));
    return nullptr;
  }
  return std::make_shared<End>(channel.shared_from_this(), std::move(range.region), range.bytes,
                               request);
}

bool OpenSink(Channel& channel, wire::RequestId request, const wire::LocalRange& destination) {
  Require(!channel.sinks.contains(request), "a sink is opened twice");
  std::shared_ptr<Sink> sink = MakeTransfer<Sink>(channel, request, destination);
  return sink && channel.sinks.emplace(request, std::move(sink)).second;
}

Memory::FoundWindow Reach(const Memory& memory, const Channel& channel, uint32_t right,
                          const wire::Target& target, uint64_t length) {
  Memory::FoundWindow found = memory.FindWindow(channel.worker->client().id, target.key);
  if (found.window) {
    found.status = found.window->region->CanCross(channel.link->nic_reads())
                       ? found.window->memory.CheckRange(right, target.offset, length)
                       : WHARF_ERR_UNSUPPORTED_MEMORY;
  }
  return found.status == WHARF_OK ? found : Memory::FoundWindow{found.status, nullptr};
}

}  // namespace

void StartRequest(Channel& channel, const Record& record) {
  Require(++channel.requests <= wire::kMaxRequests, "too many requests are unanswered");
  Outbox& outbox = *channel.flow.outbox;
  // What goes on is the copy that was checked, not the ring's bytes.
  switch (record.type()) {
    case RecordType::kPut: {
      const auto put = record.As<wire::Put>();
      Require(record.PayloadAfter(put).size() <= wire::kMaxServedBytes, "a put is too long");
      outbox.Send(channel.flow, MakeRecord(channel.peer_id, put, record.PayloadAfter(put)));
      break;
    }
    case RecordType::kGet: {
      const auto get = record.As<wire::Get>();
      Require(get.length <= wire::kMaxServedBytes, "a get is too long");
      outbox.Send(channel.flow, MakeRecord(channel.peer_id, get));
      break;
    }
    case RecordType::kAtomic:
      outbox.Send(channel.flow, MakeRecord(channel.peer_id, record.As<wire::Atomic>()));
      break;
    case RecordType::kPush: {
      const auto push = record.As<wire::Push>();
      if (auto source = MakeTransfer<Source>(channel, push.request, push.source)) {
        source->target = push.target;
        source->to_sink = push.to_sink != 0;
        outbox.Start(channel.flow, std::move(source));
      }
      break;
    }
    case RecordType::kPull: {
      const auto pull = record.As<wire::Pull>();
      if (OpenSink(channel, pull.request, pull.destination)) {
        const wire::PullRequest request{pull.request, pull.target, pull.destination.length};
        outbox.Send(channel.flow, MakeRecord(channel.peer_id, request));
      }
      break;
    }
    default: {
      const auto open = record.As<wire::OpenSink>();
      OpenSink(channel, open.request, open.destination);
      break;
    }
  }
}

void FailSink(Channel& channel, wire::RequestId request, wharf_status_t status) {
  if (const auto entry = channel.sinks.extract(request); !entry.empty()) {
    entry.mapped()->error = status == WHARF_OK ? WHARF_ERR_PROTOCOL : status;
  }
}

void ServeInline(const Memory& memory, Channel& channel, const Record& record, Counters& counters) {
  const auto find = [&](const wire::WindowKey& key) {
    const auto [status, window] = memory.FindWindow(channel.worker->client().id, key);
    return FoundMemory{status, window ? window->memory : ExposedMemory()};
  };
  ServeAccess(record, find, [&](const wire::Result& result, Bytes payload) {
    ++(result.status == WHARF_OK ? counters.accesses_served : counters.accesses_refused);
    counters.inline_bytes_copied += record.length() + payload.size();
    channel.flow.outbox->Send(channel.flow, MakeRecord(channel.peer_id, result, payload));
  });
}

void ServePull(const Memory& memory, Channel& channel, const wire::PullRequest& request) {
  Require(request.length != 0, "a pull has no length");
  auto [status, window] = Reach(memory, channel, wire::kMayRead, request.target, request.length);
  // A pull that is cancelled no longer counts where it was made, but is still queued here.
  if (channel.pulls >= 2 * wire::kMaxRequests) {
    status = WHARF_ERR_LIMIT;
  }
  if (status != WHARF_OK) {
    channel.link->Send(MakeRecord(channel.peer_id, wire::SinkFailed{request.sink, status}));
    return;
  }
  auto source =
      std::make_shared<Source>(channel.shared_from_this(), window->region,
                               window->memory.bytes.subspan(request.target.offset, request.length),
                               /*request=*/0);
  source->target = {.key = {request.sink, 0}, .offset = 0};
  source->to_sink = true;
  source->window = std::move(window);
  channel.flow.outbox->Start(channel.flow, std::move(source));
}

IncomingChunk CheckOffer(const Memory& memory, Channel* channel, const wire::Offer& offer) {
  if (channel == nullptr) {
    return {offer, WHARF_ERR_PEER_EXITED};
  }
  Meter::Add(channel->flow.meter->bytes_received, offer.length);
  const uint64_t offset = offer.target.offset;
  if (offer.to_sink == 0) {
    auto [status, window] = Reach(memory, *channel, wire::kMayWrite, offer.target, offer.length);
    std::byte* into = window ? window->memory.bytes.data() + offset : nullptr;
    return {offer, status, into, std::move(window)};
  }
  const auto entry = channel->sinks.find(offer.target.key[0]);
  if (entry == channel->sinks.end()) {
    return {offer, WHARF_ERR_ABORTED};
  }
  const std::shared_ptr<Sink>& sink = entry->second;
  if (!Contains(sink->bytes.size(), offset, offer.length)) {
    return {offer, WHARF_ERR_OUT_OF_BOUNDS};
  }
  if (!sink->region->CanCross(channel->link->nic_reads())) {
    FailSink(*channel, sink->request, WHARF_ERR_UNSUPPORTED_MEMORY);
    return {offer, WHARF_ERR_UNSUPPORTED_MEMORY};
  }
  return {offer, WHARF_OK, sink->bytes.data() + offset, nullptr, sink};
}

}  // namespace wharf::daemon
