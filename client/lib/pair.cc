// Paired endpoints. Each side makes its own, on first use by either, so opening one takes no word
// between the workers: their records name it as wire::kPairedEndpoint.
#include <utility>

#include "client/lib/connector.h"
#include "client/lib/worker.h"
#include "proto/address.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

// Zero unless it is a worker's address. Ids are random, so the spelling of the node is no matter.
uint64_t WorkerAt(std::string_view address) {
  return Address::Parse(address).value_or(Address()).worker_id;
}

}  // namespace

wharf_status_t Connector::Pair(std::string_view address, std::string_view traffic_class,
                               void* context, wharf_endpoint_t& id) {
  PairKey key(WorkerAt(address), traffic_class);
  if (key.first == 0) {
    throw Failure(WHARF_ERR_BAD_ADDRESS, "only a worker's own address can be paired with");
  }
  if (const auto entry = pairs_.find(key); entry != pairs_.end()) {
    id = entry->second;
    return WHARF_OK;
  }
  const wharf_status_t status = Connect(address, traffic_class, context, id, /*paired=*/true);
  if (status == WHARF_PENDING) {
    RememberPair(std::move(key), id);
  }
  return status;
}

[[gnu::noinline]] uint32_t Connector::PairOnArrival(Channel& channel) {
  PairKey key(WorkerAt(channel.peer()->address), channel.peer()->traffic_class);
  if (const auto entry = pairs_.find(key); entry != pairs_.end()) {
    if (StatusOf(entry->second) == WHARF_PENDING) {
      OpenPaired(EndpointTable::IndexOf(entry->second), channel);
      return channel.paired_endpoint;
    }
    // It belongs to an earlier channel, and ends with that.
    ForgetPair(entry->second);
  }
  uint32_t index = 0;
  try {
    // It cannot be refused alone, and the quota of channels bounds these.
    index = NewEndpoint(EndpointState::kOpen, nullptr, /*may_exceed_quota=*/true);
  } catch (const Failure& failure) {
    channel.Break(failure.status(), failure.what());
    Violation("it pairs with a worker that has no endpoint left");
  }
  worker_.endpoints[index].peer_index = wire::kPairedEndpoint;
  worker_.endpoints.Attach(index, channel);
  channel.paired_endpoint = index;
  const wharf_endpoint_t id = worker_.endpoints.IdOf(index);
  RememberPair(std::move(key), id);
  worker_.events.Push(MakeEvent(WHARF_EVENT_PAIRED, WHARF_OK, nullptr, id));
  return index;
}

void Connector::OpenPaired(uint32_t index, Channel& channel) {
  worker_.endpoints.Attach(index, channel);
  channel.paired_endpoint = index;
  FinishConnecting(index);
}

void Connector::RememberPair(PairKey key, wharf_endpoint_t id) {
  pair_entries_[id] = pairs_.emplace(std::move(key), id).first;
}

void Connector::ForgetPair(wharf_endpoint_t id) {
  if (const auto entry = pair_entries_.extract(id)) {
    pairs_.erase(entry.mapped());
  }
}

}  // namespace wharf::client
