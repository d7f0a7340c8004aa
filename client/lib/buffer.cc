#include "client/lib/buffer.h"

#include <algorithm>
#include <cstdint>

#include "proto/status.h"

namespace wharf::client {

size_t TotalLength(std::span<const iovec> parts) {
  size_t total = 0;
  for (const iovec& part : parts) {
    if ((part.iov_base == nullptr && part.iov_len != 0) || part.iov_len > PTRDIFF_MAX - total) {
      throw Failure(WHARF_ERR_INVALID_ARGUMENT, "a buffer is null, or impossibly long");
    }
    total += part.iov_len;
  }
  return total;
}

Buffer::Buffer(std::span<const iovec> parts) : size_(TotalLength(parts)) {
  if (parts.size() <= 1) {
    data_ = parts.empty() ? nullptr : static_cast<std::byte*>(parts[0].iov_base);
    return;
  }
  scattered_ = std::make_unique<Scattered>();
  size_t end = 0;
  for (const iovec& part : parts) {
    end += part.iov_len;
    scattered_->parts.emplace_back(static_cast<std::byte*>(part.iov_base), part.iov_len);
    scattered_->ends.push_back(end);
  }
}

std::span<std::byte> Buffer::PieceAt(size_t offset, size_t limit) const {
  if (!scattered_) {
    return {data_ + offset, limit};
  }
  const auto end = std::ranges::upper_bound(scattered_->ends, offset);
  const auto index = static_cast<size_t>(end - scattered_->ends.begin());
  return scattered_->parts[index].last(*end - offset).first(std::min(limit, *end - offset));
}

void Buffer::Scatter(size_t offset, Bytes from) {
  for (size_t done = 0; done < from.size();) {
    const std::span<std::byte> piece = PieceAt(offset + done, from.size() - done);
    CopyBytes(piece.data(), from.subspan(done, piece.size()));
    done += piece.size();
  }
}

void Buffer::Read(size_t offset, std::span<std::byte> into) {
  for (size_t done = 0; done < into.size();) {
    const Bytes piece = PieceAt(offset + done, into.size() - done);
    CopyBytes(&into[done], piece);
    done += piece.size();
  }
}

}  // namespace wharf::client
