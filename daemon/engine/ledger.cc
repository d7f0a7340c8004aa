#include "daemon/engine/ledger.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "daemon/engine/locked_memory.h"
#include "proto/status.h"

namespace wharf::daemon {
namespace {

constexpr Duration kSetUpBurst = std::chrono::seconds(1);
constexpr uint64_t kMinDescriptorReserve = 128;

constexpr size_t IndexOf(Resource resource) { return static_cast<size_t>(resource); }

uint64_t SoftLimit(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

uint64_t Remainder(uint64_t bound, uint64_t used) { return bound - std::min(bound, used); }

}  // namespace

Charge::Charge(std::shared_ptr<Account> account, Resource resource, uint64_t amount)
    : account_(std::move(account)), resource_(resource) {
  Grow(amount);
}

void Charge::Grow(uint64_t more) {
  Ledger& ledger = *account_->ledger_;
  const std::scoped_lock lock(ledger.mutex_);
  const size_t index = IndexOf(resource_);
  const bool is_memory = resource_ == Resource::kPinnedMemory;
  const auto refuse = [&](const auto&... cause) {
    const bool by_rlimit = is_memory && ledger.capacity_[index] == SoftLimit(RLIMIT_MEMLOCK);
    throw Failure(WHARF_ERR_QUOTA,
                  absl::StrCat(cause..., by_rlimit ? "; wharfd's own limit on locked memory "
                                                     "(ulimit -l, LimitMEMLOCK) bounds this"
                                                   : ""));
  };
  const char* unit = is_memory ? " bytes" : "";
  uint64_t& used = account_->used_[index];
  if (const uint64_t quota = account_->QuotaOf(index); more > Remainder(quota, used)) {
    refuse("tenant ", account_->tenant(), " would exceed its quota ", kResourceNames[index], " of ",
           quota, unit, ": it holds ", used, " and asks for ", more);
  }
  if (const uint64_t cap = ledger.CapOf(index); more > Remainder(cap, ledger.used_[index])) {
    refuse("all tenants together would exceed the node's cap ", kResourceNames[index], " of ", cap,
           unit);
  }
  used += more;
  ledger.used_[index] += more;
  amount_ += more;
}

void Charge::Shrink(uint64_t less) {
  if (less != 0) {
    const std::scoped_lock lock(account_->ledger_->mutex_);
    account_->used_[IndexOf(resource_)] -= less;
    account_->ledger_->used_[IndexOf(resource_)] -= less;
    amount_ -= less;
  }
}

uint64_t Account::QuotaOf(size_t resource) const {
  return ledger_->policy_->Tenant(tenant_).quotas[resource].Of(ledger_->CapOf(resource));
}

uint64_t Account::Available(Resource resource) const {
  const std::scoped_lock lock(ledger_->mutex_);
  const size_t index = IndexOf(resource);
  return std::min(Remainder(QuotaOf(index), used_[index]),
                  Remainder(ledger_->CapOf(index), ledger_->used_[index]));
}

void Account::CountSetUp() {
  const std::scoped_lock lock(ledger_->mutex_);
  const uint32_t rate = ledger_->policy_->Tenant(tenant_).setups_per_second;
  TokenBucket& bucket = ledger_->setups_[tenant_];
  if (bucket.Fill(Clock::now(), rate, kSetUpBurst) < 1) {
    throw Failure(WHARF_ERR_QUOTA,
                  absl::StrCat("tenant ", tenant_, " would exceed its quota setup_rate of ", rate,
                               " new clients, workers, regions and dials a second"));
  }
  bucket.Take(1);
}

PerResource<uint64_t> Ledger::MachineCapacity(bool pins) {
  PerResource<uint64_t> capacity;
  capacity.fill(UINT64_MAX);

  const auto memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  capacity[IndexOf(Resource::kPinnedMemory)] =
      pins ? std::min(memory, LockedMemoryLimit()) : memory;

  const uint64_t descriptors = SoftLimit(RLIMIT_NOFILE);
  capacity[IndexOf(Resource::kDescriptors)] =
      Remainder(descriptors, std::max(descriptors / 8, kMinDescriptorReserve));

  // Each region and each worker is a mapping.
  if (uint64_t mappings = 0; std::ifstream("/proc/sys/vm/max_map_count") >> mappings) {
    capacity[IndexOf(Resource::kRegions)] = mappings / 2;
    capacity[IndexOf(Resource::kWorkers)] = mappings / 4;
  }
  return capacity;
}

Ledger::Ledger(std::shared_ptr<const Policy> policy) : policy_(std::move(policy)) {
  capacity_.fill(UINT64_MAX);
}

void Ledger::SetCapacity(const PerResource<uint64_t>& capacity) {
  const std::scoped_lock lock(mutex_);
  capacity_ = capacity;
}

void Ledger::SetPolicy(std::shared_ptr<const Policy> policy) {
  const std::scoped_lock lock(mutex_);
  policy_ = std::move(policy);
}

uint64_t Ledger::CapOf(size_t resource) const {
  return resource == IndexOf(Resource::kPinnedMemory)
             ? policy_->pinned_memory.Of(capacity_[resource])
             : capacity_[resource];
}

std::shared_ptr<Account> Ledger::Open(const std::string& tenant) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Account> account = accounts_[tenant].lock();
  if (!account) {
    account = std::make_shared<Account>(shared_from_this(), tenant);
    accounts_[tenant] = account;
    std::erase_if(accounts_, [](const auto& entry) { return entry.second.expired(); });
    const TimePoint now = Clock::now();
    std::erase_if(
        setups_, [now](const auto& entry) { return now - entry.second.filled_at() > kSetUpBurst; });
  }
  return account;
}

std::vector<TenantReport> Ledger::GetReports() {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, PerResource<uint64_t>> used;
  for (const auto& [name, tenant] : policy_->tenants) {
    used[name] = {};
  }
  for (const auto& [name, entry] : accounts_) {
    if (const std::shared_ptr<Account> account = entry.lock()) {
      used[name] = account->used_;
    }
  }
  std::vector<TenantReport> reports;
  for (const auto& [name, amounts] : used) {
    TenantReport& report = reports.emplace_back(TenantReport{.name = name, .used = amounts});
    for (size_t resource = 0; resource < amounts.size(); ++resource) {
      report.quotas[resource] = policy_->Tenant(name).quotas[resource].Of(CapOf(resource));
    }
  }
  return reports;
}

}  // namespace wharf::daemon
