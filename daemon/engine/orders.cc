#include "daemon/engine/orders.h"

#include <utility>

#include "proto/status.h"

namespace wharf::daemon {

Orders::Ticket Orders::Give(const Channel& channel, wire::Order::Action action, uint64_t endpoint,
                            const std::string& traffic_class) {
  const uint64_t request = ++last_request_;
  channel.worker->Deliver(
      MakeRecord(channel.id, wire::Order{request, action, endpoint}, BytesOf(traffic_class)));
  Pending& pending = pending_.emplace(request, Pending{channel.worker->id()}).first->second;
  return {request, pending.outcome.get_future()};
}

void Orders::OnDone(const Worker& worker, const Record& record) {
  const auto done = record.As<wire::OrderDone>();
  const auto entry = pending_.find(done.request);
  if (entry == pending_.end() || entry->second.worker != worker.id()) {
    return;
  }
  Outcome outcome{StatusFromWire(done.status), done.count};
  for (Bytes ids = record.PayloadAfter(done); !ids.empty(); ids = ids.subspan(sizeof(uint64_t))) {
    outcome.endpoints.push_back(CopyOut<uint64_t>(ids));
  }
  entry->second.outcome.set_value(std::move(outcome));
  pending_.erase(entry);
}

}  // namespace wharf::daemon
