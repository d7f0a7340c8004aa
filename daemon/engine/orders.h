#ifndef WHARF_DAEMON_ENGINE_ORDERS_H_
#define WHARF_DAEMON_ENGINE_ORDERS_H_

#include <cstdint>
#include <future>
#include <map>
#include <string>
#include <vector>

#include "daemon/engine/channel.h"
#include "proto/daemon_records.h"

namespace wharf::daemon {

// The operator's requests about endpoints, which only their worker can carry out.
class Orders {
 public:
  struct Outcome {
    wharf_status_t status = WHARF_OK;
    uint64_t count = 0;
    std::vector<uint64_t> endpoints{};
  };
  struct Ticket {
    uint64_t request = 0;
    std::future<Outcome> outcome;
  };

  // The worker may never answer, so each ticket must be given back to Forget().
  Ticket Give(const Channel& channel, wire::Order::Action action, uint64_t endpoint = 0,
              const std::string& traffic_class = "");
  void Forget(const Ticket& ticket) { pending_.erase(ticket.request); }
  void OnDone(const Worker& worker, const Record& record);

 private:
  friend struct Handover;

  struct Pending {
    uint64_t worker;
    std::promise<Outcome> outcome{};
  };

  uint64_t last_request_ = 0;
  std::map<uint64_t, Pending> pending_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_ORDERS_H_
