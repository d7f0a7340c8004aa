// Stands in for the kernel, clock and threads of a NIC's machine. Every address is on its link.
#include "transport/verbs/host.h"

#include <arpa/inet.h>

#include <cstring>

#include "tests/softnic/world.h"
#include "transport/verbs/work_pool.h"

namespace wharf::softnic {
namespace {

constexpr size_t kIpv4Offset = 12;

verbs::Gid GidOf(Ip address) {
  verbs::Gid gid;
  gid.bytes[10] = gid.bytes[11] = 0xff;
  address = htonl(address);
  std::memcpy(&gid.bytes[kIpv4Offset], &address, sizeof address);
  return gid;
}

Ip IpOf(const verbs::Gid& gid) {
  Ip address = 0;
  std::memcpy(&address, &gid.bytes[kIpv4Offset], sizeof address);
  return ntohl(address);
}

class ModelHost final : public verbs::Host {
 public:
  explicit ModelHost(Nic& nic) : nic_(nic), world_(*nic.world) {}

  TimePoint now() const override { return world_.now(); }
  uint64_t Random() override {
    const std::lock_guard lock(world_.mutex);
    return world_.Random();
  }

  void Offload(absl::AnyInvocable<void()> work) override {
    if (world_.real_time()) {
      pool_.Run(std::move(work));
      return;
    }
    const std::lock_guard lock(world_.mutex);
    world_.offloaded.push_back(std::move(work));
  }

  void Watch(verbs::HostObserver& observer) override {
    const std::lock_guard lock(world_.mutex);
    observer_ = nic_.observers.emplace_back(&observer);
  }
  void Quiesce() override {
    world_.RunOffloaded();
    pool_.Drain();
    const std::lock_guard lock(world_.mutex);
    std::erase(nic_.observers, observer_);
  }

  std::optional<verbs::Gid> RouteSource(const verbs::Gid& /*destination*/) override {
    return GidOf(nic_.addresses[0]);
  }
  std::optional<verbs::NextHop> FindNextHop(const verbs::Gid& /*source*/,
                                            const verbs::Gid& destination) override {
    const std::lock_guard lock(world_.mutex);
    return NextHopOf(nic_, IpOf(destination));
  }
  void Probe(const verbs::NextHop& hop, bool distrust) override {
    const std::lock_guard lock(world_.mutex);
    nic_.census.probes += distrust ? 1 : 0;
    if (distrust && !nic_.ignores_probes) {
      nic_.neighbours.erase(IpOf(hop.address));
    }
  }

 private:
  Nic& nic_;
  World& world_;
  verbs::HostObserver* observer_ = nullptr;
  verbs::WorkPool pool_;
};

}  // namespace

verbs::NextHop NextHopOf(const Nic& nic, Ip destination) {
  const auto known = nic.neighbours.find(destination);
  return {.interface = nic.interface,
          .address = GidOf(destination),
          .mac = known != nic.neighbours.end() ? std::to_string(known->second) : ""};
}

}  // namespace wharf::softnic

absl::StatusOr<std::unique_ptr<wharf::verbs::Host>> wharf::verbs::CreateHost(ibv_context& context) {
  return std::make_unique<softnic::ModelHost>(softnic::NicOf(&context));
}
