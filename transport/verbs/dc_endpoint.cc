#include "transport/verbs/dc_endpoint.h"

#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/os/random.h"
#include "transport/verbs/qp_states.h"

namespace wharf::verbs {
namespace {

constexpr size_t kMaxDcLanes = 16384;

}  // namespace

absl::StatusOr<std::shared_ptr<DcEndpoint>> DcEndpoint::Share(const LaneSetup& setup) {
  const LocalAddress& local = setup.path.local;
  const TrafficMarks& marks = setup.marks;
  // A DCT and a DCI each have one MTU, so peers with a smaller one get their own.
  const uint32_t mtu_bytes = std::min(local.address.mtu_bytes, setup.path.remote.mtu_bytes);
  const auto shared = setup.device.ShareEndpoint(
      absl::StrCat("dc ", local.port, " ", local.gid_index, " ", local.address.ToString(), " ",
                   mtu_bytes, " ", marks.dscp, " ", marks.service_level, " ", marks.name),
      [&]() -> absl::StatusOr<std::unique_ptr<Endpoint>> {
        ibv_qp_attr attributes =
            ReliableAttributes(local.port, mtu_bytes, MaxReadsOf(setup.device.attributes()));
        attributes.ah_attr = AddressVector({local, {}}, marks.dscp, marks.service_level);
        std::unique_ptr<DcEndpoint> endpoint(new DcEndpoint(setup.device, attributes));
        if (absl::Status opened = endpoint->Open(attributes); !opened.ok()) {
          return opened;
        }
        return endpoint;
      });
  if (!shared.ok()) {
    return shared.status();
  }
  return std::static_pointer_cast<DcEndpoint>(*shared);
}

DcEndpoint::DcEndpoint(Device& device, const ibv_qp_attr& attributes)
    : Endpoint(device, sizeof(ReceiveTag)),
      key_(RandomId()),
      pulses_(kMaxDcLanes),
      free_pulses_(kMaxDcLanes),
      pool_(device, attributes) {
  std::iota(free_pulses_.rbegin(), free_pulses_.rend(), 0);
}

absl::Status DcEndpoint::Open(const ibv_qp_attr& attributes) {
  absl::StatusOr<Owned<ibv_mr>> mr =
      RegisterMemory(device().pd(), std::as_writable_bytes(std::span(pulses_)),
                     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
  if (!mr.ok()) {
    return mr.status();
  }
  pulse_mr_ = *std::move(mr);
  auto dct = device().queues().CreateQp(0, [&](ibv_qp_init_attr& plain) {
    // It has a number only once it is ready.
    return ReadyQp(CreateDct(device().pd(), plain, key_), attributes,
                   {{IBV_QPS_INIT, kPortMask | IBV_QP_ACCESS_FLAGS},
                    {IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV | IBV_QP_MIN_RNR_TIMER}});
  });
  if (!dct.ok()) {
    return dct.status();
  }
  dct_.emplace(*std::move(dct));
  return absl::OkStatus();
}

Pulse* DcEndpoint::TakePulse() {
  const std::lock_guard lock(pulses_mutex_);
  if (free_pulses_.empty()) {
    return nullptr;
  }
  Pulse* pulse = &pulses_[free_pulses_.back()];
  free_pulses_.pop_back();
  return pulse;
}

void DcEndpoint::ReturnPulse(Pulse& pulse) {
  const std::lock_guard lock(pulses_mutex_);
  free_pulses_.push_back(static_cast<uint16_t>(&pulse - pulses_.data()));
}

}  // namespace wharf::verbs
