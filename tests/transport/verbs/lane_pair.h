#ifndef WHARF_TESTS_TRANSPORT_VERBS_LANE_PAIR_H_
#define WHARF_TESTS_TRANSPORT_VERBS_LANE_PAIR_H_

#include <memory>
#include <string>
#include <vector>

#include "tests/transport/contract/lane_contract.h"
#include "transport/verbs/fabric.h"
#include "transport/verbs/rdma_lane.h"

namespace wharf::test {

using verbs::Transport;

// Between the first addresses of two fabrics, which may be one. The claim is `a`'s.
inline void ConnectLanes(Transport transport, verbs::Fabric& near, LaneEnd& a, verbs::Fabric& far,
                         LaneEnd& b, const verbs::TrafficMarks& marks = {"default"},
                         const verbs::RcClaim& claim = {}) {
  const auto create = [&](verbs::Fabric& own, verbs::Fabric& other, const verbs::RcClaim& stake) {
    const verbs::LocalAddress local = own.Addresses().at(0);
    return verbs::RdmaLane::Create({transport,
                                    own.device(local.device_index),
                                    {local, other.Addresses().at(0).address},
                                    marks,
                                    stake})
        .value();
  };
  std::unique_ptr<verbs::RdmaLane> first = create(near, far, claim);
  std::unique_ptr<verbs::RdmaLane> second = create(far, near, {});
  EXPECT_EQ(first->Connect(second->local()), absl::OkStatus());
  EXPECT_EQ(second->Connect(first->local()), absl::OkStatus());
  a.lane = std::move(first);
  b.lane = std::move(second);
}

// Both ends of each lane are on one device, so they also share its CQ and receive buffers.
template <Transport Kind>
struct RdmaBed : LaneBed {
  std::string SkipReason() const override {
    return addresses.empty() || !device().Supports(Kind)
               ? "no active RDMA port; tests/guest/rc_lane_test.sh runs this on Soft-RoCE"
               : "";
  }
  void Connect(LaneEnd& a, LaneEnd& b) override { ConnectLanes(Kind, *fabric, a, *fabric, b); }
  MemoryRegistrar* registrar() override { return fabric.get(); }

  verbs::Device& device() const { return fabric->device(addresses[0].device_index); }

  std::unique_ptr<verbs::Fabric> fabric = verbs::Fabric::Open({}).value();
  std::vector<verbs::LocalAddress> addresses = fabric->Addresses();
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_TRANSPORT_VERBS_LANE_PAIR_H_
