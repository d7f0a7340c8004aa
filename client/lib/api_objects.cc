// The C API for clients, workers and regions.
#include <memory>
#include <new>
#include <utility>

#include "client/lib/entry.h"
#include "transport/shm/memfd.h"

namespace wharf::client {
namespace {

constexpr size_t kDefaultUnexpectedBytes = size_t{16} << 20;

Duration ReadDuration(int64_t nanoseconds) {
  Expect(nanoseconds >= WHARF_FOREVER, "a time is negative");
  return nanoseconds == WHARF_FOREVER ? Duration::max() : Duration(nanoseconds);
}

// Builds a handle inside the page that it then owns.
template <typename Handle, typename... Fields>
Handle* MakeHandle(Fields... fields) {
  Mapping page = Mapping::WipedOnFork(sizeof(Handle));
  if (!page) {
    throw Failure::FromErrno("allocating a handle");
  }
  void* storage = page.bytes().data();
  return new (storage) Handle{fields..., std::move(page)};
}

template <typename Make>
wharf_status_t AddRegion(wharf_client* client, wharf_region** out, Make make) {
  return WithClient(client, [&](Attachment& attachment) {
    Expect(out != nullptr, "the place for the region is null");
    auto handle = std::make_unique<wharf_region>();
    *handle = {make(attachment.client), client};
    const std::scoped_lock lock(attachment.mutex);
    attachment.regions.insert(handle.get());
    *out = handle.release();
    return WHARF_OK;
  });
}

// Empty in a child process, which does not have the memory.
std::span<std::byte> MemoryOf(const wharf_region* handle) {
  const bool mapped = handle != nullptr && handle->client->attachment != nullptr;
  return mapped ? handle->owned.bytes : std::span<std::byte>();
}

std::span<wharf_event_t> ReadOutput(wharf_event_t* events, int capacity) {
  Expect(events != nullptr && capacity > 0, "there is no room for an event");
  return {events, static_cast<size_t>(capacity)};
}

}  // namespace

extern "C" {

wharf_status_t wharf_attach(const wharf_attach_options_t* options, wharf_client_t** client) {
  return Guarded([&] {
    Expect(client != nullptr, "the place for the client is null");
    const auto chosen = ReadOptions(options);
    Expect((chosen.flags & ~uint64_t{WHARF_ANNOUNCES_ALL}) == 0, "an attach flag is unknown");
    std::unique_ptr<Attachment> attachment(
        new Attachment{{chosen.runtime_dir != nullptr ? chosen.runtime_dir : "",
                        ReadDuration(chosen.wait_ns), chosen.flags != 0}});
    *client = MakeHandle<wharf_client>(attachment.get());
    std::ignore = attachment.release();
    return WHARF_OK;
  });
}

void wharf_detach(wharf_client_t* client) {
  if (client == nullptr || client->attachment == nullptr) {
    return;
  }
  const std::unique_ptr<Attachment> attachment(client->attachment);
  while (!attachment->workers.empty()) {
    wharf_worker_destroy(*attachment->workers.begin());
  }
  for (wharf_region* region : attachment->regions) {
    // Unlike a memfd, device memory is gone at once, so peers must lose it first.
    if (region->owned.registration) {
      attachment->client.RemoveRegion(region->owned);
    }
    delete region;
  }
  const Mapping page = std::move(client->page);
}

wharf_status_t wharf_worker_create(wharf_client_t* client, const wharf_worker_options_t* options,
                                   wharf_worker_t** worker) {
  return WithClient(client, [&](Attachment& attachment) {
    Expect(worker != nullptr, "the place for the worker is null");
    const auto chosen = ReadOptions(options);
    WorkerOptions settings{.spin = {}, .max_unexpected_bytes = kDefaultUnexpectedBytes};
    if (chosen.spin_ns != 0) {
      settings.spin = ReadDuration(chosen.spin_ns == WHARF_NO_SPIN ? 0 : chosen.spin_ns);
    }
    if (chosen.max_unexpected_bytes != 0) {
      settings.max_unexpected_bytes = chosen.max_unexpected_bytes;
    }
    WorkerPapers papers = WorkerPapers::Make();
    WorkerAttachment given = attachment.client.AttachWorker(papers);
    auto made =
        std::make_unique<Worker>(attachment.client, std::move(papers), std::move(given), settings);
    const std::scoped_lock lock(attachment.mutex);
    *worker = *attachment.workers.insert(MakeHandle<wharf_worker>(made.get(), client)).first;
    std::ignore = made.release();
    return WHARF_OK;
  });
}

void wharf_worker_destroy(wharf_worker_t* worker) {
  if (worker == nullptr || worker->worker == nullptr) {
    return;
  }
  delete worker->worker;
  Attachment& attachment = *worker->client->attachment;
  const std::scoped_lock lock(attachment.mutex);
  attachment.workers.erase(worker);
  const Mapping page = std::move(worker->page);
}

const char* wharf_worker_address(const wharf_worker_t* worker) {
  return worker != nullptr && worker->worker != nullptr ? worker->worker->address.c_str() : nullptr;
}

int wharf_progress(wharf_worker_t* worker, wharf_event_t* events, int capacity) {
  return WithWorker(worker,
                    [&](Worker& self) { return self.Progress(ReadOutput(events, capacity)); });
}

int wharf_wait(wharf_worker_t* worker, wharf_event_t* events, int capacity, int64_t timeout_ns) {
  return WithWorker(worker, [&](Worker& self) {
    return self.Wait(ReadOutput(events, capacity), ReadDuration(timeout_ns));
  });
}

int wharf_worker_fd(const wharf_worker_t* worker) {
  return WithWorker(worker, [](Worker& self) { return self.loop.fd(); });
}

wharf_status_t wharf_arm(wharf_worker_t* worker) {
  return WithWorker(worker,
                    [](Worker& self) { return self.ArmDescriptor() ? WHARF_OK : WHARF_ERR_BUSY; });
}

void wharf_wake(wharf_worker_t* worker) {
  if (worker != nullptr && worker->worker != nullptr) {
    worker->worker->Wake();
  }
}

wharf_status_t wharf_worker_query(const wharf_worker_t* worker, wharf_worker_stats_t* stats) {
  return WithWorker(worker, [&](Worker& self) {
    WriteInfo({.size = 0,
               .endpoints = self.endpoints.size(),
               .endpoint_extensions = self.endpoints.extension_count(),
               .channels = self.channels.size(),
               .pending_operations = self.operations.size() + self.inbox.posted_count() +
                                     self.exports.revocations_pending(),
               .unexpected_messages = self.inbox.unexpected_count(),
               .unexpected_bytes = self.inbox.unexpected_bytes(),
               .bulk_bytes_copied = self.bulk_bytes_copied,
               .gpu_bytes_staged = self.copier.gpu_bytes_copied - self.copier.gpu_bytes_ipc,
               .gpu_bytes_ipc = self.copier.gpu_bytes_ipc,
               .gpu_bytes_nic = self.copier.gpu_bytes_nic,
               .gpu_registrations = self.client.registrations().size(),
               .driver_lookups = self.locator.driver_lookups()},
              stats);
    return WHARF_OK;
  });
}

wharf_status_t wharf_region_allocate(wharf_client_t* client, size_t length,
                                     wharf_region_t** region) {
  return AddRegion(client, region, [&](Client& self) {
    return self.AddRegion(CreateMemfd("wharf-region", length).get());
  });
}

wharf_status_t wharf_region_allocate_device(wharf_client_t* client, int device, size_t length,
                                            wharf_region_t** region) {
  return AddRegion(client, region,
                   [&](Client& self) { return self.AddDeviceRegion(device, length); });
}

wharf_status_t wharf_region_import(wharf_client_t* client, int memfd, wharf_region_t** region) {
  return AddRegion(client, region, [&](Client& self) { return self.AddRegion(memfd); });
}

void* wharf_region_data(const wharf_region_t* region) { return MemoryOf(region).data(); }

size_t wharf_region_size(const wharf_region_t* region) { return MemoryOf(region).size(); }

wharf_status_t wharf_region_free(wharf_region_t* region) {
  if (region == nullptr) {
    return WHARF_OK;
  }
  return WithClient(region->client, [&](Attachment& attachment) {
    if (!attachment.client.RemoveRegion(region->owned)) {
      return WHARF_ERR_BUSY;
    }
    const std::unique_ptr<wharf_region> freed(region);
    const std::scoped_lock lock(attachment.mutex);
    attachment.regions.erase(region);
    return WHARF_OK;
  });
}

}  // extern "C"

}  // namespace wharf::client
