#ifndef WHARF_CLIENT_LIB_SEND_H_
#define WHARF_CLIENT_LIB_SEND_H_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "client/lib/buffer.h"
#include "client/lib/operation.h"
#include "client/lib/worker.h"
#include "proto/peer_records.h"

namespace wharf::client {

static_assert(WHARF_MAX_INLINE_BYTES == kMaxPayloadBytes);

// Puts a whole message in the ring. `parts` add up to `length`, at most kMaxPayloadBytes.
[[gnu::always_inline]] inline wharf_status_t SendInline(Worker& worker, wharf_endpoint_t id,
                                                        Endpoint& endpoint, uint64_t tag,
                                                        std::optional<uint64_t> immediate,
                                                        std::span<const iovec> parts,
                                                        size_t length) {
  if (endpoint.paused != 0) [[unlikely]] {
    return WHARF_WOULD_BLOCK;
  }
  Channel& channel = worker.channels.Of(endpoint);
  wire::Message message{endpoint.peer_index, 0, tag};
  if (immediate) {
    constexpr uint64_t kTooLarge = wire::Message::kImmediateFollows - 1;
    message.immediate = static_cast<uint32_t>(std::min(*immediate, kTooLarge) + 1);
  }
  const bool follows = message.immediate == wire::Message::kImmediateFollows;
  const size_t record_length = sizeof(RecordHeader) + sizeof message + (follows ? 8 : 0) + length;
  std::byte* next = channel.ReserveMessage(record_length);
  if (next == nullptr) [[unlikely]] {
    return channel.Block(id, Channel::Shortage::kRoom, record_length);
  }
  next += sizeof(RecordHeader);
  const auto append = [&next](Bytes bytes) {
    CopyBytes(next, bytes);
    next += bytes.size();
  };
  append(BytesOf(message));
  if (follows) {
    append(BytesOf(*immediate));
  }
  for (const iovec& part : parts) {
    append({static_cast<const std::byte*>(part.iov_base), part.iov_len});
  }
  channel.PublishMessage(RecordType::kMessage, record_length);
  // A needless store here would stall the next send's read of the same word.
  if (endpoint.unflushed == 0) {
    endpoint.unflushed = 1;
  }
  return WHARF_OK;
}

// The sender's side of a rendezvous.
class SendOperation final : public Operation {
 public:
  static constexpr wharf_event_type_t kEventType = WHARF_EVENT_SEND;

  // Announces the message.
  static wharf_status_t Start(Worker& worker, wharf_endpoint_t id, Endpoint& endpoint, uint64_t tag,
                              std::optional<uint64_t> immediate, Buffer data, wire::Confirm confirm,
                              void* context);
  static void OnGrant(Worker& worker, Channel& channel, const wire::Grant& grant);
  static void OnRelease(Worker& worker, Channel& channel, const wire::Release& release);

  SendOperation(Worker& worker, wharf_endpoint_t endpoint, Buffer data, void* context);

 private:
  Outcome Step() override;
  // These three work on the oldest grant. They return false if they could not finish it.
  bool Stream(const wire::Grant& grant);
  bool PushToSink(const wire::Grant& grant);
  bool WriteMapped(const wire::Grant& grant);

  // Fills a chunk's payload, from a slot that is read ahead if the data is on a GPU.
  bool ReadChunk(uint64_t offset, std::span<std::byte> payload, uint64_t grant_end);

  Buffer data_;
  const std::byte* start_;  // If it is in one piece.
  RegionUse region_;
  RegionUse device_region_ = Use(data_.gpu().region);
  StagingPool::Slot ahead_;
  Bytes read_ahead_;  // What is left of it.
  bool can_push_ = false;
  bool lent_ = false;      // The receiver may read the buffer until it releases it.
  bool released_ = false;  // The receiver asks for no more.
  std::vector<wire::Grant> grants_;
  uint64_t served_ = 0;   // Of the oldest grant.
  uint64_t receive_ = 0;  // The receiver's operation, until it has been told of a failure.
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_SEND_H_
