#include "client/libfabric/peers.h"

#include <algorithm>
#include <utility>

namespace wharf::libfabric {

Peers::Peers(AddressVector& addresses, wharf_worker_t* worker, std::string traffic_class)
    : addresses_(addresses), worker_(worker), traffic_class_(std::move(traffic_class)) {
  addresses_.users.push_back(this);
}

Peers::~Peers() { std::erase(addresses_.users, this); }

wharf_status_t Peers::Pair(Direction direction, fi_addr_t address) {
  const Name* name = addresses_.Find(address);
  if (name == nullptr) {
    return WHARF_ERR_BAD_ADDRESS;
  }
  routes_.resize(std::max(routes_.size(), address + 1));
  const std::string traffic_class =
      direction == Direction::kTo ? traffic_class_ : name->traffic_class();
  const wharf_connect_options_t options = {
      .size = sizeof options, .traffic_class = traffic_class.c_str(), .context = nullptr};
  wharf_endpoint_t endpoint = 0;
  const wharf_status_t status =
      wharf_pair(worker_, name->worker_address().c_str(), &options, &endpoint);
  if (status != WHARF_OK && status != WHARF_PENDING) {
    return status;
  }
  routes_[address][static_cast<size_t>(direction)] = endpoint;
  return wharf_endpoint_set_context(worker_, endpoint, this);
}

[[gnu::noinline]] fi_addr_t Peers::AddressOf(wharf_endpoint_t endpoint) {
  if (const auto entry = sources_.find(endpoint); entry != sources_.end()) {
    return entry->second;
  }
  const std::optional<Address> peer = Address::Parse(Query(worker_, endpoint).peer_address);
  const fi_addr_t address = peer ? addresses_.AddressOf(peer->worker_id) : FI_ADDR_NOTAVAIL;
  if (address != FI_ADDR_NOTAVAIL) {
    sources_.emplace(endpoint, address);
  }
  return address;
}

void Peers::Forget(fi_addr_t address) {
  sources_.clear();
  if (address >= routes_.size()) {
    return;
  }
  for (const wharf_endpoint_t endpoint : std::exchange(routes_[address], {})) {
    // The same name may be at another address too.
    if (endpoint != 0 && AddressOf(endpoint) == FI_ADDR_NOTAVAIL) {
      Release(endpoint);
    }
  }
}

void Peers::ForgetEnded(fi_addr_t address) {
  if (address >= routes_.size()) {
    return;
  }
  for (wharf_endpoint_t& endpoint : routes_[address]) {
    if (endpoint != 0 && Query(worker_, endpoint).status < 0) {
      Release(std::exchange(endpoint, 0));
    }
  }
}

void Peers::Release(wharf_endpoint_t endpoint) {
  wharf_endpoint_set_context(worker_, endpoint, nullptr);
  // Refused until it has ended, and then OnEnded() tries.
  wharf_close(worker_, endpoint, WHARF_CLOSE_FORCE, nullptr);
}

void Peers::OnPaired(wharf_endpoint_t endpoint) {
  if (Query(worker_, endpoint).status == WHARF_OK) {
    ForgetEnded(AddressOf(endpoint));
  }
}

void Peers::OnEnded(wharf_endpoint_t endpoint) {
  const wharf_endpoint_info_t info = Query(worker_, endpoint);
  if (info.status < 0 && info.status != WHARF_ERR_PEER_EXITED) {
    LogWarning("a peer cannot be reached", info.error);
  }
  if (info.context == nullptr) {
    // A peer in the vector keeps it, so that its messages keep their source.
    if (const fi_addr_t address = AddressOf(endpoint); address != FI_ADDR_NOTAVAIL) {
      Pair(Direction::kFrom, address);
    }
    unused_.push_front(endpoint);
  }
  // This one and two older ones, so that the list shrinks faster than it grows.
  for (size_t turns = std::min<size_t>(unused_.size(), 3); turns != 0; --turns) {
    const wharf_endpoint_t next = unused_.front();
    unused_.pop_front();
    CloseIfDrained(next);
  }
}

// What it sent may yet be asked for by its address.
void Peers::CloseIfDrained(wharf_endpoint_t endpoint) {
  if (Query(worker_, endpoint).context != nullptr) {
    return;
  }
  if (wharf_event_t message;
      wharf_probe(worker_, endpoint, 0, WHARF_ANY_TAG, &message) == WHARF_OK) {
    unused_.push_back(endpoint);
  } else {
    sources_.erase(endpoint);
    wharf_close(worker_, endpoint, WHARF_CLOSE_FORCE, nullptr);
  }
}

}  // namespace wharf::libfabric
