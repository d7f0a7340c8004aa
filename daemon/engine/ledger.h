// What each tenant holds, against its quotas and the node's caps. Safe from any thread.
#ifndef WHARF_DAEMON_ENGINE_LEDGER_H_
#define WHARF_DAEMON_ENGINE_LEDGER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "daemon/engine/policy.h"
#include "daemon/engine/report.h"
#include "daemon/engine/token_bucket.h"

namespace wharf::daemon {

class Account;
class Ledger;

// An amount of one resource that a tenant holds until this is destroyed.
class Charge {
 public:
  Charge() = default;
  // Throws Failure, which names the quota.
  Charge(std::shared_ptr<Account> account, Resource resource, uint64_t amount = 1);
  Charge(Charge&& other) noexcept { Swap(other); }
  Charge& operator=(Charge other) noexcept {
    Swap(other);
    return *this;
  }
  ~Charge() { Shrink(amount_); }

  uint64_t amount() const { return amount_; }
  // Throws in the same way.
  void Grow(uint64_t more);
  void Shrink(uint64_t less);

 private:
  friend struct Handover;

  void Swap(Charge& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(resource_, other.resource_);
    std::swap(amount_, other.amount_);
  }

  std::shared_ptr<Account> account_;
  Resource resource_{};
  uint64_t amount_ = 0;
};

// One tenant's use of the node.
class Account {
 public:
  Account(std::shared_ptr<Ledger> ledger, std::string tenant)
      : ledger_(std::move(ledger)), tenant_(std::move(tenant)) {}

  const std::string& tenant() const { return tenant_; }
  uint64_t Available(Resource resource) const;
  // For each request that is costly to serve. Throws Failure.
  void CountSetUp();

 private:
  friend class Charge;
  friend class Ledger;

  uint64_t QuotaOf(size_t resource) const;

  const std::shared_ptr<Ledger> ledger_;
  const std::string tenant_;
  PerResource<uint64_t> used_{};
};

class Ledger : public std::enable_shared_from_this<Ledger> {
 public:
  // What this process could give its clients, after a reserve for its own lanes and sockets.
  // `pins` says whether regions are registered with a NIC, and so count as locked memory.
  static PerResource<uint64_t> MachineCapacity(bool pins);

  explicit Ledger(std::shared_ptr<const Policy> policy);

  // Lowering a bound takes nothing away. It only refuses more.
  void SetCapacity(const PerResource<uint64_t>& capacity);
  void SetPolicy(std::shared_ptr<const Policy> policy);

  std::shared_ptr<Account> Open(const std::string& tenant);
  // Those that the policy names, and those that hold anything.
  std::vector<TenantReport> GetReports();

 private:
  friend class Account;
  friend class Charge;

  uint64_t CapOf(size_t resource) const;

  std::mutex mutex_;  // Guards the accounts too.
  std::shared_ptr<const Policy> policy_;
  PerResource<uint64_t> capacity_{};
  PerResource<uint64_t> used_{};
  std::map<std::string, std::weak_ptr<Account>> accounts_;
  // These outlive accounts, so that detaching wins nothing.
  std::map<std::string, TokenBucket> setups_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_LEDGER_H_
