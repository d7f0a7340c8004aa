// Sending requests, repeating them, and completing them.
#include <algorithm>
#include <chrono>

#include "tests/softnic/world.h"

namespace wharf::softnic {
namespace {

constexpr size_t kMaxPacketsInFlight = 128;
constexpr Duration kRnrPause = std::chrono::microseconds(500);
constexpr int kRnrForEver = 7;
// EFA's are not settings of the QP.
constexpr Duration kSrdTimeout = std::chrono::milliseconds(100);
constexpr int kSrdRetries = 30;

// Events outlive QPs, so they name them by number.
void LaterOnStream(const Qp& qp, uint16_t index, TimePoint time, void (*event)(Qp&, uint16_t)) {
  qp.nic->world->At(time, [nic = qp.nic, number = qp.number, index, event] {
    if (const auto found = nic->qps.find(number); found != nic->qps.end()) {
      event(*found->second, index);
    }
  });
}

void Complete(Qp& qp, Stream& stream, Request request, ibv_wc_status status) {
  if (!request.last) {
    return;
  }
  ++stream.unsignalled.slots;
  stream.unsignalled.uses.push_back(std::move(request.of_ah));
  if (!request.signalled && status == IBV_WC_SUCCESS) {
    return;
  }
  ibv_wc entry{};
  entry.wr_id = request.id;
  entry.status = status;
  entry.qp_num = qp.number;
  if (status != IBV_WC_SUCCESS) {
    entry.opcode = IBV_WC_TSO;  // It is undefined.
  } else if (request.header.opcode != Opcode::kSend) {
    entry.opcode = request.header.opcode == Opcode::kRead ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE;
  }
  AddCompletion(qp.qp_base.send_cq, {entry, std::exchange(stream.unsignalled, {})});
}

void CompleteFront(Qp& qp, Stream& stream, ibv_wc_status status) {
  Complete(qp, stream, std::move(stream.requests.front()), status);
  stream.requests.pop_front();
  stream.sent -= std::min<size_t>(stream.sent, 1);
  ++stream.front_psn;
  stream.retries = stream.rnr_retries = 0;
  stream.deadline = TimePoint::max();
}

bool HasSameTarget(const Header& a, const Header& b) {
  return a.route == b.route && a.destination_qp == b.destination_qp;
}

void FailFront(Qp& qp, Stream& stream, ibv_wc_status status) {
  while (!stream.requests.front().last) {
    stream.requests.pop_front();
  }
  CompleteFront(qp, stream, status);
  EnterError(qp);
}

void OnTimer(Qp& qp, uint16_t index);

void StartTimer(Qp& qp, uint16_t index, Duration duration) {
  Stream& stream = qp.streams[index];
  stream.deadline = qp.nic->world->now() + duration;
  if (stream.deadline < stream.timer) {
    stream.timer = stream.deadline;
    LaterOnStream(qp, index, stream.timer, OnTimer);
  }
}

void AwaitAnswer(Qp& qp, uint16_t index) {
  const Stream& stream = qp.streams[index];
  if (stream.sent > 0 && stream.deadline == TimePoint::max() && qp.attributes.timeout != 0) {
    StartTimer(qp, index, Duration(int64_t{4096} << qp.attributes.timeout));
  }
}

void OnTimer(Qp& qp, uint16_t index) {
  Stream& stream = qp.streams[index];
  const TimePoint now = qp.nic->world->now();
  if (now < stream.timer) {
    return;
  }
  stream.timer = TimePoint::max();
  if (stream.deadline == TimePoint::max()) {
    return;
  }
  if (now < stream.deadline) {
    StartTimer(qp, index, stream.deadline - now);
    return;
  }
  stream.deadline = TimePoint::max();
  if (!std::exchange(stream.paused, false) && stream.retries++ == qp.attributes.retry_cnt) {
    FailFront(qp, stream, IBV_WC_RETRY_EXC_ERR);
    return;
  }
  stream.sent = 0;
  Schedule(qp, index);
}

Packet PacketOf(const Request& request) {
  Packet packet{request.header};
  if (request.header.opcode != Opcode::kRead) {
    packet.payload.assign(request.memory.begin(), request.memory.end());
  }
  return packet;
}

// Each SRD message is acknowledged, repeated and failed by itself. It is known by its PSN.
void RepeatSrd(Nic& nic, uint32_t number, uint64_t psn, int tries) {
  const auto qp = nic.qps.find(number);
  if (qp == nic.qps.end() || !qp->second->unanswered.contains(psn)) {
    return;
  }
  auto& unanswered = qp->second->unanswered;
  if (tries > kSrdRetries) {
    Complete(*qp->second, qp->second->streams[0], std::move(unanswered.extract(psn).mapped()),
             IBV_WC_RESP_TIMEOUT_ERR);
    return;
  }
  nic.world->Transmit(nic, PacketOf(unanswered.at(psn)));
  nic.world->At(nic.world->now() + kSrdTimeout,
                [&nic, number, psn, tries] { RepeatSrd(nic, number, psn, tries + 1); });
}

void OnSrdResponse(Qp& qp, const Header& header) {
  auto request = qp.unanswered.extract(header.psn);
  if (!request) {
    return;
  }
  if (header.opcode == Opcode::kNotReady && qp.attributes.rnr_retry == kRnrForEver) {
    request.key() = request.mapped().header.psn = qp.streams[0].front_psn++;
    qp.nic->world->At(qp.nic->world->now() + kRnrPause,
                      [nic = qp.nic, number = qp.number, psn = request.key()] {
                        RepeatSrd(*nic, number, psn, 0);
                      });
    qp.unanswered.insert(std::move(request));
    return;
  }
  Complete(qp, qp.streams[0], std::move(request.mapped()),
           header.opcode == Opcode::kNotReady ? IBV_WC_RNR_RETRY_EXC_ERR : header.status);
}

bool CanSend(const Qp& qp, const Stream& stream) {
  if (stream.paused || stream.sent >= std::min(stream.requests.size(), kMaxPacketsInFlight)) {
    return false;
  }
  const Request& next = stream.requests[stream.sent];
  const auto reads = [&] {
    return std::count_if(stream.requests.begin(),
                         stream.requests.begin() + static_cast<ptrdiff_t>(stream.sent),
                         [](const Request& sent) { return sent.header.opcode == Opcode::kRead; });
  };
  // A DCI's stream is connected to one target at a time.
  return stream.sent == 0 ||
         (next.fault == IBV_WC_SUCCESS && HasSameTarget(next.header, stream.requests[0].header) &&
          (next.header.opcode != Opcode::kRead || reads() < qp.attributes.max_rd_atomic));
}

void SendNext(Qp& qp, uint16_t index) {
  Stream& stream = qp.streams[index];
  World& world = *qp.nic->world;
  Request& request = stream.requests[stream.sent];
  if (request.fault != IBV_WC_SUCCESS) {
    FailFront(qp, stream, request.fault);
    return;
  }
  if (qp.service == Service::kDci && !HasSameTarget(request.header, stream.target)) {
    stream.target = request.header;
    stream.connection = world.NextConnection();
    stream.front_psn = 0;
  }
  request.header.connection = stream.connection;
  request.header.psn = stream.front_psn + stream.sent;
  if (qp.service == Service::kSrd) {
    const uint64_t psn = stream.front_psn++;
    qp.unanswered.emplace(psn, std::move(request));
    stream.requests.pop_front();
    RepeatSrd(*qp.nic, qp.number, psn, 0);
    return;
  }
  world.Transmit(*qp.nic, PacketOf(request));
  if (qp.service == Service::kUd) {
    CompleteFront(qp, stream, IBV_WC_SUCCESS);
  } else {
    ++stream.sent;
    AwaitAnswer(qp, index);
  }
}

void TakeTurn(Nic& nic) {
  const auto [number, index] = nic.turns.front();
  nic.turns.pop_front();
  if (const auto found = nic.qps.find(number); found != nic.qps.end()) {
    Qp& qp = *found->second;
    qp.streams[index].scheduled = false;
    if (CanSend(qp, qp.streams[index])) {
      SendNext(qp, index);
    }
    Schedule(qp, index);
  }
  nic.transmitting = !nic.turns.empty();
  if (nic.transmitting) {
    nic.world->At(nic.egress_free_at, [&nic] { TakeTurn(nic); });
  }
}

}  // namespace

void Schedule(Qp& qp, uint16_t stream) {
  if (!CanSend(qp, qp.streams[stream]) || std::exchange(qp.streams[stream].scheduled, true)) {
    return;
  }
  Nic& nic = *qp.nic;
  nic.turns.emplace_back(qp.number, stream);
  if (!std::exchange(nic.transmitting, true)) {
    nic.world->At(std::max(nic.egress_free_at, nic.world->now()), [&nic] { TakeTurn(nic); });
  }
}

void OnResponse(Qp& qp, const Packet& packet) {
  const Header& header = packet.header;
  if (qp.service == Service::kSrd) {
    OnSrdResponse(qp, header);
    return;
  }
  Stream& stream = qp.streams[header.stream];
  if (header.connection != stream.connection ||
      header.psn - stream.front_psn >= stream.requests.size()) {
    return;
  }
  // Any answer acknowledges all before it, but a read needs its own data.
  while (stream.front_psn < header.psn && stream.requests[0].header.opcode != Opcode::kRead) {
    CompleteFront(qp, stream, IBV_WC_SUCCESS);
  }
  if (stream.front_psn != header.psn) {
    // The response to a read was lost.
  } else if (header.opcode == Opcode::kNak) {
    FailFront(qp, stream, header.status);
  } else if (header.opcode != Opcode::kNotReady) {
    std::ranges::copy(packet.payload, stream.requests[0].memory.begin());
    CompleteFront(qp, stream, IBV_WC_SUCCESS);
    stream.paused = false;
  } else if (qp.attributes.rnr_retry != kRnrForEver &&
             stream.rnr_retries++ == qp.attributes.rnr_retry) {
    FailFront(qp, stream, IBV_WC_RNR_RETRY_EXC_ERR);
  } else {
    stream.paused = true;
    stream.retries = 0;
    StartTimer(qp, header.stream, kRnrPause);
  }
  stream.paused &= stream.deadline != TimePoint::max();
  AwaitAnswer(qp, header.stream);
  Schedule(qp, header.stream);
}

void EnterError(Qp& qp) {
  qp.qp_base.state = IBV_QPS_ERR;
  for (auto& [psn, request] : std::exchange(qp.unanswered, {})) {
    Complete(qp, qp.streams[0], std::move(request), IBV_WC_WR_FLUSH_ERR);
  }
  for (Stream& stream : qp.streams) {
    while (!stream.requests.empty()) {
      CompleteFront(qp, stream, IBV_WC_WR_FLUSH_ERR);
    }
  }
  for (const Receive& receive : std::exchange(qp.receives.posted, {})) {
    ibv_wc entry{};
    entry.wr_id = receive.id;
    entry.status = IBV_WC_WR_FLUSH_ERR;
    entry.qp_num = qp.number;
    AddCompletion(qp.qp_base.recv_cq, {entry, {}});
  }
}

}  // namespace wharf::softnic
