#ifndef WHARF_TRANSPORT_TCP_STREAM_PARSER_H_
#define WHARF_TRANSPORT_TCP_STREAM_PARSER_H_

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "transport/lane.h"
#include "transport/tcp/wire.h"

namespace wharf::tcp {

// Turns a byte stream, cut anywhere, into a receiver's frames and chunks. A frame that arrives
// whole is delivered where it lies. The rest of any other item can be read straight into gap().
class StreamParser {
 public:
  // Null ends the callbacks, also from inside one.
  void set_receiver(LaneReceiver* receiver) { receiver_ = receiver; }

  // Where the stream's next bytes belong. Empty between items, and in a discarded chunk.
  std::span<std::byte> gap() const {
    return {destination_, destination_ == nullptr ? 0 : missing_bytes_};
  }
  // The caller has written the stream's next `bytes` to gap().
  void Filled(size_t bytes);
  // Takes the stream's next bytes.
  absl::Status Parse(std::span<const std::byte> bytes);

  // Frees what only a busy stream needs.
  void Trim();

 private:
  // Each of these takes what it needs from the front of `bytes`.
  bool TakeHeader(std::span<const std::byte>& bytes, size_t header_bytes);
  absl::Status BeginItem(std::span<const std::byte>& bytes);
  void BeginFrame(std::span<const std::byte>& bytes);
  void BeginChunk();
  void FinishItem();

  LaneReceiver* receiver_ = nullptr;
  ChunkHeader header_;  // A frame has only the prefix.
  size_t header_bytes_ = 0;
  std::byte* destination_ = nullptr;
  size_t missing_bytes_ = 0;  // Of the item's body.
  std::unique_ptr<std::byte[]> split_frame_;
  size_t split_frame_capacity_ = 0;
};

}  // namespace wharf::tcp

#endif  // WHARF_TRANSPORT_TCP_STREAM_PARSER_H_
