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
#include "transport/os/random.h"
#include "transport/os/unix_socket.h"
#include "transport/shm/memfd.h"

namespace wharf::client {
namespace {

constexpr Duration kHelloTimeout = std::chrono::seconds(5);
constexpr Duration kRetryPause = std::chrono::milliseconds(10);
constexpr int kQuotaTries = 5;

// Leaves half of the process's descriptors to the application.
Fd CopyIfPlentiful(int fd) {
  Fd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  return copy.get() < sysconf(_SC_OPEN_MAX) / 2 ? std::move(copy) : Fd();
}

bool AddAgain(Connection& connection, const HostRegion& region) {
  // A node's clients all come back at once, and may meet their tenant's setup_rate.
  for (int tries = 1; region.memfd; ++tries) {
    try {
      connection.Call(wire::AddRegion{region.id}, {.fd = region.memfd.get()});
      return true;
    } catch (const Failure& failure) {
      if (failure.status() != WHARF_ERR_QUOTA || tries == kQuotaTries) {
        break;
      }
    }
    std::this_thread::sleep_for(kRetryPause);
  }
  return false;
}

AddressRange AddressesOf(Bytes bytes) {
  return {reinterpret_cast<uintptr_t>(bytes.data()), bytes.size()};
}

}  // namespace

Client::Client(const std::string& runtime_dir, Duration patience, bool announces_all)
    : ranges_(announces_all) {
  const TimePoint deadline = After(Clock::now(), patience);
  for (;;) {
    try {
      runtime_dir_ = runtime_dir.empty() ? FindRuntimeDir() : runtime_dir;
      node_address_ = Attach();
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

std::string Client::Attach() {
  const std::string path = runtime_dir_ + "/" + kAttachSocket;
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
  daemon_ = std::make_shared<const Fd>(std::move(welcome.fds[0]));
  return std::move(welcome.text);
}

void Client::StayAttached() {
  const std::scoped_lock attach_lock(attach_mutex_);
  std::unique_lock lock(mutex_);
  if (!connection_->is_closed()) {
    return;
  }
  try {
    if (const std::string address = Attach(); address != node_address_) {
      throw Failure(WHARF_ERR_DAEMON_LOST, "it has come back at another address, " + address);
    }
  } catch (const Failure& failure) {
    connection_->Close();
    throw Failure(WHARF_ERR_DAEMON_LOST, std::string("wharfd was lost: ") + failure.what());
  }
  for (HostRegion* region : host_regions_) {
    if (!AddAgain(*connection_, *region) && !connection_->is_closed()) {
      // From now on it is memory like any other.
      ranges_.Remove(AddressesOf(region->bytes).start, region);
    }
  }
  lock.unlock();
  registrations_.AddAgain();
}

WorkerPapers WorkerPapers::Make() {
  Fd memfd = CreateMemfd("wharf-worker", sizeof(WorkerSegment));
  SealAndFill(memfd.get());
  Mapping segment = MapMemfd(memfd.get(), Pages::kAllPresent);
  return {{RandomId(), RandomId()}, std::move(memfd), std::move(segment)};
}

WorkerAttachment Client::AttachWorker(const WorkerPapers& papers, ChannelId highest_channel) {
  StayAttached();
  const std::scoped_lock lock(mutex_);
  auto made = connection_->Call(wire::CreateWorker{papers.secret, highest_channel},
                                {.fd = papers.memfd.get(), .fds_expected = 3});
  return {made.body.worker,
          Doorbell::ToDaemon(std::move(made.fds[0]), std::move(made.fds[1]), daemon_),
          std::move(made.fds[2])};
}

OwnedRegion Client::AddRegion(int memfd) {
  StayAttached();
  const std::scoped_lock lock(mutex_);
  auto region = std::make_unique<HostRegion>(*connection_, memfd);
  ranges_.Add({AddressesOf(region->bytes), WHARF_MEMORY_HOST, WHARF_UNKNOWN_DEVICE, region.get()});
  region->memfd = CopyIfPlentiful(memfd);
  host_regions_.insert(region.get());
  return {.bytes = region->bytes, .host = std::move(region)};
}

OwnedRegion Client::AddDeviceRegion(int device, size_t length) {
  CheckMemoryType(WHARF_MEMORY_DEVICE, device, gpu_driver_);
  if (length == 0 || length > kMaxMemfdBytes) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, "a region has between 1 byte and 1 TiB");
  }
  StayAttached();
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
  ranges_.Add(
      {AddressesOf(bytes), WHARF_MEMORY_DEVICE, where.device, registration.get(), where.context});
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
    host_regions_.erase(owned.host.get());
    connection_->Tell(wire::RemoveRegion{region->id});
  }
  return true;
}

}  // namespace wharf::client
