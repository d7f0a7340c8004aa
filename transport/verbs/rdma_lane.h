#ifndef WHARF_TRANSPORT_VERBS_RDMA_LANE_H_
#define WHARF_TRANSPORT_VERBS_RDMA_LANE_H_

#include <chrono>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "transport/lane.h"
#include "transport/verbs/device.h"
#include "transport/verbs/path.h"
#include "transport/verbs/rc_budget.h"
#include "transport/verbs/transport.h"

namespace wharf::verbs {

// What each end of a lane tells the other.
struct QpAddress {
  uint32_t qp_number = 0;
  uint32_t first_psn = 0;  // RC.
  uint32_t max_reads = 0;  // RC and DC.
  ReceiveTag receive_tag = 0;
  // On a QP that lanes share: its Q_Key or DC key, and which lane a message is for.
  uint64_t key = 0;
  uint64_t lane_tag = 0;
  // DC: a word that holds `lane_tag` for as long as the lane runs.
  uint64_t pulse_address = 0;
  uint32_t pulse_key = 0;
};

struct LaneSetup {
  Transport transport;
  Device& device;  // That of the path's local address.
  Path path;
  TrafficMarks marks{};
  RcClaim claim{};
};

// What the four RDMA transports have in common: an address that must stay fresh, a stake in the RC
// budget, and failing from the loop. All lanes of a device run on one event loop.
class RdmaLane : public Lane, protected Sleeper {
 public:
  // These two block.
  static absl::StatusOr<std::unique_ptr<RdmaLane>> Create(LaneSetup setup);
  // Takes a second if the peer's MAC cannot be resolved.
  absl::Status Connect(const QpAddress& remote);

  const QpAddress& local() const { return local_; }

  LaneDescription Describe() const final;
  absl::Status Start(EventLoop& loop, LaneReceiver& receiver) final;
  void Stop() final;

 protected:
  // For lanes that find out by themselves that nothing arrives.
  static constexpr Duration kDoubtAddressAfter = std::chrono::seconds(1);
  static constexpr Duration kGiveUpAfter = std::chrono::seconds(3);

  explicit RdmaLane(LaneSetup setup);

  virtual absl::Status OnConnect() { return absl::OkStatus(); }
  virtual void OnStart() = 0;
  virtual void OnStop() = 0;
  // As Sleeper::OnWake(), while the lane is running.
  virtual void Attend(TimePoint /*now*/) {}
  virtual void OnNewAddress() {}

  bool running() const { return running_; }
  LaneReceiver& receiver() const { return *receiver_; }
  Device& device() const { return setup_.device; }
  Dispatcher& dispatcher() const { return setup_.device.dispatcher(); }
  const LaneSetup& setup() const { return setup_; }
  const QpAddress& remote() const { return remote_; }
  void set_local(const QpAddress& local) { local_ = local; }
  const std::shared_ptr<AddressHandle>& address() const { return lease_->handle; }
  uint32_t mtu_bytes() const;

  void WakeSoon() { dispatcher().WakeSoon(*this); }
  void WakeBy(TimePoint time) { dispatcher().WakeBy(*this, time); }

  // The receiver hears of it from the loop, and of nothing else.
  void Fail(const std::string& what, absl::StatusCode code = absl::StatusCode::kUnavailable);
  void FailWithCompletion(ibv_wc_status status);
  // Nothing has been acknowledged since `since`. Doubts the address, and later fails.
  void CheckSilence(TimePoint since, TimePoint now);

  // For each frame or chunk, in either direction.
  void CountActivity(size_t bytes) {
    activity_ += bytes + kActivityPerMessage;
    if (activity_ >= kActivityStep) [[unlikely]] {
      OnActivityStep();
    }
  }

 private:
  // A step is a MiB or 256 messages.
  static constexpr size_t kActivityStep = size_t{1} << 20;
  static constexpr size_t kActivityPerMessage = 4096;

  using LeaseOrError = absl::StatusOr<std::unique_ptr<AhCache::Lease>>;

  void OnWake() final;
  void KeepAddressFresh(TimePoint now);
  void OnActivityStep();
  void FailUnanswered();
  const char* ReasonToRenew() const;

  LaneSetup setup_;
  QpAddress local_;
  QpAddress remote_;
  LaneReceiver* receiver_ = nullptr;  // From Start() to Stop().
  bool running_ = false;              // And it has not failed.
  absl::Status error_;
  bool told_to_renew_ = false;

  std::unique_ptr<AhCache::Lease> lease_;
  std::future<LeaseOrError> next_lease_;
  TimePoint next_refresh_allowed_;
  Duration refresh_pause_{};
  TimePoint expiry_;
  std::optional<uint64_t> expiry_revision_;  // Of the policy from which that was worked out.
  TimePoint doubted_silence_;
  TimePoint give_up_at_;

  size_t activity_ = 0;
  TimePoint step_began_;
  TimePoint busy_since_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_RDMA_LANE_H_
