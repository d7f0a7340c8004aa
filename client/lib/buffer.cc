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

Buffer::Buffer(std::span<const iovec> parts, Locator& locator, Copier& copier)
    : size_(TotalLength(parts)) {
  size_t end = 0;
  for (const iovec& part : parts) {
    auto* const start = static_cast<std::byte*>(part.iov_base);
    const Location where = locator.Locate(start, part.iov_len);
    if (parts.size() == 1 && where.is_host()) {
      data_ = start;
      return;
    }
    if (!details_) {
      details_.reset(new Details{copier});
    }
    end += part.iov_len;
    details_->parts.push_back({{start, part.iov_len}, where, end});
    details_->earlier.Include(where, copier.order);
    if (where.on_gpu()) {
      details_->gpu = where;
    }
  }
}

[[gnu::noinline]] void Buffer::DeleteDetails::operator()(Details* details) const { delete details; }

Buffer::Part Buffer::PieceAt(size_t offset, size_t limit) const {
  Part piece = *std::ranges::upper_bound(details_->parts, offset, {}, &Part::end);
  piece.bytes = piece.bytes.last(piece.end - offset).first(std::min(limit, piece.end - offset));
  return piece;
}

bool Buffer::Scatter(size_t offset, Bytes from) {
  for (size_t done = 0; done < from.size();) {
    const Part piece = PieceAt(offset + done, from.size() - done);
    details_->copier.Add(piece.where, piece.bytes.data(), from.subspan(done, piece.bytes.size()));
    done += piece.bytes.size();
  }
  return details_->copier.Finish();
}

bool Buffer::Read(size_t offset, std::span<std::byte> into) {
  if (!details_) {
    CopyBytes(into.data(), {data_ + offset, into.size()});
    return true;
  }
  for (size_t done = 0; done < into.size();) {
    const Part piece = PieceAt(offset + done, into.size() - done);
    details_->copier.Add(piece.where, &into[done], piece.bytes);
    done += piece.bytes.size();
  }
  return details_->copier.Finish();
}

}  // namespace wharf::client
