#include "client/lib/exports.h"

#include <array>
#include <utility>
#include <vector>

#include "client/lib/worker.h"
#include "proto/status.h"
#include "transport/os/random.h"

namespace wharf::client {
namespace {

void CheckRights(uint32_t rights) {
  if (rights == 0 || (rights & ~wire::kAllRights) != 0) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT,
                  "rights are one or more of WHARF_READ, WHARF_WRITE and WHARF_ATOMIC");
  }
}

void Reply(Channel& channel, const wire::Result& result, Bytes payload) {
  channel.Send(MakeRecord(0, result, payload, RecordType::kReply));
}

}  // namespace

wharf_handle_t Exports::NumberedHandle(uint64_t number) {
  // No half of a random key is zero.
  return {{number, 0}, UINT64_MAX, wire::kAllRights | WHARF_NEEDS_PROGRESS, 0};
}

Exports::Window Exports::Prepare(std::span<std::byte> bytes, uint32_t rights) {
  const Location where = worker_.locator.Locate(bytes.data(), bytes.size());
  EarlierWork earlier;
  earlier.Include(where, worker_.copier.order);
  if (earlier.Await() != WHARF_OK) {
    throw Failure(WHARF_ERR_GPU, "the GPU work that the export waited for has failed");
  }
  return {{bytes, rights, where.on_gpu()}, where};
}

wharf_status_t Exports::ExportNumbered(std::span<std::byte> bytes, uint32_t rights,
                                       uint64_t number) {
  CheckRights(rights);
  const wire::WindowKey key = std::to_array(NumberedHandle(number).key);
  const bool is_new = own_windows_.emplace(key, Prepare(bytes, rights)).second;
  return is_new ? WHARF_OK : WHARF_ERR_NAME_IN_USE;
}

wharf_handle_t Exports::Export(std::span<std::byte> bytes, uint32_t rights) {
  CheckRights(rights);
  const auto handle = [&](const wire::WindowKey& key, uint32_t flags) {
    return wharf_handle_t{{key[0], key[1]}, bytes.size(), rights | flags, 0};
  };
  const auto export_from = [&](const Region& region) {
    const wire::Export request{region.RangeOf(bytes.data(), bytes.size()), rights};
    return worker_.connection.Call(request).body.key;
  };
  if (const Region* region = worker_.locator.FindRegion(bytes.data(), bytes.size())) {
    return handle(export_from(*region), 0);
  }
  if (worker_.locator.FindRegion(bytes.data(), 0) != nullptr) {
    throw Failure(WHARF_ERR_OUT_OF_BOUNDS, "the range runs past the end of its region");
  }
  Window window = Prepare(bytes, rights);
  uint32_t flags = WHARF_NEEDS_PROGRESS | (window.where.on_gpu() ? uint32_t{WHARF_ON_GPU} : 0);
  wire::WindowKey key{RandomId(), RandomId()};
  if (!worker_.daemon.lost()) {
    window.registration = worker_.client.registrations().AcquireFor(WHARF_GPU_IPC | WHARF_GPU_NIC,
                                                                    window.where, bytes);
  }
  if (window.registration) {
    key = export_from(*window.registration);
    flags |= window.registration->paths;
  }
  own_windows_.emplace(key, std::move(window));
  return handle(key, flags);
}

void Exports::WithdrawFromDaemon() noexcept {
  try {
    std::vector<uint64_t> pending;
    for (auto& [key, window] : std::exchange(own_windows_, {})) {
      if (window.registration) {
        const uint64_t operation = revocations_.Insert({nullptr, std::move(window.registration)});
        if (worker_.connection.Call(wire::Revoke{key, operation}).body.pending != 0) {
          pending.push_back(operation);
        }
      }
    }
    // A peer's GPU or a NIC is in the middle of an access. Nobody is left to take the events.
    for (const uint64_t operation : pending) {
      for (wharf_event_t event{}; revocations_.Find(operation) != nullptr;) {
        worker_.Wait({&event, 1}, Duration::max());
      }
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the daemon is gone.
  }
}

wharf_status_t Exports::Revoke(const wharf_handle_t& handle, void* context) {
  const wire::WindowKey key{handle.key[0], handle.key[1]};
  UseOf<Registration> registration;
  if (auto own = own_windows_.extract(key)) {
    registration = std::move(own.mapped().registration);
    if (!registration) {
      return WHARF_OK;
    }
  } else if ((handle.flags & WHARF_NEEDS_PROGRESS) != 0) {
    return WHARF_ERR_STALE_HANDLE;
  }
  const uint64_t operation = revocations_.Insert({context, std::move(registration)});
  try {
    if (worker_.connection.Call(wire::Revoke{key, operation}).body.pending != 0) {
      return WHARF_PENDING;
    }
  } catch (const Failure&) {
    revocations_.Take(operation);
    throw;
  }
  revocations_.Take(operation);
  return WHARF_OK;
}

void Exports::Serve(Channel& channel, const Record& request) {
  const auto entry = own_windows_.find(request.As<wire::Put>().target.key);  // All start alike.
  FoundMemory found{WHARF_ERR_STALE_HANDLE, {}};
  if (entry != own_windows_.end()) {
    if (entry->second.where.on_gpu() && request.type() != RecordType::kHeapAtomic) {
      return ServeFromGpu(channel, request, entry->second);
    }
    found = {WHARF_OK, entry->second.memory};
  }
  ServeAccess(
      request, [&](const wire::WindowKey& /*key*/) { return found; },
      [&](const wire::Result& result, Bytes payload) { Reply(channel, result, payload); });
}

void Exports::ServeFromGpu(Channel& channel, const Record& request, const Window& window) {
  const auto common = request.As<wire::Put>();
  const bool put = request.type() == RecordType::kHeapPut;
  const uint64_t length =
      put ? request.PayloadAfter(common).size() : request.As<wire::Get>().length;
  Require(put || length <= kMaxPayloadBytes, "a get asks for more than a record holds");
  const wharf_status_t allowed = window.memory.CheckRange(put ? wire::kMayWrite : wire::kMayRead,
                                                          common.target.offset, length);
  if (allowed != WHARF_OK) {
    return Reply(channel, {common.request, allowed, 0}, {});
  }
  std::byte* const exported = window.memory.bytes.data() + common.target.offset;
  std::array<std::byte, kMaxPayloadBytes> fetched;
  if (!worker_.copier.Copy(window.where, put ? exported : fetched.data(),
                           put ? request.PayloadAfter(common) : Bytes(exported, length))) {
    return Reply(channel, {common.request, WHARF_ERR_GPU, /*partly_done=*/1}, {});
  }
  Reply(channel, {common.request, WHARF_OK, 0}, {fetched.data(), put ? 0 : length});
}

void Exports::OnRevoked(uint64_t operation, wharf_status_t status) {
  if (const std::optional<Revocation> revocation = revocations_.Take(operation)) {
    worker_.events.Push(MakeEvent(WHARF_EVENT_REVOKE, status, revocation->context, 0));
  }
}

void Exports::OnDaemonLost() {
  for (const uint64_t operation : revocations_.ids()) {
    OnRevoked(operation, WHARF_ERR_DAEMON_LOST);
  }
}

}  // namespace wharf::client
