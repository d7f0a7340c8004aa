// Requests that daemons carry out themselves, so that the target process need not. A request that
// is well formed but wrong fails alone, before it comes near a lane. A malformed one throws
// ProtocolViolation at the daemon of the worker that made it.
#ifndef WHARF_DAEMON_ENGINE_ONE_SIDED_H_
#define WHARF_DAEMON_ENGINE_ONE_SIDED_H_

#include "daemon/engine/channel.h"
#include "daemon/engine/counters.h"
#include "daemon/engine/link.h"
#include "daemon/engine/memory.h"
#include "proto/record.h"

namespace wharf::daemon {

// From the channel's own worker: Put, Get, Atomic, Push, Pull or OpenSink.
void StartRequest(Channel& channel, const Record& record);
// Takes no more bytes, and answers once those on their way have landed.
void FailSink(Channel& channel, wire::RequestId request, wharf_status_t status);

// From the peer's daemon.
void ServeInline(const Memory& memory, Channel& channel, const Record& record, Counters& counters);
void ServePull(const Memory& memory, Channel& channel, const wire::PullRequest& request);
// `channel` is null if it has closed.
IncomingChunk CheckOffer(const Memory& memory, Channel* channel, const wire::Offer& offer);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_ONE_SIDED_H_
