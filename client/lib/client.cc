#include "client/lib/client.h"

#include <fcntl.h>

#include <chrono>
#include <thread>
#include <utility>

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

}  // namespace

Client::Client(const std::string& runtime_dir, Duration patience) {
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

std::unique_ptr<Region> Client::AddRegion(int memfd) {
  const std::scoped_lock lock(mutex_);
  auto region = std::make_unique<Region>(*connection_, memfd);
  regions_.Add(*region);
  return region;
}

bool Client::RemoveRegion(Region& region) {
  if (!regions_.Remove(region)) {
    return false;
  }
  const std::scoped_lock lock(mutex_);
  connection_->Tell(wire::RemoveRegion{region.id});
  return true;
}

}  // namespace wharf::client
