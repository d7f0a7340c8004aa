#include "tests/simulation/stepped_daemon.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <utility>
#include <vector>

#include "proto/runtime_dir.h"
#include "transport/os/unix_socket.h"

namespace wharf::test {

SteppedDaemon::SteppedDaemon(std::string address, daemon::Dialer* dialer, OpenDevices open_devices)
    : identity_{0, "", std::move(address)},
      dialer_(dialer),
      open_devices_(std::move(open_devices)) {
  services_.node_address = identity_.address;
  services_.adopt = [this](auto session) { sessions_.push_back(std::move(session)); };
}

void SteppedDaemon::Start(std::shared_ptr<const daemon::Policy> policy) {
  identity_.node_id = RandomId();
  StartEngine(std::move(policy));
  unlink((directory_ / kAttachSocket).c_str());
  listener_ = ListenForPackets(directory_ / kAttachSocket);
}

void SteppedDaemon::StartEngine(std::shared_ptr<const daemon::Policy> policy) {
  services_.registrar = open_devices_();
  services_.engine =
      &engine_.emplace(std::move(policy), identity_, dialer_, daemon::Drive::kByCaller);
  services_.ledger = &node().ledger();
}

bool SteppedDaemon::Turn() {
  if (!running()) {
    return false;
  }
  std::vector<pollfd> fds{{listener_.get(), POLLIN, 0}};
  for (const auto& session : sessions_) {
    fds.push_back({session->socket(), POLLIN, 0});
  }
  const bool asked = AwaitAny(fds, TimePoint());
  auto session = sessions_.begin();
  for (const pollfd& fd : std::span(fds).subspan(1)) {
    if (fd.revents != 0 && !(*session)->ServeRequest()) {
      (*session)->End();
      session = sessions_.erase(session);
    } else {
      ++session;
    }
  }
  if (fds[0].revents != 0) {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    sessions_.push_back(daemon::Session::OfClient(services_, std::move(socket), "tenant"));
  }
  return engine_->Turn() || asked;
}

daemon::saved::State SteppedDaemon::Inspect() {
  daemon::saved::State state;
  daemon::DescriptorList fds;
  daemon::Handover::Save(node(), state, fds);
  return state;
}

// A process that ends runs no destructor. Here they run, on memory that is no longer the clients'.
void SteppedDaemon::DestroyEngine(bool released) {
  daemon::Registry& registry = node().registry();
  for (const uint64_t client : registry.client_ids()) {
    for (const uint64_t worker : registry.GetClient(client).workers) {
      WorkerSegment& segment = registry.GetWorker(worker).segment();
      segment.released = released ? 1 : 0;
      if (mmap(&segment, sizeof segment, PROT_READ | PROT_WRITE,
               MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) {
        std::abort();
      }
    }
  }
  engine_.reset();
}

void SteppedDaemon::Kill() {
  if (running()) {
    listener_ = Fd();
    // Clients would otherwise wait for this very process to exit.
    DestroyEngine(/*released=*/true);
    sessions_.clear();
  }
}

void SteppedDaemon::HandOver(const std::function<void(std::string&)>& edit) {
  const auto policy = std::make_shared<const daemon::Policy>(node().policy());
  daemon::Handover::Freeze(node());
  daemon::saved::State state;
  daemon::DescriptorList fds;
  daemon::Handover::Save(node(), state, fds);
  std::string encoded = daemon::Encode(state);
  if (edit) {
    edit(encoded);
  }
  const Fd parcel = daemon::PackParcel(encoded, fds);

  // The old engine hangs up on its sockets, so they are put out of its reach. The sessions stay.
  const Fd nowhere(open("/dev/null", O_RDWR | O_CLOEXEC));
  std::vector<std::pair<int, Fd>> sockets;
  for (const auto& session : sessions_) {
    sockets.emplace_back(session->socket(), dup(session->socket()));
  }
  for (const int fd : fds.all()) {
    dup2(nowhere.get(), fd);
  }
  DestroyEngine(/*released=*/false);
  for (const auto& [number, socket] : sockets) {
    dup2(socket.get(), number);
  }

  StartEngine(policy);
  daemon::Unpacked<daemon::saved::State> arrived(parcel);
  daemon::Backings backings(services_.registrar);
  daemon::Handover::Restorer restorer(node(), arrived.value, arrived.fds);
  restorer.Restore(backings);
  if (!edit) {
    restorer.Finish();
  }
}

}  // namespace wharf::test
