#ifndef WHARF_DAEMON_ENGINE_POLICY_H_
#define WHARF_DAEMON_ENGINE_POLICY_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "transport/os/clock.h"
#include "transport/verbs/rdma_policy.h"

namespace wharf::daemon {

inline constexpr size_t kPriorities = 8;

struct TrafficClass {
  uint8_t dscp = 0;
  uint8_t service_level = 0;
  uint8_t priority = 0;  // The highest goes first.
  uint32_t weight = 1;
  uint64_t bytes_per_second = 0;  // Zero for no limit.

  bool operator==(const TrafficClass&) const = default;
};

// What tenants have quotas of, and the keys of those quotas.
enum class Resource : uint8_t {
  kPinnedMemory,
  kRegions,
  kHandles,
  kEndpoints,
  kWorkers,
  kChannels,
  kDescriptors,
  kDials,
};
inline constexpr std::array kResourceNames = {"pinned_memory", "regions", "handles",
                                              "endpoints",     "workers", "channels",
                                              "descriptors",   "dials"};
template <typename T>
using PerResource = std::array<T, kResourceNames.size()>;

// A number, or a percentage of what there is.
struct Quota {
  uint64_t amount = 100;
  bool is_percentage = true;

  uint64_t Of(uint64_t whole) const {
    return is_percentage ? whole / 100 * amount + whole % 100 * amount / 100
                         : std::min(amount, whole);
  }
};

// Whether a list of names holds this one, or "*".
inline bool Grants(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::any_of(names,
                             [name](const std::string& one) { return one == name || one == "*"; });
}

struct TenantPolicy {
  // Who belongs to it: names or numbers, and whoever comes through its socket.
  std::vector<std::string> users{};
  std::vector<std::string> groups{};
  bool own_socket = false;

  std::vector<std::string> classes{"*"};
  std::string default_class = "default";
  std::vector<std::string> peers{};  // The other tenants that it consents to talk to.
  PerResource<Quota> quotas{};
  uint32_t setups_per_second = UINT32_MAX;
};

// The validated policy with every default filled in. Immutable once shared.
struct Policy {
  std::map<std::string, TrafficClass, std::less<>> classes;
  // A peer is dead when a frame stays unacknowledged for this long.
  Duration peer_timeout{};
  // How long the engine, and by default a waiting worker, polls before it sleeps.
  Duration engine_spin{};
  Duration client_spin{};
  bool memory_type_cache = true;
  std::chrono::milliseconds registration_idle = std::chrono::seconds(5);
  verbs::RdmaPolicy rdma{};
  // What a class may add to the round trip while a higher one is active.
  Duration queue_delay = std::chrono::microseconds(100);

  std::map<std::string, TenantPolicy, std::less<>> tenants{};
  TenantPolicy other_tenants{};
  Quota pinned_memory{};  // Of all tenants together.

  const TenantPolicy& Tenant(std::string_view name) const {
    const auto entry = tenants.find(name);
    return entry == tenants.end() ? other_tenants : entry->second;
  }
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_POLICY_H_
