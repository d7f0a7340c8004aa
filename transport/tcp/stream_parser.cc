#include "transport/tcp/stream_parser.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace wharf::tcp {
namespace {

std::span<const std::byte> TakeUpTo(std::span<const std::byte>& bytes, size_t count) {
  const std::span<const std::byte> taken = bytes.first(std::min(count, bytes.size()));
  bytes = bytes.subspan(taken.size());
  return taken;
}

}  // namespace

absl::Status StreamParser::Parse(std::span<const std::byte> bytes) {
  while (!bytes.empty() && receiver_ != nullptr) {
    if (missing_bytes_ > 0) {
      const std::span<const std::byte> body = TakeUpTo(bytes, missing_bytes_);
      if (destination_ != nullptr) {
        std::memcpy(destination_, body.data(), body.size());
      }
      Filled(body.size());
    } else if (absl::Status status = BeginItem(bytes); !status.ok()) {
      return status;
    }
  }
  return absl::OkStatus();
}

void StreamParser::Filled(size_t bytes) {
  missing_bytes_ -= bytes;
  if (missing_bytes_ == 0) {
    FinishItem();
  } else if (destination_ != nullptr) {
    destination_ += bytes;
  }
}

void StreamParser::Trim() {
  if (missing_bytes_ == 0) {
    split_frame_.reset();
    split_frame_capacity_ = 0;
  }
}

bool StreamParser::TakeHeader(std::span<const std::byte>& bytes, size_t header_bytes) {
  if (header_bytes_ < header_bytes) {
    const std::span<const std::byte> part = TakeUpTo(bytes, header_bytes - header_bytes_);
    std::ranges::copy(part, reinterpret_cast<std::byte*>(&header_) + header_bytes_);
    header_bytes_ += part.size();
  }
  return header_bytes_ >= header_bytes;
}

absl::Status StreamParser::BeginItem(std::span<const std::byte>& bytes) {
  if (!TakeHeader(bytes, sizeof(Prefix))) {
    return absl::OkStatus();
  }
  const auto [kind, length] = header_.prefix;
  if (kind == ItemKind::kFrame && length <= kMaxFrameBytes) {
    BeginFrame(bytes);
  } else if (kind == ItemKind::kChunk && length <= kMaxChunkBytes) {
    if (TakeHeader(bytes, sizeof(ChunkHeader))) {
      BeginChunk();
    }
  } else {
    return absl::DataLossError(absl::StrCat("the TCP stream is corrupt: an item of kind ",
                                            static_cast<uint32_t>(kind), " and ", length,
                                            " bytes"));
  }
  return absl::OkStatus();
}

void StreamParser::BeginFrame(std::span<const std::byte>& bytes) {
  const size_t length = header_.prefix.length_bytes;
  header_bytes_ = 0;
  if (bytes.size() >= length) {
    receiver_->OnFrame(TakeUpTo(bytes, length));
    return;
  }
  if (split_frame_capacity_ < length) {
    split_frame_capacity_ = std::bit_ceil(length);
    split_frame_ = std::make_unique_for_overwrite<std::byte[]>(split_frame_capacity_);
  }
  destination_ = split_frame_.get();
  missing_bytes_ = length;
}

void StreamParser::BeginChunk() {
  header_bytes_ = 0;
  missing_bytes_ = header_.prefix.length_bytes;
  destination_ = receiver_->OnChunkArriving(header_.ordinal, missing_bytes_);
  if (missing_bytes_ == 0 && receiver_ != nullptr) {
    FinishItem();
  }
}

void StreamParser::FinishItem() {
  destination_ = nullptr;
  if (header_.prefix.kind == ItemKind::kFrame) {
    receiver_->OnFrame({split_frame_.get(), header_.prefix.length_bytes});
  } else {
    receiver_->OnChunkFinished(header_.ordinal);
  }
}

}  // namespace wharf::tcp
