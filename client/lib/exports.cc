#include "client/lib/exports.h"

#include "client/lib/worker.h"
#include "proto/status.h"
#include "transport/os/random.h"

namespace wharf::client {
namespace {

void CheckRights(uint32_t rights) {
  if (rights == 0 || (rights & ~wire::kAllRights) != 0) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT,
                  "rights are one or more of WHARF_READ, WHARF_WRITE and WHARF_ATOMIC");
  }
}

}  // namespace

wharf_handle_t Exports::NumberedHandle(uint64_t number) {
  // No half of a random key is zero.
  return {{number, 0}, UINT64_MAX, wire::kAllRights | WHARF_NEEDS_PROGRESS, 0};
}

wharf_status_t Exports::ExportNumbered(std::span<std::byte> bytes, uint32_t rights,
                                       uint64_t number) {
  CheckRights(rights);
  const wire::WindowKey key = std::to_array(NumberedHandle(number).key);
  const bool is_new = heap_windows_.emplace(key, ExposedMemory{bytes, rights}).second;
  return is_new ? WHARF_OK : WHARF_ERR_NAME_IN_USE;
}

wharf_handle_t Exports::Export(std::span<std::byte> bytes, uint32_t rights) {
  CheckRights(rights);
  wire::WindowKey key;
  uint32_t flags = rights;
  if (const Region* region = worker_.regions.Find(bytes.data(), bytes.size())) {
    const wire::Export request{region->RangeOf(bytes.data(), bytes.size()), rights};
    key = worker_.connection.Call(request).body.key;
  } else if (worker_.regions.Find(bytes.data(), 0) != nullptr) {
    throw Failure(WHARF_ERR_OUT_OF_BOUNDS, "the range runs past the end of its region");
  } else {
    key = {RandomId(), RandomId()};
    heap_windows_[key] = {bytes, rights};
    flags |= WHARF_NEEDS_PROGRESS;
  }
  return {{key[0], key[1]}, bytes.size(), flags, 0};
}

wharf_status_t Exports::Revoke(const wharf_handle_t& handle, void* context) {
  const wire::WindowKey key{handle.key[0], handle.key[1]};
  if ((handle.flags & WHARF_NEEDS_PROGRESS) != 0) {
    return heap_windows_.erase(key) != 0 ? WHARF_OK : WHARF_ERR_STALE_HANDLE;
  }
  const uint64_t operation = revocations_.Insert(context);
  try {
    if (worker_.connection.Call(wire::Revoke{key, operation}).body.pending != 0) {
      return WHARF_PENDING;
    }
  } catch (const Failure&) {
    revocations_.Take(operation);
    throw;
  }
  revocations_.Take(operation);
  return WHARF_OK;
}

void Exports::Serve(Channel& channel, const Record& request) {
  const auto find = [this](const wire::WindowKey& key) {
    const auto entry = heap_windows_.find(key);
    return entry == heap_windows_.end() ? FoundMemory{WHARF_ERR_STALE_HANDLE, {}}
                                        : FoundMemory{WHARF_OK, entry->second};
  };
  ServeAccess(request, find, [&](const wire::Result& result, Bytes payload) {
    channel.Send(MakeRecord(0, result, payload, RecordType::kReply));
  });
}

void Exports::OnRevoked(uint64_t operation, wharf_status_t status) {
  if (const std::optional<void*> context = revocations_.Take(operation)) {
    worker_.events.Push(MakeEvent(WHARF_EVENT_REVOKE, status, *context, 0));
  }
}

void Exports::OnDaemonLost() {
  for (const uint64_t operation : revocations_.ids()) {
    OnRevoked(operation, WHARF_ERR_DAEMON_LOST);
  }
}

}  // namespace wharf::client
