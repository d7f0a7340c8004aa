// Changing the state of a QP. This blocks, so it never runs on the engine.
#ifndef WHARF_TRANSPORT_VERBS_QP_STATES_H_
#define WHARF_TRANSPORT_VERBS_QP_STATES_H_

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <initializer_list>

namespace wharf::verbs {

struct QpStep {
  ibv_qp_state state;
  int mask;  // Of the attributes that it takes.
};

inline constexpr int kPortMask = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
inline constexpr QpStep kReadyToSendReliably{IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
                                                              IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                                              IBV_QP_MAX_QP_RD_ATOMIC};

// Returns an errno.
inline int MoveQp(ibv_qp* qp, ibv_qp_attr attributes, std::initializer_list<QpStep> steps) {
  for (const QpStep& step : steps) {
    attributes.qp_state = step.state;
    if (const int cause = ibv_modify_qp(qp, &attributes, step.mask | IBV_QP_STATE)) {
      return cause;
    }
  }
  return 0;
}

// Takes a new QP, or null, through its first states. If it returns null, errno says why.
inline ibv_qp* ReadyQp(ibv_qp* qp, const ibv_qp_attr& attributes,
                       std::initializer_list<QpStep> steps) {
  if (const int cause = qp != nullptr ? MoveQp(qp, attributes, steps) : 0) {
    ibv_destroy_qp(qp);
    errno = cause;
    return nullptr;
  }
  return qp;
}

inline uint32_t MaxReadsOf(const ibv_device_attr& device) {
  return static_cast<uint32_t>(std::min({16, device.max_qp_rd_atom, device.max_qp_init_rd_atom}));
}

// What every QP has that the NIC makes reliable.
inline ibv_qp_attr ReliableAttributes(uint8_t port, uint32_t mtu_bytes, uint32_t max_reads) {
  ibv_qp_attr attributes{};
  attributes.port_num = port;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ;
  attributes.path_mtu = static_cast<ibv_mtu>(std::countr_zero(mtu_bytes / 128));
  attributes.max_rd_atomic = attributes.max_dest_rd_atomic = static_cast<uint8_t>(max_reads);
  // A packet is sent again after 4.096 us * 2^16 = 268 ms, and the QP fails after about 2 s. On
  // rxe, a count of 7 would mean for ever.
  attributes.timeout = 16;
  attributes.retry_cnt = 6;
  // A peer that is out of receive buffers is alive: try again every 0.16 ms, without end. The
  // link's own timeout decides when it has been too long.
  attributes.min_rnr_timer = 8;
  attributes.rnr_retry = 7;
  return attributes;
}

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_QP_STATES_H_
