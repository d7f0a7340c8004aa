// The C API for memory types and GPUs.
#include "client/lib/entry.h"

namespace wharf::client {

extern "C" {

wharf_status_t wharf_announce_memory(wharf_client_t* client, const void* data, size_t length,
                                     wharf_memory_type_t type, int device) {
  return WithClient(client, [&](Attachment& attachment) {
    const auto start = reinterpret_cast<uintptr_t>(data);
    Expect(start != 0 && length != 0 && length <= UINTPTR_MAX - start,
           "the range is null, empty or impossibly long");
    GpuDriver* const driver = attachment.client.gpu_driver();
    CheckMemoryType(type, device, driver);
    // A hit must wait for the work of the memory's own context.
    Location where;
    if (type != WHARF_MEMORY_UNKNOWN && type != WHARF_MEMORY_HOST &&
        device != WHARF_UNKNOWN_DEVICE) {
      where = driver->Locate({static_cast<const std::byte*>(data), 1});
      where = where.is_host() ? driver->Assume(type, device) : where;
    }
    Expect(attachment.client.ranges().Add({{start, length}, type, device, nullptr, where.context}),
           "the range overlaps a region, or an announcement that has not been withdrawn");
    return WHARF_OK;
  });
}

wharf_status_t wharf_withdraw_memory(wharf_client_t* client, const void* data) {
  return WithClient(client, [&](Attachment& attachment) {
    const std::optional<size_t> length =
        attachment.client.ranges().Remove(reinterpret_cast<uintptr_t>(data), nullptr);
    const bool released = attachment.client.registrations().Release(
        {static_cast<const std::byte*>(data), length.value_or(1)});
    return length || released ? WHARF_OK : WHARF_ERR_NOT_FOUND;
  });
}

wharf_status_t wharf_state_memory(wharf_worker_t* worker, wharf_memory_type_t type, int device) {
  return WithWorker(worker, [&](Worker& self) {
    self.locator.State(type, device);
    return WHARF_OK;
  });
}

wharf_status_t wharf_order_after(wharf_worker_t* worker, wharf_order_t after, void* handle) {
  return WithWorker(worker, [&](Worker& self) {
    Expect(static_cast<uint32_t>(after) <= WHARF_AFTER_NOTHING, "the order is unknown");
    Expect(after != WHARF_AFTER_EVENT || handle != nullptr, "the event is null");
    self.copier.order = {after, handle};
    return WHARF_OK;
  });
}

wharf_status_t wharf_memory_query(wharf_worker_t* worker, const void* data, size_t length,
                                  wharf_memory_info_t* info) {
  return WithWorker(worker, [&](Worker& self) {
    const Bytes bytes = ReadArray(static_cast<const std::byte*>(data), length);
    const Location where = self.locator.Locate(data, length);
    const UseOf<Registration> registration = self.client.registrations().Acquire(where, bytes);
    self.why_staged.clear();
    if (registration) {
      self.why_staged = registration->why_staged;
    } else if (where.on_gpu()) {
      self.why_staged = "only device memory within one allocation can be registered";
    }
    WriteInfo({.size = 0,
               .type = where.type,
               .device = where.device,
               .paths = registration ? registration->paths : 0,
               .why_staged = self.why_staged.c_str()},
              info);
    return WHARF_OK;
  });
}

}  // extern "C"

}  // namespace wharf::client
