#include "daemon/handover/succession.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/data_plane/members.h"
#include "daemon/handover/conversation.h"
#include "daemon/handover/plane.h"
#include "proto/status.h"
#include "spdlog/spdlog.h"

namespace wharf::daemon {
namespace {

using Step = Conversation::Step;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// How long the old daemon waits: while all works, while its ports are closed, and while it is
// frozen. The last is half the default peer timeout.
constexpr Duration kPreparationPatience = 10min;
constexpr Duration kPortsPatience = 30s;
constexpr Duration kFrozenPatience = 5s;
constexpr Duration kExitPatience = 2s;
constexpr uint64_t kStoreMicroseconds = 5'000'000;

// It may hold the ports, and copies of the clients' sockets.
void SeeOff(const Fd& successor) {
  if (successor && !Await(successor.get(), POLLIN, Clock::now() + kExitPatience)) {
    syscall(SYS_pidfd_send_signal, successor.get(), SIGKILL, nullptr, 0);
    Await(successor.get(), POLLIN, Clock::now() + kExitPatience);
  }
}

}  // namespace

Bequest::Bequest(Parts parts, Fd listener)
    : parts_(std::move(parts)),
      listener_(listener ? std::move(listener)
                         : Conversation::Listen(parts_.directories->runtime)) {}

Bequest::~Bequest() { Conversation::StopListening(parts_.directories->runtime); }

void Bequest::ServeSuccessor(int interrupt) {
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket) {
    spdlog::error("{}", Failure::FromErrno("accepting a successor").what());
    std::this_thread::sleep_for(100ms);
    return;
  }
  const Conversation successor(std::move(socket), interrupt);
  Handover::Plane plane(*parts_.data_plane);
  saved::Identity identity{parts_.node_id, parts_.address, 0};
  Fd process;
  bool ports_closed = false;
  try {
    const pid_t pid = PeerOf(successor.socket()).pid;
    successor.Hear(Step::kPreview, kFrozenPatience);
    process = WatchProcess(pid);
    DescriptorList fds;
    const Directories& directories = *parts_.directories;
    const saved::Preview preview{.identity = identity,
                                 .state_dir = std::filesystem::absolute(directories.state),
                                 .runtime_lock = fds.Add(directories.runtime_lock.get()),
                                 .state_lock = fds.Add(directories.state_lock.get()),
                                 .handover_listener = fds.Add(listener_.get()),
                                 .regions = {}};
    successor.Say(Step::kPreview, {.parcel = plane.PackPreview(preview, fds)});

    successor.Hear(Step::kClosePorts, kPreparationPatience);
    ports_closed = true;
    identity.epoch = parts_.close_ports();
    successor.Say(Step::kClosePorts, {.number = identity.epoch});

    successor.Hear(Step::kFreeze, kPortsPatience);
    successor.Say(Step::kFreeze, {.parcel = plane.Freeze(identity)});

    successor.Hear(Step::kCommit, kFrozenPatience);
    successor.Say(Step::kCommit, {});
    spdlog::info("process {} has taken over", pid);
    // Destructors would hang up on the clients.
    _exit(0);
  } catch (const std::exception& error) {
    spdlog::warn("carrying on, since a take-over has failed: {}", error.what());
    successor.Refuse(error.what());
  }
  if (ports_closed) {
    parts_.resume_dials();
    plane.CarryOn();
    SeeOff(process);
    if (const absl::Status reopened = parts_.reopen_ports(); !reopened.ok()) {
      spdlog::error("a port stays closed until the next restart: {}",
                    std::string(reopened.message()));
    }
  }
}

void Bequest::LeaveWithSystemd() {
  if (secure_getenv("NOTIFY_SOCKET") == nullptr) {
    spdlog::warn("ignoring SIGUSR2, which is for systemd; without it, use `wharfd --take-over`");
    return;
  }
  Handover::Plane plane(*parts_.data_plane);
  try {
    const Fd parcel = plane.Freeze({parts_.node_id, parts_.address, parts_.close_ports()});
    const int fd = parcel.get();
    // The parcel's other end is closed, which would make systemd drop one that it polls.
    if (sd_pid_notify_with_fds(0, 0, "FDSTORE=1\nFDNAME=wharf-state\nFDPOLL=0", &fd, 1) <= 0) {
      throw Failure(WHARF_ERR_SYSTEM, "systemd does not take notifications");
    }
  } catch (const std::exception& error) {
    spdlog::error("cannot keep the clients through this restart: {}", error.what());
    plane.CarryOn();
    raise(SIGTERM);
    return;
  }
  // Systemd ignores a sender that has exited.
  sd_notify_barrier(0, kStoreMicroseconds);
  spdlog::info("left the clients with systemd");
  _exit(0);
}

struct Inheritance::Parts {
  std::optional<Conversation> predecessor;
  std::optional<Unpacked<saved::Preview>> preview;
  std::optional<Unpacked<saved::State>> state;
  std::optional<Backings> backings;
  std::optional<Handover::Plane> plane;

  const saved::Identity& identity() const {
    return preview ? preview->value.identity : state.value().value.identity;
  }
};

Inheritance::Inheritance() : parts_(std::make_unique<Parts>()) {}

Inheritance::~Inheritance() = default;

bool Inheritance::exists() const { return parts_->preview || parts_->state; }

uint64_t Inheritance::node_id() const { return parts_->identity().node_id; }

void Inheritance::CollectFromSystemd() {
  char** names = nullptr;
  const int count = sd_listen_fds_with_names(/*unset_environment=*/1, &names);
  for (int i = 0; i < count; ++i) {
    const Fd parcel(SD_LISTEN_FDS_START + i);
    if (std::string_view(names[i]) == "wharf-state") {
      sd_notify(0, "FDSTOREREMOVE=1\nFDNAME=wharf-state");
      try {
        parts_->state.emplace(parcel);
      } catch (const std::runtime_error& error) {
        spdlog::error("starting without the last daemon's clients: {}", error.what());
      }
    }
    free(names[i]);  // NOLINT(cppcoreguidelines-no-malloc)
  }
  free(static_cast<void*>(names));  // NOLINT(cppcoreguidelines-no-malloc)
}

void Inheritance::AskRunningDaemon(Directories& directories) {
  const Conversation& predecessor =
      parts_->predecessor.emplace(Conversation::Connect(directories.runtime));
  auto& [fds, preview] = parts_->preview.emplace(predecessor.Ask(Step::kPreview).parcel);
  if (std::error_code absent;
      !std::filesystem::equivalent(preview.state_dir, directories.state, absent)) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT,
                  absl::StrCat("the running wharfd keeps its state in ", preview.state_dir,
                               "; give this one the same --state-dir"));
  }
  directories.runtime_lock = fds.Take(preview.runtime_lock);
  directories.state_lock = fds.Take(preview.state_lock);
}

void Inheritance::CheckAddress(const std::string& address) {
  if (!exists() || parts_->identity().address == address) {
    return;
  }
  const std::string cause = absl::StrCat("node.listen has changed from \"",
                                         parts_->identity().address, "\" to \"", address, "\"");
  if (parts_->predecessor) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, cause + ", which takes a stop and a start");
  }
  spdlog::warn("starting without the last daemon's clients: {}", cause);
  parts_->state.reset();
}

uint32_t Inheritance::Prepare(MemoryRegistrar* registrar) {
  Backings& backings = parts_->backings.emplace(registrar);
  if (!parts_->predecessor) {
    return parts_->identity().epoch;
  }
  for (const saved::Region& region : parts_->preview->value.regions) {
    backings.Prepare(region, parts_->preview->fds);
  }
  return parts_->predecessor->Ask(Step::kClosePorts).number;
}

Fd Inheritance::TakeOver(DataPlane& data_plane) {
  Parts& parts = *parts_;
  Fd listener;
  if (parts.predecessor) {
    listener = parts.preview->fds.Take(parts.preview->value.handover_listener);
    parts.state.emplace(parts.predecessor->Ask(Step::kFreeze).parcel);
  }
  Handover::Plane& plane = parts.plane.emplace(data_plane);
  plane.Restore(*parts.state, *parts.backings);
  if (parts.predecessor) {
    parts.predecessor->Ask(Step::kCommit);
  }
  plane.TakeCharge();
  const saved::State& state = parts.state->value;
  spdlog::info("took over {} clients and {} links, with {} transfers under way",
               state.clients.size(), state.links.size(), state.sources.size() + state.sinks.size());
  parts_ = std::make_unique<Parts>();
  return listener;
}

void Inheritance::Abandon(const std::string& cause) const {
  if (parts_->predecessor) {
    parts_->predecessor->Refuse(cause);
  }
  std::cerr << "wharfd: cannot take over: " << cause << "\n";
  _exit(1);
}

}  // namespace wharf::daemon
