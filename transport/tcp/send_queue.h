#ifndef WHARF_TRANSPORT_TCP_SEND_QUEUE_H_
#define WHARF_TRANSPORT_TCP_SEND_QUEUE_H_

#include <sys/uio.h>

#include <cstddef>
#include <span>
#include <vector>

namespace wharf::tcp {

// Bytes on their way to a socket, in order. Most of them stay in their owner's memory.
class SendQueue {
 public:
  void AppendCopy(std::span<const std::byte> bytes);
  // `bytes` stays valid until it is consumed, or until MoveTo(), which copies it.
  void AppendBorrowed(std::span<const std::byte> bytes);
  // `bytes` stays valid until it is consumed, and is never copied.
  void AppendChunk(std::span<const std::byte> bytes);

  // Describes the front of the queue. Returns the part of `vectors` that it filled.
  std::span<iovec> Gather(std::span<iovec> vectors) const;
  void Consume(size_t bytes);
  // Appends everything to `other`.
  void MoveTo(SendQueue& other);

  bool empty() const { return pieces_.empty(); }
  size_t pieces() const { return pieces_.size(); }
  size_t chunk_bytes() const { return chunk_bytes_; }
  size_t frame_bytes() const { return frame_bytes_; }

 private:
  enum class Storage { kCopied, kBorrowed, kChunk };

  struct Piece {
    Storage storage;
    const std::byte* data;  // Null if copied: such pieces follow each other in `copies_`.
    size_t size;
  };

  void Append(Piece piece);
  size_t& BytesCounter(Storage storage);
  void Clear();

  std::vector<Piece> pieces_;
  std::vector<std::byte> copies_;
  size_t consumed_copies_ = 0;  // A prefix of `copies_`.
  size_t chunk_bytes_ = 0;
  size_t frame_bytes_ = 0;
};

}  // namespace wharf::tcp

#endif  // WHARF_TRANSPORT_TCP_SEND_QUEUE_H_
