#include "client/lib/client.h"

#include <fcntl.h>

#include <chrono>
#include <thread>
#include <utility>

#include "client/lib/locator.h"
#include "proto/attach_records.h"
#include "proto/runtime_dir.h"
#include "proto/segments.h"
#include "proto/status.h"
#include "transport/os/unix_socket.h"
#include "transport/shm/memfd.h"

namespace wharf::client {
namespace {

constexpr Duration kHelloTimeout = std::chrono::seconds(5);
constexpr Duration kRetryPause = std::chrono::milliseconds(10);

AddressRange AddressesOf(Bytes bytes) {
  return {reinterpret_cast<uintptr_t>(bytes.data()), bytes.size()};
}

}  // namespace

Client::Client(const std::string& runtime_dir, Duration patience, bool announces_all)
    : ranges_(announces_all) {
  const TimePoint deadline = After(Clock::now(), patience);
  for (;;) {
    try {
      Attach(runtime_dir.empty() ? FindRuntimeDir() : runtime_dir);
      return;
    } catch (const Failure& failure) {
      const bool absent =
          failure.status() == WHARF_ERR_NO_DAEMON || failure.status() == WHARF_ERR_DAEMON_LOST;
      if (!absent || Clock::now() >= deadline) {
        throw;
      }
    }
    std::this_thread::sleep_for(kRetryPause);
  }
}

void Client::Attach(const std::string& runtime_dir) {
  const std::string path = runtime_dir + "/" + kAttachSocket;
  Fd socket = ConnectForPackets(path);
  if (!socket && (errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN)) {
    throw Failure(WHARF_ERR_NO_DAEMON, "wharfd is not running: nothing answers at " + path +
                                           "; start it, or set WHARF_RUNTIME_DIR");
  }
  if (!socket) {
    throw Failure::FromErrno("connecting to wharfd at " + path);
  }
  connection_.emplace(std::move(socket));
  // Without /proc this process shares memory with no other.
  const Fd pid_namespace(open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC));
  auto welcome = connection_->Call(
      wire::Hello{kAttachVersions, kAttachFeatures},
      {.fd = pid_namespace.get(), .fds_expected = 1, .deadline = Clock::now() + kHelloTimeout});
  daemon_ = std::move(welcome.fds[0]);
  node_address_ = std::move(welcome.text);
}

WorkerAttachment Client::AttachWorker() {
  const Fd memfd = CreateMemfd("wharf-worker", sizeof(WorkerSegment));
  SealAndFill(memfd.get());
  Mapping segment = MapMemfd(memfd.get(), Pages::kAllPresent);
  const std::scoped_lock lock(mutex_);
  auto made = connection_->Call(wire::CreateWorker{}, {.fd = memfd.get(), .fds_expected = 3});
  return {made.body.worker, std::move(segment),
          Doorbell::ToDaemon(std::move(made.fds[0]), std::move(made.fds[1])),
          std::move(made.fds[2])};
}

OwnedRegion Client::AddRegion(int memfd) {
  const std::scoped_lock lock(mutex_);
  auto region = std::make_unique<HostRegion>(*connection_, memfd);
  ranges_.Add({AddressesOf(region->bytes), WHARF_MEMORY_HOST, WHARF_UNKNOWN_DEVICE, region.get()});
  return {.bytes = region->bytes, .host = std::move(region)};
}

OwnedRegion Client::AddDeviceRegion(int device, size_t length) {
  CheckMemoryType(WHARF_MEMORY_DEVICE, device, gpu_driver_);
  if (length == 0 || length > kMaxMemfdBytes) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, "a region has between 1 byte and 1 TiB");
  }
  const Location where = gpu_driver_->Assume(WHARF_MEMORY_DEVICE, device);
  GpuHold memory = gpu_driver_->Allocate(where, length);
  const std::span bytes(memory.get(), length);
  UseOf<Registration> registration = registrations_.Acquire(where, bytes);
  if (!registration) {
    throw Failure(WHARF_ERR_LIMIT, "the client has too many GPU allocations in use");
  }
  if (registration->refusal != WHARF_OK) {
    throw Failure(registration->refusal, registration->why_staged);
  }
  ranges_.Add({AddressesOf(bytes), WHARF_MEMORY_DEVICE, where.device, registration.get()});
  return {bytes, nullptr, std::move(memory), std::move(registration)};
}

bool Client::RemoveRegion(OwnedRegion& owned) {
  const Region* region = &owned.region();
  if (owned.host ? region->uses.load(std::memory_order_acquire) != 0
                 : !registrations_.Remove(owned.registration)) {
    return false;
  }
  ranges_.Remove(AddressesOf(owned.bytes).start, region);
  if (owned.host) {
    const std::scoped_lock lock(mutex_);
    connection_->Tell(wire::RemoveRegion{region->id});
  }
  return true;
}

}  // namespace wharf::client
