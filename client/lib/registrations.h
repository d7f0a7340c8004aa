// Device memory that the daemon has been told of, so that a NIC or a peer's GPU can reach it.
#ifndef WHARF_CLIENT_LIB_REGISTRATIONS_H_
#define WHARF_CLIENT_LIB_REGISTRATIONS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "client/lib/gpu.h"
#include "client/lib/region.h"
#include "proto/attach_records.h"
#include "transport/os/clock.h"

namespace wharf::client {

// The pages of one allocation. Its id is zero if it is good for nothing, or was refused.
struct Registration : Region {
  uint32_t paths = 0;      // WHARF_GPU_IPC and WHARF_GPU_NIC.
  std::string why_staged;  // Without the second.
  wharf_status_t refusal = WHARF_OK;

  std::span<std::byte> allocation;
  Location where;
  wire::GpuPages pages{};  // As the daemon was told.
  TimePoint last_used;
};

// A client's registrations, by the identity of their allocation. Safe from any thread.
class Registrations {
 public:
  // `connection` is guarded by `connection_mutex`.
  Registrations(std::optional<Connection>& connection, std::mutex& connection_mutex)
      : connection_(connection), connection_mutex_(connection_mutex) {}

  size_t size();

  // Null unless the bytes are device memory of one allocation.
  UseOf<Registration> Acquire(const Location& where, Bytes bytes);
  // The same, and null unless it allows `path`.
  UseOf<Registration> AcquireFor(uint32_t path, const Location& where, Bytes bytes);
  // Removes it now, if this is its only use. If not, leaves the use alone.
  bool Remove(UseOf<Registration>& use);

  // Removes those of these bytes that are not in use. Returns whether there was any.
  bool Release(Bytes bytes);

  // A registration keeps its memory even after the application has freed it, so idle ones must go.
  TimePoint NextRelease(Duration idle) const {
    return After(oldest_use_.load(std::memory_order_relaxed), idle);
  }
  void ReleaseIdle(Duration idle);

  // Tells a new daemon of those in use, and forgets the rest.
  void AddAgain();

 private:
  void Register(const Location& where, Registration& registration);
  // Removes those that are not in use and meet the condition. Returns how many.
  template <typename Condition>
  size_t Evict(Condition condition);
  // Removes idle ones of this many bytes, least recently used first; or none, if there are too few.
  bool MakeRoom(size_t bytes);

  std::optional<Connection>& connection_;
  std::mutex& connection_mutex_;

  std::mutex mutex_;
  std::map<uint64_t, Registration> by_allocation_;
  std::atomic<TimePoint> oldest_use_ = TimePoint::max();  // Or earlier.
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_REGISTRATIONS_H_
