#include "client/lib/endpoint_table.h"

#include <utility>

#include "client/lib/channel.h"

namespace wharf::client {
namespace {

constexpr size_t kMaxEndpoints = size_t{1} << 24;
// So many spare extensions are kept when none is in use.
constexpr size_t kSpareExtensions = 4096;

}  // namespace

uint32_t EndpointTable::Allocate(EndpointState state, void* context) {
  if (live_ == kMaxEndpoints) {
    return 0;
  }
  if (first_free_ == 0) {
    records_.emplace_back();
    first_free_ = static_cast<uint32_t>(records_.size() - 1);
  }
  const uint32_t index = first_free_;
  Endpoint& endpoint = records_[index];
  first_free_ = std::exchange(endpoint.next, 0);
  endpoint.state = state;
  endpoint.context = context;
  published_count_.store(++live_, std::memory_order_relaxed);
  return index;
}

void EndpointTable::Free(uint32_t index) {
  Endpoint& endpoint = records_[index];
  FreeExtension(endpoint);
  const uint32_t generation = endpoint.generation + 1U;
  endpoint = Endpoint();
  endpoint.generation = generation & 0xffffffU;
  endpoint.next = first_free_;
  first_free_ = index;
  published_count_.store(--live_, std::memory_order_relaxed);
}

void EndpointTable::Attach(uint32_t index, Channel& channel) {
  Endpoint& endpoint = records_[index];
  endpoint.channel = channel.index();
  endpoint.previous = 0;
  endpoint.next = std::exchange(channel.first_endpoint, index);
  if (endpoint.next != 0) {
    records_[endpoint.next].previous = index;
  }
  ++channel.endpoint_count;
  channel.CountClassUse(1);
}

void EndpointTable::Detach(uint32_t index, Channel& channel) {
  Endpoint& endpoint = records_[index];
  (endpoint.previous != 0 ? records_[endpoint.previous].next : channel.first_endpoint) =
      endpoint.next;
  if (endpoint.next != 0) {
    records_[endpoint.next].previous = endpoint.previous;
  }
  endpoint.channel = 0;
  --channel.endpoint_count;
  channel.CountClassUse(-1);
}

Extension& EndpointTable::Extend(Endpoint& endpoint) {
  if (endpoint.extension == 0) {
    if (free_extensions_.empty()) {
      extensions_.emplace_back();
      free_extensions_.push_back(static_cast<uint32_t>(extensions_.size()));
    }
    endpoint.extension = free_extensions_.back();
    free_extensions_.pop_back();
  }
  return *FindExtension(endpoint);
}

void EndpointTable::FreeExtension(Endpoint& endpoint) {
  Extension* extension = FindExtension(endpoint);
  if (extension == nullptr) {
    return;
  }
  extension->fence_is_next = false;
  extension->phase = {};
  free_extensions_.push_back(std::exchange(endpoint.extension, 0));
  if (extension_count() == 0 && extensions_.size() > kSpareExtensions) {
    extensions_.clear();
    free_extensions_ = std::vector<uint32_t>();
  }
}

}  // namespace wharf::client
