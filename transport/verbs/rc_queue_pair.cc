#include "transport/verbs/rc_queue_pair.h"

#include <bit>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/os/random.h"

namespace wharf::verbs {
namespace {

constexpr uint32_t kPsnMask = (1 << 24) - 1;
constexpr int kMaxReads = 16;

// A packet is sent again after 4.096 us * 2^16 = 268 ms, and the QP fails after about 2 s. On rxe,
// a count of 7 would mean for ever.
constexpr uint8_t kAckTimeout = 16;
constexpr uint8_t kRetryCount = 6;
// A peer that is out of receive buffers is alive: try again every 0.16 ms, without end. The link's
// own timeout decides when it has been too long.
constexpr uint8_t kRnrTimer = 8;
constexpr uint8_t kRnrRetryForEver = 7;

ibv_mtu EncodeMtu(uint32_t bytes) { return static_cast<ibv_mtu>(std::countr_zero(bytes / 128)); }

}  // namespace

absl::StatusOr<RcQueuePair> RcQueuePair::Create(Device& device, const Path& path) {
  absl::StatusOr<RegisteredBuffer> buffer = RegisteredBuffer::Create(device.pd(), kSendBufferBytes);
  if (!buffer.ok()) {
    return buffer.status();
  }
  absl::StatusOr<SharedQueues::Member> member = device.queues().CreateQp(IBV_QPT_RC, kSendDepth);
  if (!member.ok()) {
    return member.status();
  }
  RcQueuePair pair(device, path, *std::move(buffer), *std::move(member));

  ibv_qp_attr init{};
  init.qp_state = IBV_QPS_INIT;
  init.port_num = path.local.port;
  init.qp_access_flags = IBV_ACCESS_REMOTE_READ;
  if (absl::Status status =
          pair.Modify(init, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "INIT");
      !status.ok()) {
    return status;
  }
  return pair;
}

RcQueuePair::RcQueuePair(Device& device, const Path& path, RegisteredBuffer send_buffer,
                         SharedQueues::Member member)
    : device_(device),
      path_(path),
      send_buffer_(std::move(send_buffer)),
      member_(std::move(member)),
      local_{.qp_number = qp()->qp_num,
             .first_psn = static_cast<uint32_t>(RandomId() & kPsnMask),
             .max_reads =
                 static_cast<uint32_t>(std::min({kMaxReads, device.attributes().max_qp_rd_atom,
                                                 device.attributes().max_qp_init_rd_atom})),
             .receive_tag = member_.receive_tag()} {}

absl::Status RcQueuePair::Connect(const RcEndpoint& remote, uint8_t dscp, uint8_t service_level) {
  remote_ = remote;
  dscp_ = dscp;

  ibv_qp_attr receive{};
  receive.qp_state = IBV_QPS_RTR;
  receive.ah_attr = AddressVector(path_, dscp, service_level);
  receive.path_mtu = EncodeMtu(mtu_bytes());
  receive.dest_qp_num = remote.qp_number;
  receive.rq_psn = remote.first_psn;
  receive.max_dest_rd_atomic = static_cast<uint8_t>(max_reads());
  receive.min_rnr_timer = kRnrTimer;
  if (absl::Status status = Modify(receive,
                                   IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                                   "RTR");
      !status.ok()) {
    return status;
  }

  ibv_qp_attr send{};
  send.qp_state = IBV_QPS_RTS;
  send.sq_psn = local_.first_psn;
  send.timeout = kAckTimeout;
  send.retry_cnt = kRetryCount;
  send.rnr_retry = kRnrRetryForEver;
  send.max_rd_atomic = static_cast<uint8_t>(max_reads());
  return Modify(send,
                IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                    IBV_QP_MAX_QP_RD_ATOMIC,
                "RTS");
}

absl::Status RcQueuePair::Modify(ibv_qp_attr& attributes, int mask, const char* state_name) {
  const int cause = ibv_modify_qp(qp(), &attributes, mask | IBV_QP_STATE);
  if (cause == 0) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(
      absl::StrCat("cannot move the QP from ", path_.local.address.ToString(), " to ",
                   path_.remote.ToString(), " into ", state_name, ": ",
                   cause == ETIMEDOUT ? "the next hop does not answer ARP or neighbour discovery"
                                      : std::generic_category().message(cause)));
}

uint32_t RcQueuePair::mtu_bytes() const {
  return std::min(path_.local.address.mtu_bytes, path_.remote.mtu_bytes);
}

LaneDescription RcQueuePair::Describe() const {
  return {.transport = "rc",
          .device = absl::StrCat(device_.name(), ":", path_.local.port),
          .local = absl::StrCat(path_.local.address.ToString(), " QP ", local_.qp_number),
          .remote = absl::StrCat(path_.remote.ToString(), " QP ", remote_.qp_number),
          .mtu_bytes = mtu_bytes(),
          .dscp = dscp_};
}

}  // namespace wharf::verbs
