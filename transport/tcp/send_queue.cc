#include "transport/tcp/send_queue.h"

#include <algorithm>

namespace wharf::tcp {
namespace {

// An empty queue gives back a buffer that has grown beyond this.
constexpr size_t kIdleCopyBytes = size_t{16} << 10;

}  // namespace

void SendQueue::AppendCopy(std::span<const std::byte> bytes) {
  copies_.insert(copies_.end(), bytes.begin(), bytes.end());
  Append({Storage::kCopied, nullptr, bytes.size()});
}

void SendQueue::AppendBorrowed(std::span<const std::byte> bytes) {
  Append({Storage::kBorrowed, bytes.data(), bytes.size()});
}

void SendQueue::AppendChunk(std::span<const std::byte> bytes) {
  Append({Storage::kChunk, bytes.data(), bytes.size()});
}

void SendQueue::Append(Piece piece) {
  if (piece.size == 0) {
    return;
  }
  BytesCounter(piece.storage) += piece.size;
  if (piece.storage == Storage::kCopied && !empty() && pieces_.back().storage == Storage::kCopied) {
    pieces_.back().size += piece.size;
  } else {
    pieces_.push_back(piece);
  }
}

size_t& SendQueue::BytesCounter(Storage storage) {
  return storage == Storage::kChunk ? chunk_bytes_ : frame_bytes_;
}

std::span<iovec> SendQueue::Gather(std::span<iovec> vectors) const {
  vectors = vectors.first(std::min(vectors.size(), pieces_.size()));
  const std::byte* next_copy = copies_.data() + consumed_copies_;
  for (size_t i = 0; i < vectors.size(); ++i) {
    const Piece& piece = pieces_[i];
    const std::byte* data = piece.data;
    if (piece.storage == Storage::kCopied) {
      data = next_copy;
      next_copy += piece.size;
    }
    vectors[i] = {.iov_base = const_cast<std::byte*>(data), .iov_len = piece.size};
  }
  return vectors;
}

void SendQueue::Consume(size_t bytes) {
  if (bytes == chunk_bytes_ + frame_bytes_) {
    Clear();
    return;
  }
  auto piece = pieces_.begin();
  while (bytes > 0) {
    const size_t taken = std::min(bytes, piece->size);
    if (piece->storage == Storage::kCopied) {
      consumed_copies_ += taken;
    } else {
      piece->data += taken;
    }
    BytesCounter(piece->storage) -= taken;
    bytes -= taken;
    piece->size -= taken;
    if (piece->size == 0) {
      ++piece;
    }
  }
  pieces_.erase(pieces_.begin(), piece);
  // Moves no more bytes than were sent since the last time.
  if (consumed_copies_ > copies_.size() / 2) {
    copies_.erase(copies_.begin(), copies_.begin() + static_cast<ptrdiff_t>(consumed_copies_));
    consumed_copies_ = 0;
  }
}

void SendQueue::MoveTo(SendQueue& other) {
  std::span<const std::byte> copies = std::span(copies_).subspan(consumed_copies_);
  for (const Piece& piece : pieces_) {
    switch (piece.storage) {
      case Storage::kCopied:
        other.AppendCopy(copies.first(piece.size));
        copies = copies.subspan(piece.size);
        break;
      case Storage::kBorrowed:
        other.AppendCopy({piece.data, piece.size});
        break;
      case Storage::kChunk:
        other.Append(piece);
        break;
    }
  }
  Clear();
}

void SendQueue::Clear() {
  pieces_.clear();
  copies_.clear();
  if (copies_.capacity() > kIdleCopyBytes) {
    copies_.shrink_to_fit();
  }
  consumed_copies_ = chunk_bytes_ = frame_bytes_ = 0;
}

}  // namespace wharf::tcp
