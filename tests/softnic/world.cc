#include "tests/softnic/world.h"

#include <arpa/inet.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace wharf::softnic {
namespace {

constexpr size_t kPacketOverheadBytes = 78;
constexpr Duration kMaxReordering = std::chrono::microseconds(20);

World* newest_world = nullptr;

// So that another process can know it.
Mac FirstMac(Ip address) { return Mac{2} << 40 | address; }

}  // namespace

World::World(NetworkOptions options)
    : options_(std::move(options)),
      older_(std::exchange(newest_world, this)),
      random_(options_.seed),
      last_number_(static_cast<uint32_t>(16 + random_() % (1U << 23))) {
  if (!options_.directory.empty()) {
    bridge_.emplace(options_.directory);
  }
  if (options_.real_time) {
    // Signals are the program's, and it may not have blocked them yet.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pump_ = std::jthread([this](const std::stop_token& stop) { Pump(stop); });
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
}

World::~World() {
  pump_ = {};
  newest_world = older_;
  for (const auto& nic : nics_) {
    if (!nic->contexts.empty()) {
      Violation(std::string(nic->name) + " was never closed");
    }
  }
}

World* World::newest() { return newest_world; }

Nic& World::AddNic(const NicOptions& options) {
  Nic& nic = *nics_.emplace_back(std::make_unique<Nic>());
  std::snprintf(nic.name, sizeof nic.name, "soft%zu", nics_.size() - 1);
  const bool efa = options.kind == Kind::kEfa;
  nic.node_type = efa ? IBV_NODE_UNSPECIFIED : IBV_NODE_CA;
  nic.transport_type = efa ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB;
  nic.world = this;
  nic.kind = options.kind;
  nic.mtu = options.mtu;
  for (const std::string& text : options.addresses) {
    const Ip address = ntohl(inet_addr(text.c_str()));
    nic.addresses.push_back(address);
    by_address_[address] = &nic;
    if (bridge_) {
      bridge_->Listen(address);
    }
  }
  nic.mac = FirstMac(nic.addresses.at(0));
  wakeup_.Signal();
  return nic;
}

Nic& World::FindNic(const std::string& name) const {
  const auto found =
      std::ranges::find_if(nics_, [&](const auto& nic) { return nic->name == name; });
  if (found == nics_.end()) {
    throw std::invalid_argument("there is no NIC named " + name);
  }
  return **found;
}

void World::At(TimePoint time, std::function<void()> event) {
  events_.emplace(time, std::move(event));
  if (time < pump_wakes_at_) {
    pump_wakes_at_ = time;
    wakeup_.Signal();
  }
}

void World::RunUntil(TimePoint time) {
  while (next_event() <= time) {
    const auto event = events_.extract(events_.begin());
    now_ = std::max(now_, event.key());
    event.mapped()();
  }
  now_ = time;
}

void World::RunOffloaded() {
  for (std::unique_lock lock(mutex); !offloaded.empty(); lock.lock()) {
    absl::AnyInvocable<void()> work = std::move(offloaded.front());
    offloaded.pop_front();
    lock.unlock();
    work();
  }
}

bool World::Chance(double probability) {
  return probability > 0 && static_cast<double>(random_() >> 11) * 0x1p-53 < probability;
}

Duration World::WireTime(const Packet& packet) const {
  const size_t bytes = packet.payload.size();
  const size_t bits = 8 * (bytes + kPacketOverheadBytes * (1 + bytes / 4096));
  return options_.real_time ? Duration() : Duration(bits / options_.gigabits_per_second);
}

void World::Transmit(Nic& from, Packet packet) {
  Header& header = packet.header;
  header.source_mac = from.mac;
  ++from.census.packets_sent;
  from.census.dscps_sent |= uint64_t{1} << (header.route.traffic_class >> 2);
  from.egress_free_at = std::max(from.egress_free_at, now()) + WireTime(packet);
  if (!from.plugged || !from.port_up || Chance(faults.loss)) {
    return;
  }
  const bool ud = header.service == Service::kUd;
  TimePoint arrival = from.egress_free_at + (options_.real_time ? Duration() : options_.latency);
  if (header.opcode == Opcode::kSend &&
      Chance(header.service == Service::kSrd ? 0.25 : (ud ? faults.reordering : 0))) {
    arrival += Duration(random_() % static_cast<uint64_t>(kMaxReordering.count()));
  }
  if (const auto to = by_address_.find(header.route.destination); to != by_address_.end()) {
    from.census.packets_to_wrong_mac += to->second->mac != header.route.mac ? 1 : 0;
  }
  if (ud && Chance(faults.duplication)) {
    At(arrival + kMaxReordering, [this, packet] { Arrive(packet); });
  }
  At(arrival, [this, packet = std::move(packet)]() mutable { Arrive(std::move(packet)); });
}

void World::Arrive(Packet packet) {
  const auto found = by_address_.find(packet.header.route.destination);
  if (found == by_address_.end()) {
    if (bridge_) {
      bridge_->Send(std::move(packet));
    }
    return;
  }
  // The switch queues what converges on one port, and loses none of it.
  Nic& to = *found->second;
  to.ingress_free_at = std::max(to.ingress_free_at + WireTime(packet), now());
  At(to.ingress_free_at, [&to, packet = std::move(packet)] {
    if (to.plugged && to.port_up && to.mac == packet.header.route.mac) {
      OnPacket(to, packet);
    }
  });
}

std::optional<Mac> World::Ask(const Nic& from, Ip address) const {
  if (const auto found = by_address_.find(address); found != by_address_.end()) {
    return from.plugged && found->second->plugged ? std::optional(found->second->mac)
                                                  : std::nullopt;
  }
  return bridge_ && bridge_->Reaches(address) ? std::optional(FirstMac(address)) : std::nullopt;
}

uint64_t World::NextConnection() {
  // By the clock, so that it also grows when a process restarts.
  const auto time = static_cast<uint64_t>(now().time_since_epoch().count());
  return last_connection_ = std::max(last_connection_ + 1, time);
}

void World::Violation(const std::string& what) const {
  if (!options_.on_violation) {
    std::fprintf(stderr, "softnic: %s\n", what.c_str());
    std::abort();
  }
  options_.on_violation(what);
}

int World::InjectedError(Nic& nic, const std::string& verb) {
  const auto found = nic.failing_verbs.find(verb);
  if (found == nic.failing_verbs.end() || found->second.second == 0) {
    return 0;
  }
  --found->second.second;
  return found->second.first;
}

void World::Pump(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { wakeup_.Signal(); });
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex);
    pump_wakes_at_ = TimePoint::min();
    if (bridge_) {
      for (Packet& packet : bridge_->Exchange()) {
        Arrive(std::move(packet));
      }
    }
    while (next_event() <= now()) {
      RunUntil(now());
    }
    std::vector<pollfd> fds = bridge_ ? bridge_->descriptors() : std::vector<pollfd>();
    fds.push_back({wakeup_.fd(), POLLIN, 0});
    pump_wakes_at_ = next_event();
    const timespec limit = ToTimespec(std::max(pump_wakes_at_ - now(), Duration()));
    lock.unlock();
    ppoll(fds.data(), fds.size(), &limit, nullptr);
    if (fds.back().revents != 0) {
      wakeup_.Clear();
    }
  }
}

}  // namespace wharf::softnic
