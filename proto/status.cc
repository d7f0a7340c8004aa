#include "proto/status.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace wharf {
namespace {

struct Meaning {
  wharf_status_t status;
  bool retryable;
  const char* text;
};

constexpr auto kMeanings = std::to_array<Meaning>({
    {WHARF_OK, false, "success"},
    {WHARF_PENDING, false, "pending"},
    {WHARF_WOULD_BLOCK, true, "would block"},
    {WHARF_ERR_INVALID_ARGUMENT, false, "invalid argument"},
    {WHARF_ERR_NO_MEMORY, true, "out of memory"},
    {WHARF_ERR_SYSTEM, false, "a system call failed"},
    {WHARF_ERR_LIMIT, true, "a limit is reached"},
    {WHARF_ERR_BUSY, true, "still in use"},
    {WHARF_ERR_FORKED, false, "this belongs to the parent process; attach again"},
    {WHARF_ERR_NOT_FOUND, true, "not found"},
    {WHARF_ERR_CANCELLED, true, "cancelled"},
    {WHARF_ERR_TRUNCATED, false, "the message is longer than the buffer"},
    {WHARF_ERR_QUOTA, true, "a quota is used up"},
    {WHARF_ERR_NO_DAEMON, true, "wharfd is not running"},
    {WHARF_ERR_DAEMON_LOST, true, "the local wharfd is gone"},
    {WHARF_ERR_VERSION, false, "no protocol version in common"},
    {WHARF_ERR_BAD_ADDRESS, false, "malformed address or name"},
    {WHARF_ERR_NAME_IN_USE, true, "the name is in use"},
    {WHARF_ERR_UNKNOWN_NAME, true, "nobody listens on that name"},
    {WHARF_ERR_UNKNOWN_CLASS, false, "unknown traffic class"},
    {WHARF_ERR_UNREACHABLE, true, "the node is unreachable"},
    {WHARF_ERR_CREDENTIALS, false, "the nodes' credentials do not match"},
    {WHARF_ERR_REJECTED, true, "the listener rejected the connection"},
    {WHARF_ERR_CLOSED, false, "the endpoint was closed"},
    {WHARF_ERR_ABORTED, true, "the peer forced the endpoint closed"},
    {WHARF_ERR_PEER_EXITED, true, "the peer exited"},
    {WHARF_ERR_PEER_DAEMON_LOST, true, "the peer's wharfd is gone"},
    {WHARF_ERR_PEER_TIMEOUT, true, "the peer's node stopped answering"},
    {WHARF_ERR_PROTOCOL, false, "corrupt ring or frame"},
    {WHARF_ERR_BAD_ENDPOINT, false, "not an open endpoint of this worker"},
    {WHARF_ERR_EVICTED, false, "ended by an operator"},
    {WHARF_ERR_STALE_HANDLE, false, "the handle is stale or revoked"},
    {WHARF_ERR_FOREIGN_HANDLE, false, "the handle belongs to another client"},
    {WHARF_ERR_ACCESS_DENIED, false, "access denied"},
    {WHARF_ERR_OUT_OF_BOUNDS, false, "the range is out of bounds"},
    {WHARF_ERR_MISALIGNED, false, "an atomic's word is not aligned to its size"},
    {WHARF_ERR_PIN_LIMIT, true, "the memory could not be registered with the NIC"},
    {WHARF_ERR_UNSUPPORTED_MEMORY, false, "not possible with this kind of memory"},
    {WHARF_ERR_GPU, false, "the GPU or its driver failed"},
});

const Meaning* Find(int64_t value) {
  const auto* found = std::ranges::find(kMeanings, value, &Meaning::status);
  return found == kMeanings.end() ? nullptr : found;
}

}  // namespace

const char* StatusString(wharf_status_t status) {
  const Meaning* meaning = Find(status);
  return meaning != nullptr ? meaning->text : "unknown status";
}

bool IsRetryable(wharf_status_t status) {
  const Meaning* meaning = Find(status);
  return meaning != nullptr && meaning->retryable;
}

wharf_status_t StatusFromWire(int64_t value) {
  const Meaning* meaning = Find(value);
  return meaning != nullptr && value <= 0 ? meaning->status : WHARF_ERR_PROTOCOL;
}

Failure Failure::FromErrno(const std::string& doing) {
  const int cause = errno;
  wharf_status_t status = WHARF_ERR_SYSTEM;
  if (cause == ENOMEM || cause == ENOSPC) {
    status = WHARF_ERR_NO_MEMORY;
  } else if (cause == EMFILE || cause == ENFILE) {
    status = WHARF_ERR_LIMIT;
  }
  return {status, doing + ": " + std::generic_category().message(cause)};
}

}  // namespace wharf
