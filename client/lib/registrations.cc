#include "client/lib/registrations.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "proto/attach_records.h"
#include "proto/status.h"
#include "transport/os/random.h"
#include "transport/shm/exposed_memory.h"

namespace wharf::client {
namespace {

// Leaves most of the regions that a client may have for host memory.
constexpr size_t kMaxRegistrations = 1024;

std::span<std::byte> WholePages(std::span<std::byte> bytes) {
  const auto page = static_cast<size_t>(getpagesize());
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % page;
  return {bytes.data() - before, (before + bytes.size() + page - 1) / page * page};
}

bool Overlap(Bytes first, Bytes second) {
  return first.data() < second.data() + second.size() &&
         second.data() < first.data() + first.size();
}

}  // namespace

template <typename Condition>
size_t Registrations::Evict(Condition condition) {
  return std::erase_if(by_allocation_, [&](const auto& entry) {
    const Registration& registration = entry.second;
    if (registration.uses.load(std::memory_order_acquire) != 0 || !condition(registration)) {
      return false;
    }
    if (registration.id != 0) {
      const std::scoped_lock lock(connection_mutex_);
      connection_->Tell(wire::RemoveRegion{registration.id});
    }
    return true;
  });
}

bool Registrations::MakeRoom(size_t bytes) {
  std::multimap<TimePoint, const Registration*> idle;
  for (const auto& [id, registration] : by_allocation_) {
    if (registration.uses.load(std::memory_order_relaxed) == 0) {
      idle.emplace(registration.last_used, &registration);
    }
  }
  std::set<const Registration*> doomed;
  size_t freed = 0;
  for (const auto& [last_used, registration] : idle) {
    doomed.insert(registration);
    freed += registration->id != 0 ? registration->bytes.size() : 0;
    if (freed >= bytes) {
      return Evict([&](const Registration& old) { return doomed.contains(&old); }) != 0;
    }
  }
  return false;
}

bool Registrations::Release(Bytes bytes) {
  const std::scoped_lock lock(mutex_);
  return Evict([&](const Registration& old) { return Overlap(old.allocation, bytes); }) != 0;
}

size_t Registrations::size() {
  const std::scoped_lock lock(mutex_);
  return static_cast<size_t>(
      std::ranges::count_if(by_allocation_, [](const auto& entry) { return entry.second.id; }));
}

UseOf<Registration> Registrations::Acquire(const Location& where, Bytes bytes) {
  if (where.type != WHARF_MEMORY_DEVICE) {
    return nullptr;
  }
  const std::optional<GpuAllocation> allocation = where.driver->Identify(where, bytes.data());
  if (!allocation ||
      !Contains(allocation->bytes.size(),
                static_cast<uint64_t>(bytes.data() - allocation->bytes.data()), bytes.size())) {
    return nullptr;
  }
  const std::scoped_lock lock(mutex_);
  const TimePoint now = CoarseNow();
  if (const auto entry = by_allocation_.find(allocation->id); entry != by_allocation_.end()) {
    // A refusal is left to expire, so that it is tried again.
    if (entry->second.refusal == WHARF_OK) {
      entry->second.last_used = now;
    }
    return Use(&entry->second);
  }
  // What had this address before has been freed.
  Evict([&](const Registration& old) { return Overlap(old.allocation, allocation->bytes); });
  if (by_allocation_.size() >= kMaxRegistrations && !MakeRoom(0)) {
    return nullptr;
  }
  UseOf<Registration> registration = Use(&by_allocation_[allocation->id]);
  registration->allocation = allocation->bytes;
  registration->bytes = WholePages(allocation->bytes);
  registration->last_used = now;
  oldest_use_ = std::min(oldest_use_.load(), now);
  Register(where, *registration);
  // Idle ones may be what uses the quota up.
  if (registration->refusal == WHARF_ERR_QUOTA && MakeRoom(registration->bytes.size())) {
    Register(where, *registration);
  }
  return registration;
}

UseOf<Registration> Registrations::AcquireFor(uint32_t path, const Location& where, Bytes bytes) {
  UseOf<Registration> registration = Acquire(where, bytes);
  return registration && (registration->paths & path) != 0 ? std::move(registration) : nullptr;
}

void Registrations::Register(const Location& where, Registration& registration) {
  Fd dma_buf;
  try {
    dma_buf = where.driver->ExportDmaBuf(where, registration.bytes);
  } catch (const Failure& failure) {
    registration.why_staged = failure.what();
  }
  const std::optional<wire::GpuTicket> ticket = where.driver->Share(where, registration.allocation);
  if (!dma_buf && !ticket) {
    return;
  }
  const wire::AddGpuRegion request{
      RandomId(),
      {
          .address = reinterpret_cast<uintptr_t>(registration.bytes.data()),
          .length = registration.bytes.size(),
          .process = static_cast<uint32_t>(getpid()),
          .ticket_offset =
              static_cast<uint32_t>(registration.allocation.data() - registration.bytes.data()),
          .ticket = ticket.value_or(wire::GpuTicket()),
      }};
  try {
    const std::scoped_lock lock(connection_mutex_);
    const auto answer = connection_->Call(request, {.fd = dma_buf.get()});
    registration.id = request.region;
    registration.where = where;
    registration.pages = request.pages;
    registration.refusal = WHARF_OK;
    registration.paths = (ticket ? uint32_t{WHARF_GPU_IPC} : 0) |
                         (answer.body.on_nic != 0 ? uint32_t{WHARF_GPU_NIC} : 0);
    if (dma_buf) {
      registration.why_staged = answer.text;
    }
  } catch (const Failure& failure) {
    registration.refusal = failure.status();
    registration.why_staged = failure.what();
  }
}

void Registrations::AddAgain() {
  const std::scoped_lock lock(mutex_);
  Evict([](const Registration&) { return true; });
  for (const auto& [allocation, kept] : by_allocation_) {
    try {
      const bool on_nic = (kept.paths & WHARF_GPU_NIC) != 0;
      const Fd dma_buf = on_nic ? kept.where.driver->ExportDmaBuf(kept.where, kept.bytes) : Fd();
      if (kept.id != 0) {
        const std::scoped_lock connection_lock(connection_mutex_);
        connection_->Call(wire::AddGpuRegion{kept.id, kept.pages}, {.fd = dma_buf.get()});
      }
    } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the daemon refuses each use of it.
    }
  }
}

bool Registrations::Remove(UseOf<Registration>& use) {
  const std::scoped_lock lock(mutex_);
  if (use->uses.load(std::memory_order_acquire) != 1) {
    return false;
  }
  const Registration* const doomed = use.get();
  use.reset();
  Evict([doomed](const Registration& registration) { return &registration == doomed; });
  return true;
}

void Registrations::ReleaseIdle(Duration idle) {
  const std::scoped_lock lock(mutex_);
  const TimePoint now = Clock::now();
  Evict([&](const Registration& registration) { return now - registration.last_used >= idle; });
  TimePoint oldest = TimePoint::max();
  for (auto& [id, registration] : by_allocation_) {
    if (registration.uses.load(std::memory_order_relaxed) != 0) {
      registration.last_used = now;
    }
    oldest = std::min(oldest, registration.last_used);
  }
  oldest_use_ = oldest;
}

}  // namespace wharf::client
