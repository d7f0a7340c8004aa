// Creating QPs and changing their state.
#include <algorithm>
#include <array>

#include "tests/softnic/world.h"

namespace wharf::softnic {
namespace {

struct Transition {
  Service service;
  ibv_qp_state from;
  ibv_qp_state to;
  int required;
  int optional;
};

constexpr int kPort = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int kRetries =
    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr int kResponder = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER;
constexpr int kRcTunables = IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;

// Any QP but a DCT can also move to RESET or ERR.
constexpr std::array<Transition, 16> kTransitions{{
    {Service::kRc, IBV_QPS_RESET, IBV_QPS_INIT, kPort | IBV_QP_ACCESS_FLAGS, 0},
    {Service::kRc, IBV_QPS_INIT, IBV_QPS_RTR,
     kResponder | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {Service::kRc, IBV_QPS_RTR, IBV_QPS_RTS, kRetries, kRcTunables},
    {Service::kRc, IBV_QPS_RTS, IBV_QPS_RTS, 0, kRcTunables},
    {Service::kUd, IBV_QPS_RESET, IBV_QPS_INIT, kPort | IBV_QP_QKEY, 0},
    {Service::kUd, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {Service::kUd, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY},
    {Service::kSrd, IBV_QPS_RESET, IBV_QPS_INIT, kPort | IBV_QP_QKEY, 0},
    {Service::kSrd, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {Service::kSrd, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY | IBV_QP_RNR_RETRY},
    {Service::kDct, IBV_QPS_RESET, IBV_QPS_INIT, kPort | IBV_QP_ACCESS_FLAGS, 0},
    {Service::kDct, IBV_QPS_INIT, IBV_QPS_RTR, kResponder, 0},
    {Service::kDci, IBV_QPS_RESET, IBV_QPS_INIT, kPort, 0},
    {Service::kDci, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU, IBV_QP_AV | IBV_QP_PKEY_INDEX},
    {Service::kDci, IBV_QPS_RTR, IBV_QPS_RTS, kRetries, IBV_QP_MIN_RNR_TIMER},
    {Service::kDci, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_MIN_RNR_TIMER},
}};

bool IsAllowed(const Qp& qp, ibv_qp_state to, int mask) {
  mask &= ~IBV_QP_STATE;
  if (to == IBV_QPS_RESET || to == IBV_QPS_ERR) {
    return mask == 0 && qp.service != Service::kDct;
  }
  return std::ranges::any_of(kTransitions, [&](const Transition& row) {
    return row.service == qp.service && row.from == qp.state() && row.to == to &&
           (mask & ~row.optional) == row.required;
  });
}

bool AreValuesValid(const Qp& qp, const ibv_qp_attr& values, int mask) {
  const auto given = [&](int bit) { return (mask & bit) != 0; };
  return (!given(IBV_QP_PORT) || values.port_num == 1) &&
         (!given(IBV_QP_PATH_MTU) ||
          (values.path_mtu >= IBV_MTU_256 && values.path_mtu <= qp.nic->mtu)) &&
         (!given(IBV_QP_MAX_QP_RD_ATOMIC) || values.max_rd_atomic <= kMaxReads) &&
         (!given(IBV_QP_MAX_DEST_RD_ATOMIC) || values.max_dest_rd_atomic <= kMaxReads) &&
         (!given(IBV_QP_AV) || (values.ah_attr.port_num == 1 && values.ah_attr.is_global != 0));
}

void Store(Qp& qp, const ibv_qp_attr& values, int mask) {
  const auto copy = [&](int bit, auto field) {
    if ((mask & bit) != 0) {
      qp.attributes.*field = values.*field;
    }
  };
  copy(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  copy(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  copy(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  copy(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
  copy(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  copy(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  copy(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  copy(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  copy(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  if ((mask & IBV_QP_SQ_PSN) != 0 && qp.service == Service::kRc) {
    qp.streams[0].front_psn = values.sq_psn;
  }
}

// As mlx5 does, this erases the QP's completions too.
void Clear(Qp& qp) {
  for (ibv_cq* cq : {qp.qp_base.send_cq, qp.qp_base.recv_cq}) {
    std::erase_if(static_cast<Cq*>(cq)->completions, [&](const Completion& completion) {
      return completion.entry.qp_num == qp.number;
    });
  }
  qp.streams = std::vector<Stream>(qp.streams.size());
  qp.slots_used = 0;
  qp.receives.posted.clear();
  qp.responders.clear();
  qp.unanswered.clear();
}

size_t& CountOf(const Qp& qp) {
  Census& census = qp.nic->census;
  switch (qp.service) {
    case Service::kRc:
      return census.rc_qps;
    case Service::kDci:
      return census.dcis;
    case Service::kDct:
      return census.dcts;
    default:
      return census.datagram_qps;
  }
}

}  // namespace

Qp* CreateQp(ibv_pd* pd, const ibv_qp_init_attr& attributes, Service service) {
  Nic& nic = NicOf(pd->context);
  const ibv_qp_cap& cap = attributes.cap;
  if (const int error = World::InjectedError(nic, "ibv_create_qp")) {
    return FailWith<Qp>(error);
  }
  if (attributes.send_cq == nullptr || attributes.recv_cq == nullptr ||
      std::max(cap.max_send_wr, cap.max_recv_wr) > kMaxQueueEntries ||
      std::max(cap.max_send_sge, cap.max_recv_sge) > 1 ||
      cap.max_inline_data > (nic.kind == Kind::kEfa ? 32U : 512U)) {
    return FailWith<Qp>(EINVAL);
  }
  auto* qp = new Qp();
  qp->nic = &nic;
  qp->number = nic.world->NextNumber();
  qp->service = service;
  qp->cap = cap;
  qp->signal_all = attributes.sq_sig_all != 0;
  qp->receives.capacity = cap.max_recv_wr;
  ibv_qp& base = qp->qp_base;
  base.context = pd->context;
  base.qp_context = attributes.qp_context;
  base.pd = pd;
  base.send_cq = attributes.send_cq;
  base.recv_cq = attributes.recv_cq;
  base.srq = attributes.srq;
  base.qp_num = service == Service::kDct ? 0 : qp->number;
  base.qp_type = attributes.qp_type;
  qp->uses.emplace_back(static_cast<Pd*>(pd));
  qp->uses.emplace_back(static_cast<Cq*>(base.send_cq));
  qp->uses.emplace_back(static_cast<Cq*>(base.recv_cq));
  qp->uses.emplace_back(static_cast<Srq*>(base.srq));
  ++CountOf(*qp);
  nic.census.most_rc_qps = std::max(nic.census.most_rc_qps, nic.census.rc_qps);
  nic.census.most_dcis = std::max(nic.census.most_dcis, nic.census.dcis);
  return nic.qps[qp->number] = qp;
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const auto lock = Lock(pd->context);
  const bool rc = qp_init_attr->qp_type == IBV_QPT_RC;
  if (rc ? NicOf(pd->context).kind == Kind::kEfa : qp_init_attr->qp_type != IBV_QPT_UD) {
    return FailWith<ibv_qp>(EOPNOTSUPP);
  }
  Qp* qp = CreateQp(pd, *qp_init_attr, rc ? Service::kRc : Service::kUd);
  return qp != nullptr ? &qp->qp_base : nullptr;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const auto lock = Lock(qp->context);
  Qp& model = QpOf(qp);
  const ibv_qp_state to = (attr_mask & IBV_QP_STATE) != 0 ? attr->qp_state : qp->state;
  if (!IsAllowed(model, to, attr_mask) || !AreValuesValid(model, *attr, attr_mask)) {
    return EINVAL;
  }
  int error = World::InjectedError(*model.nic, __func__);
  if (error == 0 && model.service == Service::kRc && (attr_mask & IBV_QP_AV) != 0) {
    error = ResolveRoute(*model.nic, attr->ah_attr, model.route);
  }
  if (error != 0) {
    return error;
  }
  Store(model, *attr, attr_mask);
  qp->state = to;
  if (to == IBV_QPS_ERR) {
    EnterError(model);
  } else if (to == IBV_QPS_RESET) {
    Clear(model);
  } else if (to == IBV_QPS_RTR) {
    qp->qp_num = model.number;
  }
  return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
  const auto lock = Lock(qp->context);
  *attr = QpOf(qp).attributes;
  attr->qp_state = attr->cur_qp_state = qp->state;
  *init_attr = {};
  init_attr->cap = attr->cap = QpOf(qp).cap;
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  auto lock = Lock(qp->context);
  Qp& model = QpOf(qp);
  WorldOf(qp->context).event_acknowledged.wait(lock, [&] {
    return model.unacknowledged_events == 0;
  });
  static_cast<Context*>(qp->context)->events.EraseIf([&](const ibv_async_event& event) {
    return event.element.qp == qp;
  });
  Clear(model);
  --CountOf(model);
  model.nic->qps.erase(model.number);
  delete &model;
  return 0;
}

}  // extern "C"
}  // namespace wharf::softnic
