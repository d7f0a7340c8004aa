// The two ways from one daemon to the next: `wharfd --take-over`, and systemd's descriptor store.
// This header keeps the engine's out of the daemon's main unit.
#ifndef WHARF_DAEMON_HANDOVER_SUCCESSION_H_
#define WHARF_DAEMON_HANDOVER_SUCCESSION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "daemon/data_plane/data_plane.h"
#include "daemon/directories.h"
#include "transport/os/fd.h"

namespace wharf::daemon {

// The running daemon's side.
class Bequest {
 public:
  struct Parts {
    const Directories* directories;
    DataPlane* data_plane;
    uint64_t node_id;
    std::string address;
    // Closes all that listens but the attach sockets, and holds dials. Returns the last epoch.
    std::function<uint32_t()> close_ports;
    std::function<void()> resume_dials;
    std::function<absl::Status()> reopen_ports;
  };

  // Listens on handover.sock, unless `listener` has been inherited. Throws Failure.
  Bequest(Parts parts, Fd listener);
  ~Bequest();

  // Readable when a successor has come.
  int fd() const { return listener_.get(); }

  // Exits the process if the successor takes over, and else carries on as before. It gives up once
  // `interrupt` is readable.
  void ServeSuccessor(int interrupt);
  // Exits the process once systemd has the state. If it cannot take it, raises SIGTERM. Without
  // systemd it does nothing.
  void LeaveWithSystemd();

 private:
  const Parts parts_;
  Fd listener_;
};

// The new daemon's side. It calls these in order; they throw Failure or ProtocolViolation. Once
// there is an inheritance, a start that fails must end in Abandon().
class Inheritance {
 public:
  Inheritance();
  ~Inheritance();

  // Empties the descriptor store, so that the clients are let go if this start fails.
  void CollectFromSystemd();
  // Gets the directories' locks from the daemon that holds them.
  void AskRunningDaemon(Directories& directories);
  // Clients know the node by its address, so state that has another one is refused or dropped.
  void CheckAddress(const std::string& address);

  bool exists() const;
  uint64_t node_id() const;

  // Maps and registers the regions while the old daemon still serves, and then has it close its
  // ports. Returns its last epoch.
  uint32_t Prepare(MemoryRegistrar* registrar);
  // All else that can fail has been done. Returns the listener on handover.sock, if there is one.
  Fd TakeOver(DataPlane& data_plane);

  // Exits without a word to the clients, who are still the old daemon's.
  [[noreturn]] void Abandon(const std::string& cause) const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_HANDOVER_SUCCESSION_H_
