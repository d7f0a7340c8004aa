#ifndef WHARF_TRANSPORT_VERBS_DC_ENDPOINT_H_
#define WHARF_TRANSPORT_VERBS_DC_ENDPOINT_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "transport/verbs/dci_pool.h"
#include "transport/verbs/endpoint.h"

namespace wharf::verbs {

// A DCT outlives its lanes, so a peer can still read through it after a lane has ended and its
// buffers have gone back to their owners. Each lane therefore shows that it runs in a word that the
// peer reads after its data.
struct Pulse {
  uint64_t own;
  uint64_t peers;  // Where the peer's lands.
};

// One class's DCT and DCIs on one address.
class DcEndpoint final : public Endpoint {
 public:
  // Blocks.
  static absl::StatusOr<std::shared_ptr<DcEndpoint>> Share(const LaneSetup& setup);

  uint32_t qp_number() const override { return dct_->qp()->qp_num; }
  ReceiveTag receive_tag() const { return dct_->receive_tag(); }
  uint64_t key() const { return key_; }
  DciPool& pool() { return pool_; }

  // Any thread. Null if every one is taken.
  Pulse* TakePulse();
  void ReturnPulse(Pulse& pulse);
  const ibv_mr& pulse_mr() const { return *pulse_mr_; }

 private:
  DcEndpoint(Device& device, const ibv_qp_attr& attributes);

  absl::Status Open(const ibv_qp_attr& attributes);
  void OnSendCompleted(uint64_t) override {}
  // A DCI has given up in the middle of a message, or has a stale key. Neither harms a DCT.
  void OnCompletionError(const ibv_wc&) override {}
  void OnRefusal(absl::Status) override {}

  const uint64_t key_;
  std::vector<Pulse> pulses_;
  std::mutex pulses_mutex_;
  std::vector<uint16_t> free_pulses_;
  // Destroyed bottom-up, so the QPs are gone before the pulses.
  Owned<ibv_mr> pulse_mr_;
  std::optional<SharedQueues::Member> dct_;
  DciPool pool_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DC_ENDPOINT_H_
