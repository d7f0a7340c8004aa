// mlx5dv and efadv.
#include <infiniband/efadv.h>

#include "tests/softnic/world.h"

namespace wharf::softnic {
namespace {

Work& Begin(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
  return static_cast<Qp*>(qp)->batch.value().emplace_back(
      Work{.id = qp->wr_id, .opcode = opcode, .flags = qp->wr_flags});
}

template <typename Handle>
Work& Current(Handle* qp) {
  return static_cast<Qp*>(qp)->batch.value().back();
}

// Posts all or nothing.
int PostBatch(ibv_qp_ex* handle) {
  const auto lock = Lock(handle->qp_base.context);
  Qp& qp = *static_cast<Qp*>(handle);
  const std::vector<Work> batch = std::exchange(qp.batch, std::nullopt).value();
  if (qp.slots_used + batch.size() > qp.cap.max_send_wr) {
    return ENOMEM;
  }
  for (const Work& work : batch) {
    const uint64_t needed =
        work.opcode == IBV_WR_SEND ? IBV_QP_EX_WITH_SEND : IBV_QP_EX_WITH_RDMA_READ;
    if ((qp.send_ops & needed) == 0 || PostWork(qp, work) != 0) {
      qp.nic->world->Violation("a DCI is given a work request that it cannot take");
      return EINVAL;
    }
  }
  return 0;
}

void AddBuilders(Qp& dci) {
  dci.wr_start = [](ibv_qp_ex* qp) {
    if (std::exchange(static_cast<Qp*>(qp)->batch, std::vector<Work>())) {
      WorldOf(qp->qp_base.context).Violation("ibv_wr_start() is called twice");
    }
  };
  dci.wr_complete = PostBatch;
  dci.wr_abort = [](ibv_qp_ex* qp) { static_cast<Qp*>(qp)->batch.reset(); };
  dci.wr_send = [](ibv_qp_ex* qp) { Begin(qp, IBV_WR_SEND); };
  dci.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    Work& work = Begin(qp, IBV_WR_RDMA_READ);
    work.remote_key = key;
    work.remote_address = address;
  };
  dci.wr_set_sge = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint32_t length) {
    Current(qp).memory = {address, length, key};
  };
  dci.wr_set_inline_data = [](ibv_qp_ex* qp, void* data, size_t length) {
    Work& work = Current(qp);
    work.flags |= IBV_SEND_INLINE;
    work.memory.length = static_cast<uint32_t>(length);
    work.inline_data.assign(static_cast<std::byte*>(data), static_cast<std::byte*>(data) + length);
  };
  dci.wr_set_dc_addr_stream = [](mlx5dv_qp_ex* qp, ibv_ah* ah, uint32_t target, uint64_t key,
                                 uint16_t stream) {
    Work& work = Current(qp);
    work.ah = ah;
    work.remote_qp = target;
    work.key = key;
    work.stream = stream;
  };
  dci.wr_set_dc_addr = [](mlx5dv_qp_ex* qp, ibv_ah* ah, uint32_t target, uint64_t key) {
    qp->wr_set_dc_addr_stream(qp, ah, target, key, 0);
  };
}

}  // namespace

extern "C" {

bool mlx5dv_is_supported(ibv_device* device) { return static_cast<Nic*>(device)->has_dc(); }

int mlx5dv_query_device(ibv_context* ctx_in, mlx5dv_context* attrs_out) {
  const Nic& nic = NicOf(ctx_in);
  attrs_out->comp_mask &= MLX5DV_CONTEXT_MASK_DCI_STREAMS;
  const uint8_t most = nic.kind == Kind::kMlx5 ? kMaxLogStreams : 0;
  attrs_out->dci_streams_caps = {most, most};
  return nic.has_dc() ? 0 : EOPNOTSUPP;
}

ibv_qp* mlx5dv_create_qp(ibv_context* context, ibv_qp_init_attr_ex* qp_attr,
                         mlx5dv_qp_init_attr* mlx5_qp_attr) {
  const auto lock = Lock(context);
  const Nic& nic = NicOf(context);
  const mlx5dv_dc_init_attr& dc = mlx5_qp_attr->dc_init_attr;
  const bool target = dc.dc_type == MLX5DV_DCTYPE_DCT;
  const bool streams = (mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS) != 0;
  if (!nic.has_dc() || (mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC) == 0 ||
      (streams && nic.kind != Kind::kMlx5)) {
    return FailWith<ibv_qp>(EOPNOTSUPP);
  }
  const bool valid =
      target ? qp_attr->comp_mask == IBV_QP_INIT_ATTR_PD && qp_attr->srq != nullptr && !streams
             : qp_attr->comp_mask == (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
                   qp_attr->cap.max_recv_wr == 0 && qp_attr->cap.max_recv_sge == 0 &&
                   (!streams || dc.dci_streams.log_num_concurent <= kMaxLogStreams);
  if (!valid || qp_attr->qp_type != IBV_QPT_DRIVER) {
    return FailWith<ibv_qp>(EINVAL);
  }
  Qp* qp = CreateQp(qp_attr->pd,
                    {qp_attr->qp_context, qp_attr->send_cq, qp_attr->recv_cq, qp_attr->srq,
                     qp_attr->cap, qp_attr->qp_type, qp_attr->sq_sig_all},
                    target ? Service::kDct : Service::kDci);
  if (qp == nullptr) {
    return nullptr;
  }
  if (target) {
    qp->dc_key = dc.dct_access_key;
  } else {
    qp->send_ops = qp_attr->send_ops_flags;
    qp->streams =
        std::vector<Stream>(size_t{1} << (streams ? dc.dci_streams.log_num_concurent : 0));
    AddBuilders(*qp);
  }
  return &qp->qp_base;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) { return QpOf(qp).send_ops != 0 ? &QpOf(qp) : nullptr; }

mlx5dv_qp_ex* mlx5dv_qp_ex_from_ibv_qp_ex(ibv_qp_ex* qp) { return static_cast<Qp*>(qp); }

int efadv_query_device(ibv_context* ibvctx, efadv_device_attr* attr, uint32_t /*inlen*/) {
  if (NicOf(ibvctx).kind != Kind::kEfa) {
    return EOPNOTSUPP;
  }
  *attr = {};
  attr->max_sq_wr = attr->max_rq_wr = kMaxQueueEntries;
  attr->max_sq_sge = attr->max_rq_sge = 1;
  attr->inline_buf_size = 32;
  attr->device_caps = EFADV_DEVICE_ATTR_CAPS_RNR_RETRY;
  return 0;
}

ibv_qp* efadv_create_driver_qp(ibv_pd* ibvpd, ibv_qp_init_attr* attr, uint32_t driver_qp_type) {
  const auto lock = Lock(ibvpd->context);
  if (NicOf(ibvpd->context).kind != Kind::kEfa || driver_qp_type != EFADV_QP_DRIVER_TYPE_SRD) {
    return FailWith<ibv_qp>(EOPNOTSUPP);
  }
  if (attr->qp_type != IBV_QPT_DRIVER) {
    return FailWith<ibv_qp>(EINVAL);
  }
  Qp* qp = CreateQp(ibvpd, *attr, Service::kSrd);
  return qp != nullptr ? &qp->qp_base : nullptr;
}

}  // extern "C"
}  // namespace wharf::softnic
