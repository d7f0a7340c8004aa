// Checking work requests, and cutting them into packets.
#include <algorithm>

#include "tests/softnic/world.h"

namespace wharf::softnic {
namespace {

bool IsDatagram(const Qp& qp) { return qp.service == Service::kUd || qp.service == Service::kSrd; }

int CheckWork(const Qp& qp, const Work& work) {
  const bool is_inline = (work.flags & IBV_SEND_INLINE) != 0;
  const bool one_sided = work.opcode == IBV_WR_RDMA_READ || work.opcode == IBV_WR_RDMA_WRITE;
  const bool signalled = qp.signal_all || (work.flags & IBV_SEND_SIGNALED) != 0;
  if ((qp.state() != IBV_QPS_RTS && qp.state() != IBV_QPS_ERR) ||
      (work.opcode != IBV_WR_SEND && (!one_sided || IsDatagram(qp))) ||
      (is_inline &&
       (work.memory.length > qp.cap.max_inline_data || work.opcode == IBV_WR_RDMA_READ)) ||
      (qp.nic->kind == Kind::kEfa && !signalled) || work.stream >= qp.streams.size()) {
    return EINVAL;
  }
  const size_t longest = IsDatagram(qp) ? size_t{128} << qp.nic->mtu : kMaxPacketBytes;
  if (!one_sided && work.memory.length > longest) {
    qp.nic->world->Violation("a send is longer than " + std::to_string(longest) + " bytes");
    return EINVAL;
  }
  if (qp.service != Service::kRc &&
      (!qp.nic->ahs.contains(work.ah) || work.ah->pd != qp.qp_base.pd)) {
    qp.nic->world->Violation("a work request has no live AH of its QP's PD");
    return EINVAL;
  }
  return qp.slots_used < qp.cap.max_send_wr ? 0 : ENOMEM;
}

Header HeaderOf(const Qp& qp, const Work& work) {
  const bool rc = qp.service == Service::kRc;
  Header header{.route = rc ? qp.route : static_cast<Ah*>(work.ah)->route,
                .service = qp.service,
                .source_qp = qp.number,
                .destination_qp = rc ? qp.attributes.dest_qp_num : work.remote_qp,
                .key = work.key,
                .stream = work.stream,
                .remote_key = work.remote_key};
  if (work.opcode != IBV_WR_SEND) {
    header.opcode = work.opcode == IBV_WR_RDMA_READ ? Opcode::kRead : Opcode::kWrite;
  }
  return header;
}

Work WorkOf(const Qp& qp, const ibv_send_wr& request) {
  Work work{.id = request.wr_id, .opcode = request.opcode, .flags = request.send_flags};
  if (request.num_sge > 0) {
    work.memory = *request.sg_list;
  }
  if ((work.flags & IBV_SEND_INLINE) != 0) {
    const auto* data = reinterpret_cast<const std::byte*>(work.memory.addr);
    work.inline_data.assign(data, data + work.memory.length);
  }
  if (IsDatagram(qp)) {
    work.ah = request.wr.ud.ah;
    work.remote_qp = request.wr.ud.remote_qpn;
    work.key = request.wr.ud.remote_qkey;
  } else {
    work.remote_address = request.wr.rdma.remote_addr;
    work.remote_key = request.wr.rdma.rkey;
  }
  return work;
}

}  // namespace

int PostWork(Qp& qp, const Work& work) {
  if (const int error = CheckWork(qp, work)) {
    return error;
  }
  ++qp.slots_used;
  const ibv_sge& memory = work.memory;
  const bool needs_mr = (work.flags & IBV_SEND_INLINE) == 0 && memory.length != 0;
  const unsigned access = work.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
  Mr* mr =
      needs_mr ? FindMr(qp.qp_base.pd, memory.lkey, memory.addr, memory.length, access) : nullptr;
  size_t offset = 0;
  do {
    const size_t length = std::min(memory.length - offset, kMaxPacketBytes);
    Request& request = qp.streams[work.stream].requests.emplace_back();
    request.header = HeaderOf(qp, work);
    request.header.remote_address = work.remote_address + offset;
    request.header.length = static_cast<uint32_t>(length);
    request.id = work.id;
    request.last = offset + length == memory.length;
    request.signalled = qp.signal_all || (work.flags & IBV_SEND_SIGNALED) != 0;
    request.inline_data = work.inline_data;
    request.memory =
        mr != nullptr ? RangeOf(*mr, memory.addr + offset, length) : std::span(request.inline_data);
    request.fault = needs_mr && mr == nullptr ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS;
    request.of_mr = Use(mr);
    request.of_ah = Use(static_cast<Ah*>(work.ah));
    offset += length;
  } while (offset < memory.length);
  if (qp.state() == IBV_QPS_ERR) {
    EnterError(qp);
  } else {
    Schedule(qp, work.stream);
  }
  return 0;
}

int PostSend(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused) {
  const auto lock = Lock(qp->context);
  Qp& model = QpOf(qp);
  const bool dc = model.service == Service::kDci || model.service == Service::kDct;
  for (; chain != nullptr; chain = chain->next) {
    if (const int error =
            dc || chain->num_sge > 1 ? EINVAL : PostWork(model, WorkOf(model, *chain))) {
      *refused = chain;
      return error;
    }
  }
  return 0;
}

int PostReceive(ibv_qp* qp, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  const auto lock = Lock(qp->context);
  if (qp->srq != nullptr || qp->state == IBV_QPS_RESET) {
    *refused = chain;
    return EINVAL;
  }
  const int error = PostReceives(qp->pd, QpOf(qp).receives, chain, refused);
  if (qp->state == IBV_QPS_ERR) {
    EnterError(QpOf(qp));
  }
  return error;
}

}  // namespace wharf::softnic
