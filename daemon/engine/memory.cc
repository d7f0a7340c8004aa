#include "daemon/engine/memory.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/status.h"
#include "transport/os/random.h"

namespace wharf::daemon {
namespace {

constexpr Duration kStragglerPoll = std::chrono::milliseconds(1);

[[noreturn]] void Refuse(wharf_status_t status) { throw Failure(status, StatusString(status)); }

}  // namespace

void Memory::AddRegion(Client& client, uint64_t id, RegionBacking& backing,
                       std::vector<Charge> charges) {
  if (client.regions.size() >= kMaxRegionsPerClient) {
    throw Failure(WHARF_ERR_LIMIT,
                  absl::StrCat("a client can have ", kMaxRegionsPerClient, " regions"));
  }
  if (id == 0 || client.regions.contains(id)) {
    Refuse(WHARF_ERR_INVALID_ARGUMENT);
  }
  client.regions.emplace(
      id, new Region{reactor_, id, client.id, std::move(backing), std::move(charges)});
}

void Memory::RemoveRegion(Client& client, uint64_t id) {
  const auto entry = client.regions.extract(id);
  if (entry.empty()) {
    Refuse(WHARF_ERR_NOT_FOUND);
  }
  Region& region = *entry.mapped();
  for (const wire::WindowKey& key : std::exchange(region.windows, {})) {
    Withdraw(client, key);
  }
  for (const uint64_t worker_id : region.mapped_by) {
    if (const std::shared_ptr<Worker> worker = registry_.FindWorker(worker_id)) {
      worker->Deliver(MakeRecord(0, wire::RegionGone{id}));
    }
  }
}

Memory::Range Memory::Locate(const Client& client, const wire::LocalRange& range) {
  const auto entry = client.regions.find(range.region);
  if (entry == client.regions.end()) {
    return {};
  }
  const std::span<std::byte> all = entry->second->backing.bytes();
  if (!Contains(all.size(), range.offset, range.length)) {
    return {};
  }
  return {entry->second, all.subspan(range.offset, range.length)};
}

wire::WindowKey Memory::Export(Client& client, const wire::Export& request) {
  const Range range = Locate(client, request.range);
  if (!range.region) {
    Refuse(WHARF_ERR_OUT_OF_BOUNDS);
  }
  if (client.windows >= kMaxWindowsPerClient) {
    throw Failure(WHARF_ERR_LIMIT,
                  absl::StrCat("a client can have ", kMaxWindowsPerClient, " handles"));
  }
  client.handles.Grow(1);
  const wire::WindowKey key{RandomId(), RandomId()};
  const auto rights = static_cast<uint32_t>(request.rights & wire::kAllRights);
  windows_.emplace(
      key, new Window{range.region, {range.bytes, rights, range.region->backing.gpu.has_value()}});
  range.region->windows.insert(key);
  ++client.windows;
  return key;
}

bool Memory::Revoke(const Worker& worker, const wire::Revoke& request) {
  if (const wharf_status_t status = FindWindow(worker.client().id, request.key).status;
      status != WHARF_OK) {
    Refuse(status);
  }
  const std::shared_ptr<Window> window = Withdraw(worker.client(), request.key);
  if (window.use_count() == 1) {
    return false;
  }
  ReportRelease(*window, worker.id(), request.operation);
  return true;
}

void Memory::ReportRelease(Window& window, uint64_t worker, uint64_t operation) {
  window.revoker = {worker, operation};
  window.on_released = [this, worker, operation] {
    if (const std::shared_ptr<Worker> asker = registry_.FindWorker(worker)) {
      asker->Deliver(MakeRecord(0, wire::Revoked{operation}));
    }
  };
}

std::shared_ptr<Window> Memory::Withdraw(Client& client, wire::WindowKey key) {
  std::shared_ptr<Window> window = std::move(windows_.extract(key).mapped());
  window->revoked = true;
  window->region->windows.erase(key);
  --client.windows;
  client.handles.Shrink(1);
  for (const uint64_t worker_id : window->mapped_by) {
    if (const std::shared_ptr<Worker> worker = registry_.FindWorker(worker_id)) {
      WorkerSegment& segment = worker->segment();
      auto& slot = segment.revoked_keys[segment.revocations % segment.revoked_keys.size()];
      slot[0] = key[0];
      slot[1] = key[1];
      // Sequentially consistent: see WorkerSegment::mapped_accesses.
      segment.revocations.fetch_add(1);
      if (const uint64_t access = segment.mapped_accesses.load(); access % 2 == 1) {
        stragglers_.push_back({worker_id, access, window});
        reactor_.TickBy(reactor_.now() + kStragglerPoll);
      }
    }
  }
  return window;
}

void Memory::Tick() {
  std::erase_if(stragglers_, [this](const Straggler& straggler) {
    const std::shared_ptr<Worker> worker = registry_.FindWorker(straggler.worker);
    return !worker || worker->segment().mapped_accesses.load() != straggler.access;
  });
  if (!stragglers_.empty()) {
    reactor_.TickBy(reactor_.now() + kStragglerPoll);
  }
}

Memory::FoundWindow Memory::FindWindow(uint64_t client_id, const wire::WindowKey& key) const {
  const auto entry = windows_.find(key);
  if (entry == windows_.end()) {
    return {WHARF_ERR_STALE_HANDLE, nullptr};
  }
  if (entry->second->region->client_id != client_id) {
    return {WHARF_ERR_FOREIGN_HANDLE, nullptr};
  }
  return {WHARF_OK, entry->second};
}

std::shared_ptr<const Fd> Memory::MapRegion(const Channel& channel, uint64_t id) {
  return Share(channel, id, /*on_gpu=*/false).memfd;
}

wire::GpuPages Memory::MapGpuRegion(const Channel& channel, uint64_t id) {
  return *Share(channel, id, /*on_gpu=*/true).gpu;
}

const RegionBacking& Memory::Share(const Channel& channel, uint64_t id, bool on_gpu) {
  const Client* owner = registry_.FindClient(channel.client_sharing_memory);
  if (owner == nullptr) {
    Refuse(WHARF_ERR_ACCESS_DENIED);
  }
  const Range range = Locate(*owner, {id, 0, 0});
  if (!range.region) {
    Refuse(WHARF_ERR_STALE_HANDLE);
  }
  if (range.region->backing.gpu.has_value() != on_gpu) {
    Refuse(WHARF_ERR_UNSUPPORTED_MEMORY);
  }
  range.region->mapped_by.insert(channel.worker->id());
  return range.region->backing;
}

wire::MapWindow::Answer Memory::MapWindow(const Channel& channel, const wire::WindowKey& key) {
  if (channel.client_sharing_memory == 0) {
    Refuse(WHARF_ERR_ACCESS_DENIED);
  }
  const auto [status, window] = FindWindow(channel.client_sharing_memory, key);
  if (!window) {
    Refuse(status);
  }
  window->mapped_by.insert(channel.worker->id());
  const Region& region = *window->region;
  const std::span<std::byte> bytes = window->memory.bytes;
  const auto offset = static_cast<uint64_t>(bytes.data() - region.backing.bytes().data());
  return {{region.id, offset, bytes.size()}, window->memory.rights, window->memory.on_gpu};
}

}  // namespace wharf::daemon
