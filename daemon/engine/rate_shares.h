#ifndef WHARF_DAEMON_ENGINE_RATE_SHARES_H_
#define WHARF_DAEMON_ENGINE_RATE_SHARES_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace wharf::daemon {

// Divides a class's rate limit over the whole node: between tenants, then their clients, then each
// client's links. It is start-time fair queueing without the queue, since at any moment only some
// of the links can send: whoever has a choice takes the lowest rank.
class RateShares {
  struct Standing {
    uint64_t start = 0;  // On the clock of the level above.
    uint64_t clock = 0;  // The start of the member that was served last.
    size_t seats = 0;
  };

 public:
  using Rank = std::array<uint64_t, 3>;

  // One client on one link.
  class Seat {
   public:
    Seat(RateShares& shares, const std::string& tenant, uint64_t client)
        : shares_(shares),
          tenant_(shares.tenants_.try_emplace(tenant).first),
          client_(shares.clients_.try_emplace(client).first) {
      ++tenant_->second.seats;
      ++client_->second.seats;
    }
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat() {
      if (--tenant_->second.seats == 0) {
        shares_.tenants_.erase(tenant_);
      }
      if (--client_->second.seats == 0) {
        shares_.clients_.erase(client_);
      }
    }

    // One that has not sent for a while has saved nothing up.
    Rank rank() const {
      const Standing& tenant = tenant_->second;
      const Standing& client = client_->second;
      return {std::max(tenant.start, shares_.clock_) - shares_.clock_,
              std::max(client.start, tenant.clock) - tenant.clock,
              std::max(start_, client.clock) - client.clock};
    }
    void Charge(uint64_t bytes) {
      const auto advance = [bytes](uint64_t& start, uint64_t& clock) {
        clock = std::max(start, clock);
        start = clock + bytes;
      };
      advance(tenant_->second.start, shares_.clock_);
      advance(client_->second.start, tenant_->second.clock);
      advance(start_, client_->second.clock);
    }

   private:
    RateShares& shares_;
    std::map<std::string, Standing>::iterator tenant_;
    std::map<uint64_t, Standing>::iterator client_;
    uint64_t start_ = 0;
  };

 private:
  std::map<std::string, Standing> tenants_;
  std::map<uint64_t, Standing> clients_;
  uint64_t clock_ = 0;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_RATE_SHARES_H_
