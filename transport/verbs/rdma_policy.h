// What an operator can change about the RDMA lanes while they run.
#ifndef WHARF_TRANSPORT_VERBS_RDMA_POLICY_H_
#define WHARF_TRANSPORT_VERBS_RDMA_POLICY_H_

#include <array>
#include <chrono>
#include <cstdint>

namespace wharf::verbs {

struct AhCachePolicy {
  // Zero bypasses the cache, and the maximum never expires.
  std::chrono::nanoseconds ttl = std::chrono::seconds(30);
  uint32_t max_entries = 16384;

  bool operator==(const AhCachePolicy&) const = default;
};

enum class DciSharing : uint16_t { kDcs, kDcsQuota, kDcsHybrid, kRand, kHwDcs };
inline constexpr std::array kDciSharingNames{"dcs", "dcs_quota", "dcs_hybrid", "rand", "hw_dcs"};

// One word, so that the engine reads it without a lock.
struct alignas(8) DciPolicy {
  DciSharing sharing = DciSharing::kDcsHybrid;
  uint16_t pool_size = 8;
  uint32_t quota = 32;  // Work requests in one turn.

  bool operator==(const DciPolicy&) const = default;
};

struct RdmaPolicy {
  AhCachePolicy ah_cache{};
  DciPolicy dci{};
  uint32_t rc_max_qps = 256;

  bool operator==(const RdmaPolicy&) const = default;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_RDMA_POLICY_H_
