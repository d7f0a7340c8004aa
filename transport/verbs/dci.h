#ifndef WHARF_TRANSPORT_VERBS_DCI_H_
#define WHARF_TRANSPORT_VERBS_DCI_H_

#include <infiniband/mlx5dv.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "transport/verbs/device.h"
#include "transport/verbs/memory.h"
#include "transport/verbs/rdma_lane.h"
#include "transport/verbs/send_ring.h"

namespace wharf::verbs {

class DciUser;

// A DCT in the state RESET, or null with errno set.
ibv_qp* CreateDct(ibv_pd& pd, const ibv_qp_init_attr& attributes, uint64_t key);

// A DC initiator's send queue. Every request is signalled, since streams complete in any order.
class Dci {
 public:
  // For whom a request is posted, and where it goes.
  struct Addressing {
    DciUser* user;
    uint16_t stream;
    const std::shared_ptr<AddressHandle>& address;
    const QpAddress& target;
  };

  // Blocks. `attributes` are those of its class.
  static absl::StatusOr<std::shared_ptr<Dci>> Create(Device& device, const ibv_qp_attr& attributes,
                                                     uint8_t log_streams);
  // Blocks; any thread, any number of times. Afterwards the NIC touches no memory through it.
  void Close();

  uint32_t qp_number() const { return qp_number_; }

  // The rest is the engine's, until it decides to close it.

  // For a request that sends this many bytes.
  bool HasRoom(size_t length) const {
    return posted_ - completed_ < slots_.size() && (length <= inline_bytes_ || ring_.Fits(length));
  }
  void Begin() { ibv_wr_start(builder_); }
  void Send(const Addressing& to, std::span<const std::byte> message);
  void Read(const Addressing& from, const ibv_sge& into, uint64_t address, uint32_t key);
  // Rings the doorbell. Returns an errno.
  int End();

  DciUser* UserOf(uint64_t work_request_id) const {
    return slots_[work_request_id % slots_.size()].user;
  }
  // Null if nothing is in flight.
  DciUser* oldest_user() const { return UserOf(completed_); }
  void Complete(uint64_t work_request_id);

 private:
  static constexpr size_t kRingBytes = size_t{128} << 10;

  struct Slot {
    DciUser* user = nullptr;  // Null once it is complete.
    std::shared_ptr<AddressHandle> address;
    uint64_t ring_head = 0;
  };

  explicit Dci(Counters& counters) : counters_(counters) {}

  void Open();
  void Address(const Addressing& to);

  Counters& counters_;
  std::vector<Slot> slots_;
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;
  SendRing<kRingBytes> ring_;
  RegisteredBuffer buffer_;
  std::optional<SharedQueues::Member> member_;
  uint32_t qp_number_ = 0;
  uint32_t inline_bytes_ = 0;
  ibv_qp_ex* builder_ = nullptr;
  mlx5dv_qp_ex* dc_builder_ = nullptr;
  std::once_flag closed_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DCI_H_
