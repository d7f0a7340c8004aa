#ifndef WHARF_TESTS_SIMULATION_STEPPED_DAEMON_H_
#define WHARF_TESTS_SIMULATION_STEPPED_DAEMON_H_

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "daemon/data_plane/session.h"
#include "daemon/engine/engine.h"
#include "daemon/handover/handover.h"
#include "tests/support/files.h"

namespace wharf::test {

// The real engine and attach sessions, without their threads: they move only in Turn().
class SteppedDaemon {
 public:
  // Gives the next process its devices, once the last is gone.
  using OpenDevices = std::function<MemoryRegistrar*()>;

  SteppedDaemon(std::string address, daemon::Dialer* dialer, OpenDevices open_devices);
  ~SteppedDaemon() { Kill(); }

  const std::string& runtime_dir() const { return directory_.path(); }
  const daemon::PeerIdentity& identity() const { return identity_; }
  bool running() const { return engine_.has_value(); }
  daemon::Node& node() { return engine_->Pause(); }
  TimePoint next_tick() const { return engine_->next_tick(); }
  daemon::saved::State Inspect();

  void Start(std::shared_ptr<const daemon::Policy> policy);
  // Returns whether there was work.
  bool Turn();
  // As kill -9: nothing more reaches the clients' rings or the wire.
  void Kill();
  // Moves all to a new engine, through a parcel. With `edit`, which changes the encoded state on
  // its way, the new engine is only fit to be killed.
  void HandOver(const std::function<void(std::string&)>& edit = nullptr);

 private:
  void StartEngine(std::shared_ptr<const daemon::Policy> policy);
  void DestroyEngine(bool released);

  TempDir directory_;
  daemon::PeerIdentity identity_;
  daemon::Dialer* dialer_;
  OpenDevices open_devices_;
  std::optional<daemon::Engine> engine_;
  daemon::SessionServices services_;
  Fd listener_;
  std::list<std::unique_ptr<daemon::Session>> sessions_;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_SIMULATION_STEPPED_DAEMON_H_
