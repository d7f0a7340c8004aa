// Region-to-region transfers on one link. The source offers chunks in the link's stream; the
// destination checks each offer and only then lets the bytes in, so no peer can write by itself.
#ifndef WHARF_DAEMON_ENGINE_BULK_H_
#define WHARF_DAEMON_ENGINE_BULK_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <span>

#include "daemon/engine/channel.h"
#include "daemon/engine/region.h"
#include "proto/link_records.h"
#include "transport/lane.h"

namespace wharf::daemon {

// One end of a transfer. Its chunks hold it, and its destructor answers the worker's request.
struct Transfer {
  Transfer(std::shared_ptr<Channel> channel, std::shared_ptr<Region> region,
           std::span<std::byte> bytes, wire::RequestId request);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  std::shared_ptr<Channel> channel;
  std::shared_ptr<Region> region;
  std::span<std::byte> bytes;
  wire::RequestId request;  // Zero if the peer asked, and not this node's worker.
  uint64_t landed = 0;
  uint64_t in_flight = 0;
  wharf_status_t error = WHARF_OK;
};

struct Sink : Transfer {
  using Transfer::Transfer;
};

struct Source : Transfer {
  using Transfer::Transfer;

  wire::Target target{};
  bool to_sink = false;
  std::shared_ptr<Window> window;  // What a peer's pull came through.
  uint64_t offered = 0;
};

// An offer that has been checked.
struct IncomingChunk {
  wire::Offer offer;
  wharf_status_t status = WHARF_OK;
  // If it is accepted: where it goes, and the one of the two that allows that.
  std::byte* into = nullptr;
  std::shared_ptr<Window> window{};
  std::shared_ptr<Sink> sink{};

  const Region& region() const { return sink ? *sink->region : *window->region; }
};

class Bulk {
 public:
  Bulk(Link& link, Counters& counters) : link_(link), counters_(counters) {}

  bool has_chunks() const { return !outgoing_.empty() || !incoming_.empty(); }
  // Only a NIC can move these.
  bool has_gpu_chunks() const;
  uint64_t chunks_finished() const { return first_incoming_; }
  uint64_t bytes_sent() const { return bytes_sent_; }
  uint64_t bytes_received() const { return bytes_received_; }

  // As the source.
  bool has_room() const { return outgoing_.size() < kMaxChunks; }
  // Offers its next bytes, and returns how many. Zero means that it has failed.
  uint64_t OfferChunk(const std::shared_ptr<Source>& source, uint64_t max_bytes);
  void SendChunks(Lane& lane, uint64_t stream_sent);
  void OnLanded(wharf_status_t status);

  // As the destination.
  void Expect(IncomingChunk chunk);
  void OnOfferedAgain(const wire::OfferAgain& again);
  void ReadChunks(Lane& lane, const LaneTraits& traits);
  std::byte* OnChunkArriving(uint64_t ordinal, size_t length);
  void OnChunkFinished(uint64_t ordinal, const LaneTraits& lane);

  // A new lane has greeted: repeat whatever the old one left unfinished.
  void Resume(uint64_t finished_by_peer);

 private:
  friend struct Handover;

  static constexpr size_t kMaxChunks = 1024;  // Offered and not yet landed.

  struct OutgoingChunk {
    std::shared_ptr<Source> source;
    std::span<const std::byte> data;
    uint64_t offer_end;  // In the stream.
  };

  wire::ChunkPlace PlaceOf(const Source& source, const std::byte* data) const;
  void FinishIncoming();

  Link& link_;
  Counters& counters_;

  // Chunks are numbered from the link's start, in each direction.
  std::deque<OutgoingChunk> outgoing_;
  uint64_t first_outgoing_ = 0;
  uint64_t next_to_send_ = 0;
  std::deque<IncomingChunk> incoming_;
  uint64_t first_incoming_ = 0;
  uint64_t next_to_read_ = 0;

  uint64_t bytes_sent_ = 0;
  uint64_t bytes_received_ = 0;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_BULK_H_
