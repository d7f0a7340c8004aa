#include "daemon/engine/bulk.h"

#include <algorithm>
#include <utility>

#include "daemon/engine/link.h"
#include "daemon/engine/outbox.h"

namespace wharf::daemon {

Transfer::Transfer(std::shared_ptr<Channel> channel, std::shared_ptr<Region> region,
                   std::span<std::byte> bytes, wire::RequestId request)
    : channel(std::move(channel)), region(std::move(region)), bytes(bytes), request(request) {
  this->channel->pulls += request == 0 ? 1 : 0;
}

Transfer::~Transfer() {
  if (request == 0) {
    --channel->pulls;
    return;
  }
  wharf_status_t status = WHARF_OK;
  if (landed < bytes.size()) {
    status = error != WHARF_OK ? error : channel->close_status;
  }
  const wire::Result result{request, status, landed + in_flight != 0};
  channel->Answer(MakeRecord(channel->id, result));
}

uint64_t Bulk::OfferChunk(const std::shared_ptr<Source>& source, uint64_t max_bytes) {
  const Channel& channel = *source->channel;
  if (source->error != WHARF_OK) {
    return 0;
  }
  if (source->window && source->window->revoked) {
    source->error = WHARF_ERR_STALE_HANDLE;
  } else if (!source->region->CanCross(link_.nic_reads())) {
    source->error = WHARF_ERR_UNSUPPORTED_MEMORY;
  }
  if (source->error != WHARF_OK) {
    if (source->window) {
      link_.Send(
          MakeRecord(channel.peer_id, wire::SinkFailed{source->target.key[0], source->error}));
    }
    return 0;
  }
  const std::span<const std::byte> rest = source->bytes.subspan(source->offered);
  const std::span<const std::byte> data = rest.first(std::min(rest.size(), max_bytes));
  const wire::Offer offer{
      .target = {source->target.key, source->target.offset + source->offered},
      .place = PlaceOf(*source, data.data()),
      .length = static_cast<uint32_t>(data.size()),
      .to_sink = source->to_sink,
  };
  link_.Send(MakeRecord(channel.peer_id, offer));
  outgoing_.push_back({source, data, link_.stream_end()});
  source->offered += data.size();
  source->in_flight += data.size();
  return data.size();
}

bool Bulk::has_gpu_chunks() const {
  const auto from_gpu = [](const OutgoingChunk& chunk) {
    return chunk.source->region->backing.gpu.has_value();
  };
  const auto to_gpu = [](const IncomingChunk& chunk) {
    return chunk.into != nullptr && chunk.region().backing.gpu.has_value();
  };
  return std::ranges::any_of(outgoing_, from_gpu) || std::ranges::any_of(incoming_, to_gpu);
}

wire::ChunkPlace Bulk::PlaceOf(const Source& source, const std::byte* data) const {
  const LaneTraits& lane = link_.traits();
  return {link_.lane_id(), lane.pulls ? reinterpret_cast<uintptr_t>(data) : 0,
          source.region->KeysFor(lane).remote};
}

void Bulk::SendChunks(Lane& lane, uint64_t stream_sent) {
  for (; next_to_send_ < first_outgoing_ + outgoing_.size(); ++next_to_send_) {
    const OutgoingChunk& chunk = outgoing_[next_to_send_ - first_outgoing_];
    if (chunk.offer_end > stream_sent || !lane.SendChunk(next_to_send_, chunk.data)) {
      return;
    }
  }
}

void Bulk::OnLanded(wharf_status_t status) {
  Require(!outgoing_.empty(), "a chunk landed that was never offered");
  const OutgoingChunk& chunk = outgoing_.front();
  bytes_sent_ += chunk.data.size();
  chunk.source->in_flight -= chunk.data.size();
  if (status == WHARF_OK) {
    chunk.source->landed += chunk.data.size();
  } else {
    chunk.source->error = status;
  }
  outgoing_.pop_front();
  next_to_send_ = std::max(next_to_send_, ++first_outgoing_);
  link_.outbox->OnLanded();
}

void Bulk::Expect(IncomingChunk chunk) {
  Require(chunk.offer.length != 0 && chunk.offer.length <= kMaxChunkBytes,
          "a chunk has an impossible length");
  Require(incoming_.size() < kMaxChunks, "more chunks are offered than the window holds");
  if (chunk.sink) {
    chunk.sink->in_flight += chunk.offer.length;
  }
  incoming_.push_back(std::move(chunk));
  link_.FlushSoon();
}

void Bulk::OnOfferedAgain(const wire::OfferAgain& again) {
  if (again.ordinal >= first_incoming_) {
    Require(again.ordinal - first_incoming_ < incoming_.size(), "a chunk is offered again first");
    incoming_[again.ordinal - first_incoming_].offer.place = again.place;
    link_.FlushSoon();
  }
}

void Bulk::ReadChunks(Lane& lane, const LaneTraits& traits) {
  for (; next_to_read_ < first_incoming_ + incoming_.size(); ++next_to_read_) {
    const IncomingChunk& chunk = incoming_[next_to_read_ - first_incoming_];
    if (chunk.into == nullptr) {
      continue;
    }
    const wire::ChunkPlace& place = chunk.offer.place;
    if (place.lane != link_.lane_id() ||
        !lane.ReadChunk(next_to_read_, {chunk.into, chunk.offer.length},
                        chunk.region().KeysFor(traits).local, place.address,
                        static_cast<uint32_t>(place.remote_key))) {
      break;
    }
  }
  // A refused chunk is not read, but is answered in its turn.
  while (first_incoming_ < next_to_read_ && incoming_.front().into == nullptr) {
    FinishIncoming();
  }
}

std::byte* Bulk::OnChunkArriving(uint64_t ordinal, size_t length) {
  Require(
      !incoming_.empty() && ordinal == first_incoming_ && length == incoming_.front().offer.length,
      "a chunk does not match its offer");
  return incoming_.front().into;
}

void Bulk::OnChunkFinished(uint64_t ordinal, const LaneTraits& lane) {
  Require(ordinal - first_incoming_ < incoming_.size(), "a chunk finished that was not offered");
  uint64_t& counter = link_.loops_back() ? counters_.bulk_bytes_copied
                      : lane.pulls       ? counters_.bulk_bytes_read
                                         : counters_.bulk_bytes_carried;
  counter += incoming_[ordinal - first_incoming_].offer.length;
  while (first_incoming_ <= ordinal) {
    FinishIncoming();
  }
}

void Bulk::FinishIncoming() {
  const IncomingChunk chunk = std::move(incoming_.front());
  incoming_.pop_front();
  ++first_incoming_;
  bytes_received_ += chunk.offer.length;
  if (const std::shared_ptr<Sink>& sink = chunk.sink) {
    sink->in_flight -= chunk.offer.length;
    sink->landed += chunk.offer.length;
    if (sink->landed >= sink->bytes.size()) {
      sink->channel->sinks.erase(sink->request);
    }
  }
  link_.Send(MakeRecord(0, wire::Landed{chunk.status}));
}

void Bulk::Resume(uint64_t finished_by_peer) {
  Require(finished_by_peer - first_outgoing_ <= outgoing_.size(),
          "the peer counts chunks that were never offered");
  next_to_send_ = finished_by_peer;
  next_to_read_ = first_incoming_;
  for (uint64_t ordinal = finished_by_peer;
       link_.traits().pulls && ordinal < first_outgoing_ + outgoing_.size(); ++ordinal) {
    const OutgoingChunk& chunk = outgoing_[ordinal - first_outgoing_];
    link_.Send(MakeRecord(0, wire::OfferAgain{ordinal, PlaceOf(*chunk.source, chunk.data.data())}));
  }
}

}  // namespace wharf::daemon
