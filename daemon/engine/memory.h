#ifndef WHARF_DAEMON_ENGINE_MEMORY_H_
#define WHARF_DAEMON_ENGINE_MEMORY_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/engine/channel.h"
#include "daemon/engine/region.h"
#include "daemon/engine/registry.h"
#include "proto/attach_records.h"

namespace wharf::daemon {

// Regions, the windows onto them, and who has mapped which. Refusals throw Failure.
class Memory {
 public:
  struct Range {
    std::shared_ptr<Region> region;  // Null if the client has no such bytes.
    std::span<std::byte> bytes;
  };
  struct FoundWindow {
    wharf_status_t status = WHARF_OK;
    std::shared_ptr<Window> window;
  };

  Memory(Reactor& reactor, Registry& registry) : reactor_(reactor), registry_(registry) {}

  size_t window_count() const { return windows_.size(); }

  // Takes `backing` unless it throws.
  void AddRegion(Client& client, uint64_t id, RegionBacking& backing, std::vector<Charge> charges);
  void RemoveRegion(Client& client, uint64_t id);
  static Range Locate(const Client& client, const wire::LocalRange& range);

  wire::WindowKey Export(Client& client, const wire::Export& request);
  // Returns whether the window is still in use, in which case a Revoked record follows.
  bool Revoke(const Worker& worker, const wire::Revoke& request);
  // A channel reaches only the windows of the client at its end.
  FoundWindow FindWindow(uint64_t client_id, const wire::WindowKey& key) const;

  std::shared_ptr<const Fd> MapRegion(const Channel& channel, uint64_t id);
  wire::GpuPages MapGpuRegion(const Channel& channel, uint64_t id);
  wire::MapWindow::Answer MapWindow(const Channel& channel, const wire::WindowKey& key);

  void Tick();

 private:
  friend struct Handover;

  // A worker that was inside an access when the window was revoked.
  struct Straggler {
    uint64_t worker;
    uint64_t access;
    std::shared_ptr<Window> window;
  };

  const RegionBacking& Share(const Channel& channel, uint64_t id, bool on_gpu);
  std::shared_ptr<Window> Withdraw(Client& client, wire::WindowKey key);
  void ReportRelease(Window& window, uint64_t worker, uint64_t operation);

  Reactor& reactor_;
  Registry& registry_;
  absl::flat_hash_map<wire::WindowKey, std::shared_ptr<Window>> windows_;
  std::vector<Straggler> stragglers_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_MEMORY_H_
