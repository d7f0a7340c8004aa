// Receiving packets and answering requests.
#include <algorithm>

#include "tests/softnic/world.h"

namespace wharf::softnic {
namespace {

constexpr size_t kGrhBytes = 40;
// An IPv4 header fills the second half of the GRH's space.
constexpr size_t kTosOffset = 21;

void Answer(Nic& nic, const Qp* qp, const Header& request, Opcode opcode,
            ibv_wc_status status = IBV_WC_SUCCESS, std::span<const std::byte> data = {}) {
  Packet answer{request, {data.begin(), data.end()}};
  Header& header = answer.header;
  header.route = {
      .source = request.route.destination,
      .destination = request.route.source,
      .mac = request.source_mac,
      .traffic_class = qp != nullptr ? qp->attributes.ah_attr.grh.traffic_class : uint8_t{0}};
  if (request.service == Service::kRc) {
    header.route = qp->route;
  }
  header.opcode = opcode;
  header.status = status;
  std::swap(header.source_qp, header.destination_qp);
  nic.world->Transmit(nic, std::move(answer));
}

// Returns nothing if no buffer is posted.
std::optional<ibv_wc_status> Deliver(Qp& qp, const Packet& packet) {
  ibv_srq* srq = qp.qp_base.srq;
  std::deque<Receive>& posted = (srq ? static_cast<Srq*>(srq)->queue : qp.receives).posted;
  if (posted.empty()) {
    return std::nullopt;
  }
  const Receive receive = std::move(posted.front());
  posted.pop_front();
  const size_t prefix = qp.service == Service::kUd ? kGrhBytes : 0;
  ibv_wc entry{};
  entry.wr_id = receive.id;
  entry.qp_num = qp.number;
  if (receive.memory.data() == nullptr) {
    entry.status = IBV_WC_LOC_PROT_ERR;
  } else if (prefix + packet.payload.size() > receive.memory.size()) {
    entry.status = IBV_WC_LOC_LEN_ERR;
  } else {
    if (prefix != 0) {
      std::ranges::fill(receive.memory.first(prefix), std::byte{0});
      receive.memory[kTosOffset] = std::byte{packet.header.route.traffic_class};
      entry.wc_flags = IBV_WC_GRH;
    }
    std::ranges::copy(packet.payload, receive.memory.subspan(prefix).begin());
    entry.opcode = IBV_WC_RECV;
    entry.byte_len = static_cast<uint32_t>(prefix + packet.payload.size());
    entry.src_qp = packet.header.source_qp;
  }
  AddCompletion(qp.qp_base.recv_cq, {entry, {}});
  return entry.status;
}

void OnSrdMessage(Qp& qp, const Packet& packet) {
  const Header& header = packet.header;
  const auto id = std::tuple(header.route.source, header.source_qp, header.psn);
  if (!qp.delivered.contains(id) && !Deliver(qp, packet)) {
    Answer(*qp.nic, &qp, header, Opcode::kNotReady);
    return;
  }
  qp.delivered.insert(id);
  Answer(*qp.nic, &qp, header, Opcode::kAcknowledge);
}

// An RC QP fails with its requester. A DCT carries on.
void Refuse(Qp& qp, const Header& request, ibv_wc_status status) {
  Answer(*qp.nic, &qp, request, Opcode::kNak, status);
  if (status == IBV_WC_REM_ACCESS_ERR) {
    RaiseAsyncEvent(qp.qp_base.context,
                    {.element = {.qp = &qp.qp_base}, .event_type = IBV_EVENT_QP_ACCESS_ERR});
  }
  if (qp.service == Service::kRc) {
    EnterError(qp);
  }
}

// These two return whether the request was carried out.

bool ServeSend(Qp& qp, const Packet& packet) {
  const std::optional<ibv_wc_status> status = Deliver(qp, packet);
  if (status && *status != IBV_WC_SUCCESS) {
    Refuse(qp, packet.header, IBV_WC_REM_INV_REQ_ERR);
  } else {
    Answer(*qp.nic, &qp, packet.header, status ? Opcode::kAcknowledge : Opcode::kNotReady);
  }
  return status == IBV_WC_SUCCESS;
}

bool ServeAccess(Qp& qp, const Packet& packet) {
  const Header& header = packet.header;
  const bool read = header.opcode == Opcode::kRead;
  const unsigned access = read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  const Mr* mr = FindMr(qp.qp_base.pd, header.remote_key ^ kRemoteKeyBit, header.remote_address,
                        header.length, access);
  if ((qp.attributes.qp_access_flags & access) == 0 || (mr == nullptr && header.length != 0)) {
    Refuse(qp, header, IBV_WC_REM_ACCESS_ERR);
    return false;
  }
  const std::span<std::byte> memory =
      mr != nullptr ? RangeOf(*mr, header.remote_address, header.length) : std::span<std::byte>();
  if (read) {
    Answer(*qp.nic, &qp, header, Opcode::kReadResponse, IBV_WC_SUCCESS, memory);
  } else {
    std::ranges::copy(packet.payload, memory.begin());
    Answer(*qp.nic, &qp, header, Opcode::kAcknowledge);
  }
  return true;
}

void OnReliableRequest(Qp& qp, const Packet& packet) {
  const Header& header = packet.header;
  Responder& responder = qp.responders
                             .try_emplace({header.route.source, header.source_qp, header.stream},
                                          Responder{.expected_psn = qp.attributes.rq_psn})
                             .first->second;
  if (header.connection > responder.connection) {
    responder = {.connection = header.connection};
  }
  if (header.connection < responder.connection || header.psn > responder.expected_psn) {
    return;
  }
  if (header.psn == responder.expected_psn) {
    const bool done = (header.opcode == Opcode::kSend ? ServeSend : ServeAccess)(qp, packet);
    responder.expected_psn += done ? 1 : 0;
  } else if (header.opcode == Opcode::kRead) {
    ServeAccess(qp, packet);
  } else {
    Answer(*qp.nic, &qp, header, Opcode::kAcknowledge);
  }
}

bool Accepts(const Qp& qp, const Header& header) {
  if (qp.state() != IBV_QPS_RTR && qp.state() != IBV_QPS_RTS) {
    return false;
  }
  if (header.service == Service::kRc) {
    return qp.service == Service::kRc && qp.attributes.dest_qp_num == header.source_qp &&
           qp.route.destination == header.route.source;
  }
  if (header.opcode >= Opcode::kAcknowledge) {
    return qp.service == header.service;
  }
  return header.service == Service::kDci
             ? qp.service == Service::kDct && qp.dc_key == header.key
             : qp.service == header.service && qp.attributes.qkey == header.key;
}

}  // namespace

void OnPacket(Nic& nic, const Packet& packet) {
  const Header& header = packet.header;
  const bool response = header.opcode >= Opcode::kAcknowledge;
  const auto found = nic.qps.find(header.destination_qp);
  if (found == nic.qps.end() || !Accepts(*found->second, header)) {
    if (header.service == Service::kSrd && !response) {
      Answer(nic, nullptr, header, Opcode::kNak, IBV_WC_REM_INV_RD_REQ_ERR);
    }
    return;
  }
  Qp& qp = *found->second;
  if (response) {
    OnResponse(qp, packet);
  } else if (qp.service == Service::kSrd) {
    OnSrdMessage(qp, packet);
  } else if (qp.service != Service::kUd) {
    OnReliableRequest(qp, packet);
  } else if (Deliver(qp, packet).value_or(IBV_WC_SUCCESS) != IBV_WC_SUCCESS) {
    EnterError(qp);
  }
}

}  // namespace wharf::softnic
