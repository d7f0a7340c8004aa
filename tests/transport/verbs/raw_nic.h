#ifndef WHARF_TESTS_TRANSPORT_VERBS_RAW_NIC_H_
#define WHARF_TESTS_TRANSPORT_VERBS_RAW_NIC_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "transport/verbs/handles.h"
#include "transport/verbs/path.h"
#include "transport/verbs/port.h"

namespace wharf::test {

using verbs::Owned;

// A device with a CQ and one buffer, used through the verbs alone.
struct RawNic {
  static constexpr uint32_t kDepth = 8;
  static constexpr uint32_t kQKey = 0x1234;
  static constexpr int kToInit = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;

  // The device has an active port.
  explicit RawNic(ibv_device& device)
      : context(ibv_open_device(&device)),
        local(verbs::UsableAddresses(verbs::QueryPort(*context, 1).value(), 0).at(0)) {}

  Owned<ibv_qp> CreateQp(ibv_qp_type type) const {
    ibv_qp_init_attr attributes{};
    attributes.qp_type = type;
    attributes.send_cq = attributes.recv_cq = cq.get();
    attributes.cap = {kDepth, kDepth, 1, 1, 0};
    return Owned<ibv_qp>(ibv_create_qp(pd.get(), &attributes));
  }

  ibv_ah_attr RouteTo(const RawNic& other, uint8_t dscp = 0) const {
    return verbs::AddressVector({local, other.local.address}, dscp, 0);
  }

  static int Move(ibv_qp& qp, ibv_qp_state state, int mask, ibv_qp_attr values = {}) {
    values.qp_state = state;
    values.port_num = 1;
    return ibv_modify_qp(&qp, &values, mask | IBV_QP_STATE);
  }

  // It gives up on kNobody after two timeouts of 67 ms.
  void Connect(ibv_qp& qp, const RawNic& other, uint32_t remote, uint8_t rnr_retries = 7) const {
    ibv_qp_attr values{};
    values.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    values.ah_attr = RouteTo(other);
    values.path_mtu = IBV_MTU_1024;
    values.dest_qp_num = remote;
    values.max_rd_atomic = values.max_dest_rd_atomic = values.min_rnr_timer = values.retry_cnt = 1;
    values.timeout = remote == kNobody ? 14 : 20;
    values.rnr_retry = rnr_retries;
    ASSERT_EQ(Move(qp, IBV_QPS_INIT, kToInit | IBV_QP_ACCESS_FLAGS, values), 0);
    ASSERT_EQ(Move(qp, IBV_QPS_RTR,
                   IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                   values),
              0);
    ASSERT_EQ(Move(qp, IBV_QPS_RTS,
                   IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                       IBV_QP_MAX_QP_RD_ATOMIC,
                   values),
              0);
  }
  static constexpr uint32_t kNobody = 0xfffff0;

  Owned<ibv_qp> ReadyUdQp() const {
    Owned<ibv_qp> qp = CreateQp(IBV_QPT_UD);
    ibv_qp_attr values{};
    values.qkey = kQKey;
    EXPECT_EQ(Move(*qp, IBV_QPS_INIT, kToInit | IBV_QP_QKEY, values), 0);
    EXPECT_EQ(Move(*qp, IBV_QPS_RTR, 0), 0);
    EXPECT_EQ(Move(*qp, IBV_QPS_RTS, IBV_QP_SQ_PSN), 0);
    return qp;
  }

  Owned<ibv_ah> CreateAh(const RawNic& other, uint8_t dscp = 0) const {
    ibv_ah_attr route = RouteTo(other, dscp);
    return Owned<ibv_ah>(ibv_create_ah(pd.get(), &route));
  }

  uint64_t AddressOf(size_t offset) const { return reinterpret_cast<uintptr_t>(&memory[offset]); }
  ibv_sge Piece(size_t offset, uint32_t length) const {
    return {AddressOf(offset), length, mr->lkey};
  }

  static int Receive(ibv_qp& qp, ibv_sge piece) {
    ibv_recv_wr request{.wr_id = 0, .next = nullptr, .sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(&qp, &request, &refused);
  }
  static int Post(ibv_qp& qp, ibv_sge piece, ibv_send_wr request) {
    request.sg_list = &piece;
    request.num_sge = 1;
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(&qp, &request, &refused);
  }
  static ibv_send_wr Send(uint64_t id = 1, unsigned flags = IBV_SEND_SIGNALED) {
    ibv_send_wr request{};
    request.wr_id = id;
    request.opcode = IBV_WR_SEND;
    request.send_flags = flags;
    return request;
  }
  static ibv_send_wr SendTo(ibv_ah& ah, const ibv_qp& to, uint32_t qkey = kQKey) {
    ibv_send_wr request = Send();
    request.wr.ud = {&ah, to.qp_num, qkey};
    return request;
  }
  static ibv_send_wr Access(ibv_wr_opcode opcode, uint64_t address, uint32_t key) {
    ibv_send_wr request = Send();
    request.opcode = opcode;
    request.wr.rdma = {address, key};
    return request;
  }

  std::optional<ibv_wc> Poll() const {
    ibv_wc completion{};
    return ibv_poll_cq(cq.get(), 1, &completion) == 1 ? std::optional(completion) : std::nullopt;
  }

  Owned<ibv_context> context;
  verbs::LocalAddress local;
  Owned<ibv_pd> pd{ibv_alloc_pd(context.get())};
  Owned<ibv_comp_channel> channel{ibv_create_comp_channel(context.get())};
  Owned<ibv_cq> cq{ibv_create_cq(context.get(), 256, nullptr, channel.get(), 0)};
  std::vector<uint8_t> memory = std::vector<uint8_t>(4096);
  Owned<ibv_mr> mr{ibv_reg_mr(pd.get(), memory.data(), memory.size(),
                              IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ)};
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_TRANSPORT_VERBS_RAW_NIC_H_
