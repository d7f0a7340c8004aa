#include "transport/verbs/endpoint.h"

#include <cstring>
#include <utility>

#include "transport/os/random.h"

namespace wharf::verbs {
namespace {

// More than any lane sends unanswered.
constexpr size_t kMaxEarlyMessages = 256;

}  // namespace

EndpointLane* Endpoint::FindLane(uint64_t tag) const {
  const auto found = lanes_.find(tag);
  return found != lanes_.end() && found->second->running() ? found->second : nullptr;
}

void Endpoint::OnReceived(std::span<const std::byte> message) {
  uint64_t tag = 0;
  if (message.size() >= prefix_bytes_ + sizeof tag) {
    message = message.subspan(prefix_bytes_);
    std::memcpy(&tag, message.data(), sizeof tag);
  }
  if (EndpointLane* lane = FindLane(tag)) {
    lane->OnMessage(message);
    return;
  }
  const std::lock_guard lock(early_mutex_);
  if (const auto early = early_.find(tag);
      early != early_.end() && early->second.size() < kMaxEarlyMessages) {
    early->second.emplace_back(message.begin(), message.end());
  } else {
    device_.counters().strays.Add();
  }
}

void Endpoint::OnFailure(absl::Status error) {
  if (!broken_.exchange(true)) {
    error_ = std::move(error);
    device_.dispatcher().WakeAll();
  }
}

EndpointLane::EndpointLane(LaneSetup setup, std::shared_ptr<Endpoint> endpoint)
    : RdmaLane(std::move(setup)), endpoint_(std::move(endpoint)), tag_(RandomId()) {
  const std::lock_guard lock(endpoint_->early_mutex_);
  endpoint_->early_.try_emplace(tag_);
}

EndpointLane::~EndpointLane() {
  const std::lock_guard lock(endpoint_->early_mutex_);
  endpoint_->early_.erase(tag_);
}

void EndpointLane::OnStart() {
  if (!std::exchange(endpoint_->attached_, true)) {
    dispatcher().Attach(endpoint_->qp_number(), *endpoint_, endpoint_);
  }
}

void EndpointLane::OnStop() { endpoint_->lanes_.erase(tag_); }

void EndpointLane::Attend(TimePoint /*now*/) {
  if (endpoint_->broken()) {
    Fail(std::string(endpoint_->error_.message()));
  }
  if (std::exchange(joined_, true)) {
    return;
  }
  endpoint_->lanes_[tag_] = this;
  std::unique_lock lock(endpoint_->early_mutex_);
  const auto early = endpoint_->early_.extract(tag_);
  lock.unlock();
  for (const Endpoint::Message& message : early.mapped()) {
    if (running()) {
      OnMessage(message);
    }
  }
}

}  // namespace wharf::verbs
