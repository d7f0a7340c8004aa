#ifndef WHARF_DAEMON_HANDOVER_PLANE_H_
#define WHARF_DAEMON_HANDOVER_PLANE_H_

#include <memory>
#include <optional>

#include "daemon/data_plane/data_plane.h"
#include "daemon/handover/handover.h"

namespace wharf::daemon {

// A handover as the data plane sees it: the node, its threads and its sockets.
// What can fail throws Failure or ProtocolViolation.
class Handover::Plane {
 public:
  explicit Plane(DataPlane& plane) : plane_(plane) {}

  // ---- In the old daemon.

  // Adds the regions, and packs it. Traffic goes on.
  Fd PackPreview(saved::Preview preview, DescriptorList fds);
  // Stops all work. No lane may arrive from now on.
  Fd Freeze(const saved::Identity& identity);
  // Undoes as much of Freeze() as was done.
  void CarryOn();

  // ---- In the new one, whose data plane was started to inherit.

  // See Restorer for what a failure means.
  void Restore(Unpacked<saved::State>& state, Backings& backings);
  void TakeCharge();

 private:
  void SaveSockets(saved::State& state, DescriptorList& fds) const;
  void RestoreSockets(Unpacked<saved::State>& state);

  DataPlane& plane_;
  Node* node_ = nullptr;  // While the engine is paused.
  std::optional<Restorer> restorer_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_HANDOVER_PLANE_H_
