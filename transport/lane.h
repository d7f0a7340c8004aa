// The seam between a link, which makes delivery reliable, and the transport that carries it.
#ifndef WHARF_TRANSPORT_LANE_H_
#define WHARF_TRANSPORT_LANE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "transport/os/event_loop.h"

namespace wharf {

// No lane carries a longer frame or chunk.
inline constexpr size_t kMaxFrameBytes = size_t{256} << 10;
inline constexpr size_t kMaxChunkBytes = size_t{1} << 20;

struct MemoryKeys {
  uint32_t local = 0;
  uint32_t remote = 0;
};

// Keeps memory registered with the node's RDMA devices: for local writes and remote reads, never
// for remote writes. Its destructor blocks.
class Registration {
 public:
  virtual ~Registration() = default;
  virtual MemoryKeys keys(size_t device_index) const = 0;
};

class MemoryRegistrar {
 public:
  // Blocks; any thread but the engine's.
  virtual absl::StatusOr<std::unique_ptr<Registration>> Register(std::span<std::byte> memory) = 0;
  // The same for the start of a dma-buf, which work requests then find at `addresses`.
  virtual absl::StatusOr<std::unique_ptr<Registration>> RegisterDmaBuf(
      int dma_buf, std::span<std::byte> addresses) = 0;

 protected:
  ~MemoryRegistrar() = default;
};

struct LaneDescription {
  std::string transport;  // "rc", "dc", "srd", "ud", "tcp"
  std::string device;     // "mlx5_0:1"; empty for TCP
  std::string local;      // GID and QP number, or socket address
  std::string remote;
  uint32_t mtu_bytes = 0;
  uint8_t dscp = 0;
};

struct LaneTraits {
  size_t max_frame_bytes = 0;
  // Whether the destination fetches chunks with ReadChunk(). If not, the source uses SendChunk().
  bool pulls = false;
  size_t device_index = 0;  // For Registration::keys().
};

// Called from the event loop, never from inside a Lane method. Any callback may call any Lane
// method, Stop() included; the lane outlives the callback.
class LaneReceiver {
 public:
  // One whole frame, valid during the call, at any alignment.
  virtual void OnFrame(std::span<const std::byte> frame) = 0;
  // Where the chunk that the peer is sending goes: `length` bytes, or null to discard it.
  virtual std::byte* OnChunkArriving(uint64_t ordinal, size_t length) = 0;
  // A chunk that was sent or read is whole, or wholly discarded. Chunks finish in order.
  virtual void OnChunkFinished(uint64_t ordinal) = 0;
  // Something that was refused may fit now.
  virtual void OnLaneWritable() = 0;
  // Another lane would be better, or has to be tried. This one carries on as well as it can.
  virtual void OnLaneOutdated(const char* /*reason*/) {}
  // The lane is useless from now on. kDataLoss means that what arrived was corrupt.
  virtual void OnLaneError(absl::Status error) = 0;

 protected:
  ~LaneReceiver() = default;
};

// Carries frames and chunks to one peer, in order, until it fails. It is built off the engine,
// used on the engine from Start() to Stop(), and destroyed off the engine again. Once it is
// destroyed, neither this NIC nor the peer can touch any memory through it.
class Lane {
 public:
  virtual ~Lane() = default;

  virtual LaneDescription Describe() const = 0;
  virtual LaneTraits traits() const = 0;

  // What arrived earlier is delivered after this, or held back by the transport's retries.
  virtual absl::Status Start(EventLoop& loop, LaneReceiver& receiver) = 0;
  // No callback follows.
  virtual void Stop() = 0;

  // The next three queue work, or return false and promise OnLaneWritable().

  // The frame is `header` then `payload`. The header is copied; the payload stays valid until
  // Flush() returns.
  virtual bool SendFrame(std::span<const std::byte> header, std::span<const std::byte> payload) = 0;
  // `data` stays valid until the peer has it all, or the lane is stopped.
  virtual bool SendChunk(uint64_t ordinal, std::span<const std::byte> data) = 0;
  // `into` stays valid until OnChunkFinished(), or the lane is destroyed.
  virtual bool ReadChunk(uint64_t ordinal, std::span<std::byte> into, uint32_t local_key,
                         uint64_t remote_address, uint32_t remote_key) = 0;

  // Hands all queued work over with one doorbell or system call. The lane finishes by itself what
  // did not fit.
  virtual void Flush() = 0;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_LANE_H_
