// What transport/lane.h promises, as tests that each transport instantiates.
#ifndef WHARF_TESTS_TRANSPORT_CONTRACT_LANE_CONTRACT_H_
#define WHARF_TESTS_TRANSPORT_CONTRACT_LANE_CONTRACT_H_

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "tests/transport/contract/lane_end.h"

namespace wharf::test {

class LaneBed {
 public:
  virtual ~LaneBed() = default;

  // Empty if the transport can run here.
  virtual std::string SkipReason() const { return ""; }
  virtual void Connect(LaneEnd& a, LaneEnd& b) = 0;
  // Null if its lanes do not pull.
  virtual MemoryRegistrar* registrar() { return nullptr; }
};

template <typename Bed>
std::unique_ptr<LaneBed> MakeBed() {
  return std::make_unique<Bed>();
}

class LaneContract : public testing::TestWithParam<std::unique_ptr<LaneBed> (*)()> {
 protected:
  void SetUp() override;

  void StartBoth();
  // Repeats `queue` as a link would: after a refusal, only once the lane has said that it may.
  void QueueWhenWritable(LaneEnd& end, const std::function<bool()>& queue);

  std::unique_ptr<LaneBed> bed_ = GetParam()();
  EventLoop loop_;
  LaneEnd a_;
  LaneEnd b_;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_TRANSPORT_CONTRACT_LANE_CONTRACT_H_
