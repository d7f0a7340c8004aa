// What an operator asks of a channel's endpoints, which the daemon does not know itself.
#include <memory>
#include <vector>

#include "client/lib/connector.h"
#include "client/lib/worker.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

constexpr size_t kMaxListed = 1000;

}  // namespace

void Connector::OnOrder(Channel* channel, const Record& record) {
  const auto order = record.As<wire::Order>();
  EndpointTable& endpoints = worker_.endpoints;
  const uint32_t chosen = EndpointTable::IndexOf(order.endpoint);
  const auto answer = [&](wharf_status_t status, uint64_t count = 0, Bytes ids = {}) {
    worker_.daemon.Send(MakeRecord(0, wire::OrderDone{order.request, status, count}, ids));
  };
  if (channel == nullptr ||
      (order.endpoint != 0 && (StatusOf(order.endpoint) < WHARF_OK ||
                               endpoints.Find(chosen, channel->index()) == nullptr))) {
    answer(WHARF_ERR_BAD_ENDPOINT);
  } else if (order.action == wire::Order::Action::kList) {
    std::vector<wharf_endpoint_t> ids;
    for (uint32_t index = channel->first_endpoint; index != 0 && ids.size() < kMaxListed;
         index = endpoints[index].next) {
      ids.push_back(endpoints.IdOf(index));
    }
    answer(WHARF_OK, channel->endpoint_count, std::as_bytes(std::span(ids)));
  } else if (order.action == wire::Order::Action::kClose) {
    answer(CloseByOrder(chosen));
  } else {
    const auto moving = std::make_shared<MoveOrder>(MoveOrder{{order.request, WHARF_OK, 0}});
    const std::string traffic_class = record.TextAfter(order);
    for (uint32_t index = chosen != 0 ? chosen : channel->first_endpoint; index != 0;
         index = chosen != 0 ? 0 : endpoints[index].next) {
      MoveByOrder(index, traffic_class, moving);
    }
    CountMove(*moving, WHARF_OK, 0);
  }
}

wharf_status_t Connector::CloseByOrder(uint32_t index) {
  Endpoint& endpoint = worker_.endpoints[index];
  if (endpoint.peer_index == wire::kPairedEndpoint) {
    return WHARF_ERR_INVALID_ARGUMENT;
  }
  if (endpoint.state != EndpointState::kOpen || endpoint.paused != 0) {
    return WHARF_ERR_BUSY;
  }
  Abort(index, WHARF_ERR_EVICTED, worker_.channels.Of(endpoint).peer());
  return WHARF_OK;
}

void Connector::MoveByOrder(uint32_t index, const std::string& traffic_class,
                            const std::shared_ptr<MoveOrder>& order) {
  ++order->pending;
  wharf_status_t status = WHARF_ERR_BUSY;
  try {
    if (worker_.endpoints[index].state == EndpointState::kOpen) {
      status = Move(index, traffic_class, {.order = order});
    }
  } catch (const Failure& failure) {
    status = failure.status();
  }
  if (status != WHARF_PENDING) {
    CountMove(*order, status, 0);
  }
}

void Connector::CountMove(MoveOrder& order, wharf_status_t status, uint64_t moved) {
  order.answer.count += moved;
  if (order.answer.status == WHARF_OK) {
    order.answer.status = status;
  }
  if (--order.pending == 0) {
    worker_.daemon.Send(MakeRecord(0, order.answer));
  }
}

}  // namespace wharf::client
