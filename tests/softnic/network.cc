#include "tests/softnic/softnic.h"
#include "tests/softnic/world.h"

namespace wharf::softnic {

Network::Network(NetworkOptions options) : world_(std::make_unique<World>(std::move(options))) {}

Network::~Network() = default;

std::string Network::AddNic(const NicOptions& options) {
  const std::lock_guard lock(world_->mutex);
  return world_->AddNic(options).name;
}

TimePoint Network::now() const {
  const std::lock_guard lock(world_->mutex);
  return world_->now();
}

TimePoint Network::next_event() const {
  const std::lock_guard lock(world_->mutex);
  return world_->offloaded.empty() ? world_->next_event() : world_->now();
}

void Network::Advance(Duration duration) {
  world_->RunOffloaded();
  const std::lock_guard lock(world_->mutex);
  world_->RunUntil(world_->now() + duration);
}

void Network::SetFaults(const Faults& faults) {
  const std::lock_guard lock(world_->mutex);
  world_->faults = faults;
}

void Network::SetPlugged(const std::string& nic, bool plugged) {
  const std::lock_guard lock(world_->mutex);
  world_->FindNic(nic).plugged = plugged;
}

void Network::ChangeMac(const std::string& nic, bool announce) {
  std::unique_lock lock(world_->mutex);
  Nic& changed = world_->FindNic(nic);
  changed.mac += Mac{1} << 32;
  std::vector<std::pair<verbs::HostObserver*, verbs::NextHop>> news;
  for (const auto& other : world_->nics()) {
    for (const Ip address : changed.addresses) {
      if (announce && other->neighbours.contains(address)) {
        other->neighbours[address] = changed.mac;
        for (verbs::HostObserver* observer : other->observers) {
          news.emplace_back(observer, NextHopOf(*other, address));
        }
      }
    }
  }
  lock.unlock();
  for (const auto& [observer, hop] : news) {
    observer->OnNeighbour(hop);
  }
}

void Network::ChangeRoutes(const std::string& nic, bool reroute) {
  std::unique_lock lock(world_->mutex);
  Nic& changed = world_->FindNic(nic);
  changed.interface += reroute ? 1 : 0;
  const std::vector<verbs::HostObserver*> observers = changed.observers;
  lock.unlock();
  for (verbs::HostObserver* observer : observers) {
    observer->OnRoutesChanged();
  }
}

void Network::IgnoreProbes(const std::string& nic) {
  const std::lock_guard lock(world_->mutex);
  world_->FindNic(nic).ignores_probes = true;
}

void Network::RaiseEvent(const std::string& nic, ibv_event_type event) {
  const std::lock_guard lock(world_->mutex);
  Nic& target = world_->FindNic(nic);
  if (event == IBV_EVENT_PORT_ERR || event == IBV_EVENT_PORT_ACTIVE) {
    target.port_up = event == IBV_EVENT_PORT_ACTIVE;
  }
  for (Context* context : target.contexts) {
    RaiseAsyncEvent(context, {.element = {.port_num = 1}, .event_type = event});
  }
}

void Network::MoveGids(const std::string& nic) {
  {
    const std::lock_guard lock(world_->mutex);
    world_->FindNic(nic).gid_holes += 2;
  }
  RaiseEvent(nic, IBV_EVENT_GID_CHANGE);
}

void Network::FailQp(const std::string& nic, uint32_t qp_number) {
  const std::lock_guard lock(world_->mutex);
  Qp& qp = *world_->FindNic(nic).qps.at(qp_number);
  RaiseAsyncEvent(qp.qp_base.context,
                  {.element = {.qp = &qp.qp_base}, .event_type = IBV_EVENT_QP_FATAL});
  EnterError(qp);
}

void Network::FailVerb(const std::string& nic, const std::string& verb, int error, int times) {
  const std::lock_guard lock(world_->mutex);
  world_->FindNic(nic).failing_verbs[verb] = {error, times};
}

Census Network::census(const std::string& nic) const {
  const std::lock_guard lock(world_->mutex);
  const Nic& target = world_->FindNic(nic);
  Census census = target.census;
  census.ahs = target.ahs.size();
  census.mrs = target.mrs.size();
  return census;
}

}  // namespace wharf::softnic
