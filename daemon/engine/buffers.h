// The records that wait in the daemon's own memory, for a worker to read them or for their turn on
// a link. Credit bounds them for each channel; this bounds them for a tenant and for the node.
#ifndef WHARF_DAEMON_ENGINE_BUFFERS_H_
#define WHARF_DAEMON_ENGINE_BUFFERS_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

namespace wharf::daemon {

class Buffers {
 public:
  // Counts one buffer. Its owner sets it to zero before it goes.
  class Gauge {
   public:
    Gauge() = default;
    Gauge(Buffers& buffers, const std::string& tenant) : total_(&buffers.tenants_[tenant]) {}

    void Set(uint64_t bytes) { *total_ += bytes - std::exchange(bytes_, bytes); }

   private:
    uint64_t* total_ = nullptr;
    uint64_t bytes_ = 0;
  };

  void set_node_limit(uint64_t bytes) { node_limit_ = bytes; }
  uint64_t tenant_limit() const { return node_limit_ / 2; }

  // Such a tenant gets no new channel.
  bool IsNearLimit(const std::string& tenant) const {
    const auto entry = tenants_.find(tenant);
    return entry != tenants_.end() && entry->second > tenant_limit() / 2;
  }

  // The tenant that holds most, if it or the node is over its limit. Else null.
  const std::string* FindExcess() const {
    const auto most = std::ranges::max_element(tenants_, {}, &Totals::value_type::second);
    const bool over =
        most != tenants_.end() && (most->second > tenant_limit() || total() > node_limit_);
    return over ? &most->first : nullptr;
  }

  uint64_t total() const {
    uint64_t sum = 0;
    for (const auto& [tenant, bytes] : tenants_) {
      sum += bytes;
    }
    return sum;
  }

 private:
  using Totals = std::map<std::string, uint64_t>;

  Totals tenants_;
  uint64_t node_limit_ = UINT64_MAX;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_BUFFERS_H_
