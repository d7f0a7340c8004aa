// Requests on attach.sock, and on the connection that each worker gets. Each packet is one record.
// The daemon replies with a kAnswer record whose body is the request's Answer, or with a Refusal.
#ifndef WHARF_PROTO_ATTACH_RECORDS_H_
#define WHARF_PROTO_ATTACH_RECORDS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "proto/access_records.h"
#include "proto/daemon_records.h"
#include "proto/record.h"
#include "proto/version.h"

namespace wharf::wire {

// Payload: the cause.
struct Refusal {
  static constexpr RecordType kType = RecordType::kRefusal;
  int32_t status;
};

struct Done {};

// Comes first. Its layout, and Refusal's, are the same in every version.
// Descriptor: the client's PID namespace, which the daemon could not see without ptrace rights.
struct Hello {
  static constexpr RecordType kType = RecordType::kHello;
  VersionRange versions;
  uint64_t features;

  // Payload: the node's HOST:PORT, if it has one. Descriptor: the daemon's pidfd.
  struct Answer {
    uint64_t version;
    uint64_t features;
  };
};

// Descriptor: a sealed memfd that holds a WorkerSegment.
struct CreateWorker {
  static constexpr RecordType kType = RecordType::kCreateWorker;
  // The worker's id is a hash of this. So it gets the same from the next daemon, and nobody else
  // can.
  std::array<uint64_t, 2> secret;
  // Of the channels that it has kept from earlier daemons.
  uint64_t highest_channel;

  // Descriptors: the doorbell's socket and eventfd, and the worker's own connection. Closing that
  // ends the worker, and the doorbell hangs up once the daemon holds none of the worker's buffers.
  struct Answer {
    uint64_t worker;
  };
};

// Descriptor: a sealed memfd with all its pages allocated.
struct AddRegion {
  static constexpr RecordType kType = RecordType::kAddRegion;
  using Answer = Done;
  uint64_t region;  // Random, and the same for the next daemon.
};

// A GPU driver's handle for another process. The daemon passes it on as it would a memfd.
using GpuTicket = std::array<std::byte, 64>;

// Whole pages of device memory, which no CPU can touch.
struct GpuPages {
  uint64_t address;  // In their owner, whose own workers cannot use the ticket.
  uint64_t length;
  uint32_t process;        // The owner, in the PID namespace of those who may map them.
  uint32_t ticket_offset;  // Where the ticket's allocation starts.
  GpuTicket ticket;
};

// Descriptor: the pages as a dma-buf, if the GPU exports them.
struct AddGpuRegion {
  static constexpr RecordType kType = RecordType::kAddGpuRegion;
  uint64_t region;
  GpuPages pages;

  // Payload: why a dma-buf is not registered with the NIC.
  struct Answer {
    uint64_t on_nic;
  };
};

struct RemoveRegion {
  static constexpr RecordType kType = RecordType::kRemoveRegion;
  using Answer = Done;
  uint64_t region;
};

// ---- The rest are for a worker's connection only.

// Payload: the name.
struct Listen {
  static constexpr RecordType kType = RecordType::kListen;
  using Answer = Done;
  uint64_t listener;
};

// Payload: the name.
struct Unlisten {
  static constexpr RecordType kType = RecordType::kUnlisten;
  using Answer = Done;
};

struct Export {
  static constexpr RecordType kType = RecordType::kExport;
  LocalRange range;
  uint64_t rights;

  struct Answer {
    WindowKey key;
  };
};

struct Revoke {
  static constexpr RecordType kType = RecordType::kRevoke;
  WindowKey key;
  uint64_t operation;

  struct Answer {
    uint64_t pending;  // Whether a Revoked record will follow.
  };
};

// Raises WorkerSegment::endpoint_lease above the worker's number of endpoints.
struct LeaseEndpoints {
  static constexpr RecordType kType = RecordType::kLeaseEndpoints;
  using Answer = Done;
};

struct TakeRings {
  static constexpr RecordType kType = RecordType::kTakeRings;
  ChannelId channel;

  // Descriptors: a memfd that holds a DirectSegment, and the doorbell.
  struct Answer {
    // The sides of the segment to write and to read: the same if a worker talks to itself,
    // which needs no doorbell.
    uint32_t own_side;
    uint32_t peer_side;
  };
};

// The next three need a channel whose ends share memory, and name something of the peer's.

// The answer's descriptor is the region's memfd.
struct MapRegion {
  static constexpr RecordType kType = RecordType::kMapRegion;
  using Answer = Done;
  uint64_t channel;
  uint64_t region;
};

struct MapGpuRegion {
  static constexpr RecordType kType = RecordType::kMapGpuRegion;
  using Answer = GpuPages;
  uint64_t channel;
  uint64_t region;
};

// The answer holds until the key shows in WorkerSegment::revoked_keys.
struct MapWindow {
  static constexpr RecordType kType = RecordType::kMapWindow;
  uint64_t channel;
  WindowKey key;

  struct Answer {
    LocalRange range;
    uint32_t rights;
    uint32_t on_gpu;
  };
};

}  // namespace wharf::wire

#endif  // WHARF_PROTO_ATTACH_RECORDS_H_
