// A byte stream over one endpoint.
//
// The sender sends chunks, then an empty one to end the stream. The listener answers with an empty
// chunk once it has written everything. Either side that fails says why and leaves.
#ifndef WHARF_CLIENT_TOOLS_CAT_STREAM_H_
#define WHARF_CLIENT_TOOLS_CAT_STREAM_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>

#include "client/tools/common/failure.h"
#include "wharf/wharf.hpp"

namespace wharf::tools {

inline constexpr uint64_t kChunkTag = kPartingWordsTag + 1;

struct Chunk {
  MutableBytes buffer;
  size_t length = 0;
  Status status = WHARF_OK;  // Of its last send or receive.
};

// The chunks in flight. They lie in a region, so that a NIC moves them without a copy; it is
// small, because that pins it.
class ChunkRing {
 public:
  static constexpr size_t kChunks = 8;
  static constexpr size_t kChunkBytes = 512 * 1024;

  explicit ChunkRing(const Client& client) : region_(client.AllocateRegion(kChunks * kChunkBytes)) {
    for (size_t i = 0; i < kChunks; ++i) {
      chunks_[i].buffer = region_.bytes().subspan(i * kChunkBytes, kChunkBytes);
    }
  }

  Chunk& current() { return chunks_[position_]; }
  void Advance() { position_ = (position_ + 1) % kChunks; }

 private:
  Region region_;
  std::array<Chunk, kChunks> chunks_;
  size_t position_ = 0;
};

// Shows `bytes` and their rate, unless the data itself passes through a terminal on `data_fd`.
std::jthread ShowBytes(const char* verb, const std::atomic<uint64_t>& bytes, int data_fd);

// Sends standard input, and returns once the listener has written all of it.
void SendStream(const std::string& address, const std::string& traffic_class);

// Writes the first sender's stream to standard output.
void ReceiveStream(const std::string& name);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_CAT_STREAM_H_
