// Setting up an RC QP. Everything here blocks, so none of it runs on the engine.
#ifndef WHARF_TRANSPORT_VERBS_RC_QUEUE_PAIR_H_
#define WHARF_TRANSPORT_VERBS_RC_QUEUE_PAIR_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "transport/lane.h"
#include "transport/verbs/device.h"
#include "transport/verbs/memory.h"
#include "transport/verbs/path.h"

namespace wharf::verbs {

// What each end tells the other about its QP.
struct RcEndpoint {
  uint32_t qp_number = 0;
  uint32_t first_psn = 0;
  uint32_t max_reads = 0;
  ReceiveTag receive_tag = 0;
};

class RcQueuePair {
 public:
  static constexpr uint32_t kSendDepth = 64;
  static constexpr size_t kSendBufferBytes = size_t{128} << 10;

  // `device` is that of the path's local address.
  static absl::StatusOr<RcQueuePair> Create(Device& device, const Path& path);

  // Takes a second if the peer's MAC address cannot be resolved. This end's data, acknowledgements
  // and read responses all get its marks.
  absl::Status Connect(const RcEndpoint& remote, uint8_t dscp, uint8_t service_level);

  Device& device() const { return device_; }
  const Path& path() const { return path_; }
  const RegisteredBuffer& send_buffer() const { return send_buffer_; }
  ibv_qp* qp() const { return member_.qp(); }
  uint32_t inline_bytes() const { return member_.inline_bytes(); }
  const RcEndpoint& local() const { return local_; }

  // Once connected.
  const RcEndpoint& remote() const { return remote_; }
  uint32_t max_reads() const { return std::min(local_.max_reads, remote_.max_reads); }
  LaneDescription Describe() const;

 private:
  RcQueuePair(Device& device, const Path& path, RegisteredBuffer send_buffer,
              SharedQueues::Member member);

  uint32_t mtu_bytes() const;
  absl::Status Modify(ibv_qp_attr& attributes, int mask, const char* state_name);

  Device& device_;
  Path path_;
  // Destroyed bottom-up, so the QP is gone before its buffer.
  RegisteredBuffer send_buffer_;
  SharedQueues::Member member_;
  RcEndpoint local_;
  RcEndpoint remote_;
  uint8_t dscp_ = 0;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_RC_QUEUE_PAIR_H_
