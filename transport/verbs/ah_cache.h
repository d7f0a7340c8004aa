#ifndef WHARF_TRANSPORT_VERBS_AH_CACHE_H_
#define WHARF_TRANSPORT_VERBS_AH_CACHE_H_

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "transport/verbs/device_report.h"
#include "transport/verbs/handles.h"
#include "transport/verbs/host.h"
#include "transport/verbs/path.h"
#include "transport/verbs/rdma_policy.h"

namespace wharf::verbs {

// Why an AH may be stale. From kGid on, the local end of its path may be too.
enum class Invalidation : uint8_t {
  kNone,
  kNeighbour,
  kRoute,
  kTimeout,
  kFlush,
  kGid,
  kLid,
  kPort
};

struct AhKey {
  uint8_t port = 0;
  uint8_t gid_index = 0;
  Gid source;  // An index can come to mean another address.
  Gid destination;
  uint16_t lid = 0;
  uint8_t dscp = 0;
  uint8_t service_level = 0;

  auto operator<=>(const AhKey&) const = default;
};

// Lanes and their work requests share it. It is destroyed off the engine when the last lets go.
class AddressHandle {
 public:
  ibv_ah* get() const { return ah_.get(); }
  Invalidation invalidation() const { return invalidation_.load(std::memory_order_relaxed); }

 private:
  friend class AhCache;

  AhKey key_;
  Owned<ibv_ah> ah_;
  TimePoint created_;
  std::atomic<Invalidation> invalidation_ = Invalidation::kNone;
  std::atomic<uint32_t> users_ = 0;
  std::string peer_;
  std::optional<NextHop> hop_;
  // Under the cache's lock.
  bool pinned_ = false;
  std::set<std::string> classes_;
};

// Makes every AH of one device, and knows all that are alive. Any thread.
class AhCache final : public HostObserver {
 public:
  // Counts as one user of the handle. Work requests hold the handle itself.
  struct Lease {
    ~Lease() { --handle->users_; }
    std::shared_ptr<AddressHandle> handle;
  };

  // `on_change` tells the lanes to look at their handles. It must not block.
  AhCache(ibv_pd& pd, Host& host, std::function<void()> on_change);

  // Blocks, for a second if the next hop is silent. Those who ask for one key at once share one
  // resolution. A pinned handle is shared and kept, whatever the policy, while it has users.
  absl::StatusOr<std::unique_ptr<Lease>> Acquire(const Path& path, const TrafficMarks& marks,
                                                 bool pinned = false);
  // When its users should acquire it again.
  TimePoint ExpiryOf(const AddressHandle& handle) const;

  // Changes whenever the answer of ExpiryOf() may have.
  uint64_t policy_revision() const { return policy_revision_; }

  // These return how many handles they have made stale.
  size_t Flush();
  size_t InvalidatePort(uint8_t port, Invalidation cause);
  // What was sent through `handle` has gone unanswered.
  size_t ReportTimeout(const AddressHandle& handle);

  void SetPolicy(const AhCachePolicy& policy);
  // Lets go of every handle, before the device closes.
  void Clear();

  std::vector<AhReport> List();

  struct Statistics {
    uint64_t hits = 0;
    uint64_t misses = 0;
    uint64_t expirations = 0;
    uint64_t evictions = 0;
    uint64_t entries = 0;
    uint64_t live = 0;
    std::array<uint64_t, static_cast<size_t>(Invalidation::kPort) + 1> invalidations{};

    void AddTo(std::map<std::string, uint64_t>& counters) const;
  };
  Statistics ReadStatistics();

  void OnNeighbour(const NextHop& hop) override;
  void OnRoutesChanged() override;

 private:
  using Handle = std::shared_ptr<AddressHandle>;
  using Resolution = absl::StatusOr<Handle>;

  Resolution Resolve(const AhKey& key, const Path& path, const TrafficMarks& marks);
  void Recheck(const std::vector<Handle>& handles);
  size_t Invalidate(Invalidation cause, absl::FunctionRef<bool(const AddressHandle&)> matches,
                    const Gid* destination = nullptr);
  // All, or those for one destination.
  std::vector<Handle> LiveHandles(const Gid* destination = nullptr);

  // These need `mutex_`.
  bool IsExpired(const AddressHandle& handle) const;
  void Forget(const AddressHandle& handle);
  void Trim();
  void Sweep();

  ibv_pd& pd_;
  Host& host_;
  const std::function<void()> on_change_;

  mutable std::mutex mutex_;
  AhCachePolicy policy_;
  std::atomic<uint64_t> policy_revision_ = 0;
  std::list<Handle> by_use_;  // The cached ones, least recently acquired first.
  std::map<AhKey, std::list<Handle>::iterator> cached_;
  std::map<AhKey, std::weak_ptr<AddressHandle>> pinned_;
  // By destination. Also bypassed, evicted and stale ones.
  std::multimap<Gid, std::weak_ptr<AddressHandle>> live_;
  std::atomic<uint64_t> flushes_ = 0;  // And events of a port.
  std::map<AhKey, std::shared_future<Resolution>> resolving_;
  std::set<Gid> distrusted_;  // Destinations whose next resolution must not trust the kernel.

  Statistics statistics_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_AH_CACHE_H_
