// The C API for handles and one-sided operations.
#include "client/lib/access.h"
#include "client/lib/entry.h"

namespace wharf::client {
namespace {

static_assert(wire::AtomicKind{WHARF_ATOMIC_ADD} == wire::AtomicKind::kFetchAdd &&
              wire::AtomicKind{WHARF_ATOMIC_XOR} == wire::AtomicKind::kXor);

wharf_status_t StartOne(wharf_worker_t* worker, wharf_endpoint_t endpoint, wharf_event_type_t type,
                        const wharf_block_t& block, void* context,
                        const wire::AtomicOperation& atomic = {}) {
  return WithOpenEndpoint(worker, endpoint, [&](Worker& self, Endpoint& record) {
    return StartAccess(self, endpoint, record, {type, {&block, 1}, atomic}, context);
  });
}

}  // namespace

extern "C" {

wharf_status_t wharf_export(wharf_worker_t* worker, void* data, size_t length, uint32_t rights,
                            wharf_handle_t* handle) {
  return WithWorker(worker, [&](Worker& self) {
    Expect(handle != nullptr, "the place for the handle is null");
    *handle = self.exports.Export(ReadArray(static_cast<std::byte*>(data), length), rights);
    return WHARF_OK;
  });
}

wharf_status_t wharf_export_numbered(wharf_worker_t* worker, void* data, size_t length,
                                     uint32_t rights, uint64_t number) {
  return WithWorker(worker, [&](Worker& self) {
    return self.exports.ExportNumbered(ReadArray(static_cast<std::byte*>(data), length), rights,
                                       number);
  });
}

wharf_handle_t wharf_numbered_handle(uint64_t number) { return Exports::NumberedHandle(number); }

wharf_status_t wharf_revoke(wharf_worker_t* worker, const wharf_handle_t* handle, void* context) {
  return WithWorker(worker, [&](Worker& self) {
    Expect(handle != nullptr, "the handle is null");
    return self.exports.Revoke(*handle, context);
  });
}

wharf_status_t wharf_put(wharf_worker_t* worker, wharf_endpoint_t endpoint, const void* data,
                         size_t length, const wharf_handle_t* handle, uint64_t offset,
                         void* context) {
  return StartOne(worker, endpoint, WHARF_EVENT_PUT,
                  {const_cast<void*>(data), length, handle, offset}, context);
}

wharf_status_t wharf_get(wharf_worker_t* worker, wharf_endpoint_t endpoint, void* buffer,
                         size_t length, const wharf_handle_t* handle, uint64_t offset,
                         void* context) {
  return StartOne(worker, endpoint, WHARF_EVENT_GET, {buffer, length, handle, offset}, context);
}

wharf_status_t wharf_put_batch(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                               const wharf_block_t* blocks, size_t count,
                               const wharf_put_options_t* options, void* context) {
  return WithOpenEndpoint(worker, endpoint, [&](Worker& self, Endpoint& record) {
    const auto chosen = ReadOptions(options);
    Expect((chosen.flags & ~uint32_t{WHARF_NOTIFY | WHARF_NOTIFY_ALONE}) == 0,
           "a put flag is unknown");
    Access access{WHARF_EVENT_PUT, ReadArray(blocks, count)};
    if (chosen.flags != 0) {
      access.notification = chosen.immediate;
      access.notifies_alone = (chosen.flags & WHARF_NOTIFY_ALONE) != 0;
    }
    return StartAccess(self, endpoint, record, access, context);
  });
}

wharf_status_t wharf_get_batch(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                               const wharf_block_t* blocks, size_t count, void* context) {
  return WithOpenEndpoint(worker, endpoint, [&](Worker& self, Endpoint& record) {
    return StartAccess(self, endpoint, record, {WHARF_EVENT_GET, ReadArray(blocks, count)},
                       context);
  });
}

wharf_status_t wharf_fetch_add(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                               const wharf_handle_t* handle, uint64_t offset, uint64_t addend,
                               uint64_t* previous, void* context) {
  return StartOne(worker, endpoint, WHARF_EVENT_ATOMIC,
                  {previous, sizeof *previous, handle, offset}, context,
                  {wire::AtomicKind::kFetchAdd, sizeof *previous, addend, 0});
}

wharf_status_t wharf_swap(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                          const wharf_handle_t* handle, uint64_t offset, uint64_t value,
                          uint64_t* previous, void* context) {
  return StartOne(worker, endpoint, WHARF_EVENT_ATOMIC,
                  {previous, sizeof *previous, handle, offset}, context,
                  {wire::AtomicKind::kSwap, sizeof *previous, value, 0});
}

wharf_status_t wharf_compare_swap(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                  const wharf_handle_t* handle, uint64_t offset, uint64_t expected,
                                  uint64_t value, uint64_t* previous, void* context) {
  return StartOne(worker, endpoint, WHARF_EVENT_ATOMIC,
                  {previous, sizeof *previous, handle, offset}, context,
                  {wire::AtomicKind::kCompareSwap, sizeof *previous, value, expected});
}

wharf_status_t wharf_apply_atomic(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                  const wharf_handle_t* handle, uint64_t offset,
                                  const wharf_atomic_t* atomic, void* previous, void* context) {
  if (atomic == nullptr || atomic->kind < WHARF_ATOMIC_ADD || atomic->kind > WHARF_ATOMIC_XOR ||
      (atomic->word_bytes != sizeof(uint32_t) && atomic->word_bytes != sizeof(uint64_t))) {
    return NoteError(WHARF_ERR_INVALID_ARGUMENT,
                     "an atomic needs a known kind, and a word of 4 or 8 bytes");
  }
  return StartOne(worker, endpoint, WHARF_EVENT_ATOMIC,
                  {previous, atomic->word_bytes, handle, offset}, context,
                  {static_cast<wire::AtomicKind>(atomic->kind), atomic->word_bytes, atomic->operand,
                   atomic->expected});
}

wharf_status_t wharf_fence(wharf_worker_t* worker, wharf_endpoint_t endpoint) {
  return WithOpenEndpoint(worker, endpoint, [](Worker& self, Endpoint& record) {
    Fence(self, record);
    return WHARF_OK;
  });
}

}  // extern "C"

}  // namespace wharf::client
