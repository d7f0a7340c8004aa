// The policy as the engine reads it.
#include <algorithm>
#include <string>

#include "daemon/config/units.h"
#include "daemon/config/validate.h"
#include "proto/address.h"

namespace wharf::daemon {
namespace {

Duration ToChrono(const google::protobuf::Duration& duration) {
  return absl::ToChronoNanoseconds(ToDuration(duration));
}

TrafficClass ToEngineClass(const v1::TrafficClass& settings) {
  return {
      .dscp = static_cast<uint8_t>(settings.dscp()),
      .service_level = static_cast<uint8_t>(settings.service_level()),
      .priority = static_cast<uint8_t>(settings.priority()),
      .weight = settings.weight(),
      .bytes_per_second = ParseRate(settings.rate_limit()).value(),
  };
}

TenantPolicy ToEngineTenant(const v1::Tenant& tenant) {
  constexpr Quota kThreeQuarters{75, /*is_percentage=*/true};
  const auto count = [](uint32_t amount) { return Quota{amount, /*is_percentage=*/false}; };
  return {
      .users = {tenant.users().begin(), tenant.users().end()},
      .groups = {tenant.groups().begin(), tenant.groups().end()},
      .own_socket = tenant.own_socket(),
      .classes = {tenant.classes().begin(), tenant.classes().end()},
      .default_class = tenant.default_class(),
      .peers = {tenant.peers().begin(), tenant.peers().end()},
      // In the order of Resource.
      .quotas = {ParseMemory(tenant.pinned_memory()).value(), count(tenant.regions()),
                 count(tenant.handles()), count(tenant.endpoints()), count(tenant.workers()),
                 count(tenant.channels()),
                 tenant.has_descriptors() ? count(tenant.descriptors()) : kThreeQuarters,
                 count(tenant.dials())},
      .setups_per_second = tenant.setup_rate(),
  };
}

verbs::RdmaPolicy ToRdmaPolicy(const v1::Policy& policy) {
  const auto& names = verbs::kDciSharingNames;
  const auto sharing = std::ranges::find(names, policy.dci().policy()) - names.begin();
  return {.ah_cache = {ToChrono(policy.ah_cache().ttl()), policy.ah_cache().max_entries()},
          .dci = {static_cast<verbs::DciSharing>(sharing),
                  static_cast<uint16_t>(policy.dci().pool_size()), policy.dci().quota()},
          .rc_max_qps = policy.rc().max_qps()};
}

}  // namespace

Policy ToEnginePolicy(const v1::Policy& policy) {
  const v1::Policy complete = WithDefaults(policy);
  Policy result;
  for (const auto& [name, own] : complete.qos().classes()) {
    v1::TrafficClass settings = complete.qos().classes().at(std::string(kDefaultClass));
    settings.MergeFrom(own);
    result.classes[name] = ToEngineClass(settings);
  }
  result.queue_delay = ToChrono(complete.qos().queue_delay());
  for (const auto& [name, own] : complete.tenants()) {
    (name == kDefaultTenant ? result.other_tenants : result.tenants[name]) =
        ToEngineTenant(WithInherited(complete, name));
  }
  result.pinned_memory = ParseMemory(complete.limits().pinned_memory()).value();
  result.rdma = ToRdmaPolicy(complete);
  result.peer_timeout = ToChrono(complete.peer().timeout());
  result.engine_spin = ToChrono(complete.engine().spin());
  result.client_spin = ToChrono(complete.client().spin());
  result.memory_type_cache = complete.memory().type_cache() == "on";
  result.registration_idle = std::chrono::duration_cast<std::chrono::milliseconds>(
      ToChrono(complete.memory().registration_idle()));
  return result;
}

}  // namespace wharf::daemon
