// What a device needs of its machine besides the verbs: time, threads, routes and neighbours.
#ifndef WHARF_TRANSPORT_VERBS_HOST_H_
#define WHARF_TRANSPORT_VERBS_HOST_H_

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/any_invocable.h"
#include "absl/status/statusor.h"
#include "transport/os/clock.h"
#include "transport/verbs/gid.h"

namespace wharf::verbs {

// The peer or gateway whose MAC a RoCE packet carries.
struct NextHop {
  int interface = 0;
  Gid address;
  std::string mac{};  // Its bytes. Empty while the kernel does not know it.

  bool IsSameNeighbour(const NextHop& other) const {
    return interface == other.interface && address == other.address;
  }
};

// Called on a thread that may block.
class HostObserver {
 public:
  // The kernel has a MAC for this neighbour, perhaps the one that it had.
  virtual void OnNeighbour(const NextHop& hop) = 0;
  // A route has changed, or news has been lost.
  virtual void OnRoutesChanged() = 0;

 protected:
  ~HostObserver() = default;
};

// Any thread.
class Host {
 public:
  virtual ~Host() = default;

  virtual TimePoint now() const = 0;
  // Not for secrets.
  virtual uint64_t Random() = 0;
  // Never waits. Runs and destroys `work` where it may block without delaying other work.
  virtual void Offload(absl::AnyInvocable<void()> work) = 0;

  virtual void Watch(HostObserver& observer) = 0;
  // Stops watching, and waits for all offloaded work.
  virtual void Quiesce() = 0;

  // The rest may block.

  // The local address from which the kernel would send to `destination`, if it has a route.
  virtual std::optional<Gid> RouteSource(const Gid& destination) = 0;
  // Nothing if there is no route, or the destination is this machine.
  virtual std::optional<NextHop> FindNextHop(const Gid& source, const Gid& destination) = 0;
  // RDMA traffic never makes the kernel check a neighbour, and a new AH takes whatever MAC it has.
  // This starts a check. With `distrust`, the next AH waits for a fresh answer, if the daemon has
  // the right to demand one.
  virtual void Probe(const NextHop& hop, bool distrust) = 0;
};

// Defined beside the verbs: by //transport/verbs:system, or by the model.
absl::StatusOr<std::unique_ptr<Host>> CreateHost(ibv_context& context);

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_HOST_H_
