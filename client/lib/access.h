// One-sided operations, and the flushes and fences that order them. All ordering is done here, at
// the initiator, by waiting for results, so it holds whichever paths the operations took.
#ifndef WHARF_CLIENT_LIB_ACCESS_H_
#define WHARF_CLIENT_LIB_ACCESS_H_

#include <cstdint>
#include <optional>
#include <span>

#include "client/lib/endpoint_table.h"
#include "proto/access_records.h"
#include "wharf/wharf.h"

namespace wharf::client {

struct Worker;

struct Access {
  wharf_event_type_t type;  // WHARF_EVENT_PUT, WHARF_EVENT_GET or WHARF_EVENT_ATOMIC.
  // An atomic has one block, of its word's size, whose `local` may be null.
  std::span<const wharf_block_t> blocks;
  wire::AtomicOperation atomic{};
  std::optional<uint64_t> notification{};
  bool notifies_alone = false;
};

// The endpoint is open.
wharf_status_t StartAccess(Worker& worker, wharf_endpoint_t id, Endpoint& endpoint,
                           const Access& access, void* context);
wharf_status_t StartFlush(Worker& worker, wharf_endpoint_t id, Endpoint& endpoint, void* context);
void Fence(Worker& worker, Endpoint& endpoint);

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_ACCESS_H_
