#include "transport/verbs/datagram_endpoint.h"

#include <infiniband/efadv.h>

#include <algorithm>
#include <numeric>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/os/random.h"
#include "transport/verbs/qp_states.h"

namespace wharf::verbs {

absl::StatusOr<std::shared_ptr<DatagramEndpoint>> DatagramEndpoint::Share(const LaneSetup& setup) {
  const bool reliable = setup.transport == Transport::kSrd;
  const uint8_t port = setup.path.local.port;
  const auto shared = setup.device.ShareEndpoint(
      reliable ? "srd" : absl::StrCat("ud ", port, " ", setup.marks.name),
      [&]() -> absl::StatusOr<std::unique_ptr<Endpoint>> {
        std::unique_ptr<DatagramEndpoint> endpoint(new DatagramEndpoint(setup.device, reliable));
        if (absl::Status opened = endpoint->Open(port); !opened.ok()) {
          return opened;
        }
        return endpoint;
      });
  if (!shared.ok()) {
    return shared.status();
  }
  return std::static_pointer_cast<DatagramEndpoint>(*shared);
}

DatagramEndpoint::DatagramEndpoint(Device& device, bool reliable)
    : Endpoint(device, reliable ? 0 : kGrhBytes),
      reliable_(reliable),
      qkey_(static_cast<uint32_t>(RandomId()) >> 1),  // The top bit is for privileged keys.
      free_(kDepth) {
  std::iota(free_.begin(), free_.end(), 0);
}

absl::Status DatagramEndpoint::Open(uint8_t port) {
  ibv_pd& pd = device().pd();
  absl::StatusOr<RegisteredBuffer> buffers =
      RegisteredBuffer::Create(pd, kDepth * kMaxDatagramBytes);
  if (!buffers.ok()) {
    return buffers.status();
  }
  buffers_ = *std::move(buffers);
  // Without this, SRD drops a message for which no buffer is posted.
  efadv_device_attr efa{};
  const bool retries = reliable_ &&
                       efadv_query_device(&device().context(), &efa, sizeof efa) == 0 &&
                       (efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RNR_RETRY) != 0;
  auto member = device().queues().CreateQp(kDepth, [&](ibv_qp_init_attr& attributes) {
    attributes.qp_type = reliable_ ? IBV_QPT_DRIVER : IBV_QPT_UD;
    ibv_qp_attr values = ReliableAttributes(port, kMaxDatagramBytes, 0);
    values.qkey = qkey_;
    return ReadyQp(reliable_ ? efadv_create_driver_qp(&pd, &attributes, EFADV_QP_DRIVER_TYPE_SRD)
                             : ibv_create_qp(&pd, &attributes),
                   values,
                   {{IBV_QPS_INIT, kPortMask | IBV_QP_QKEY},
                    {IBV_QPS_RTR, 0},
                    {IBV_QPS_RTS, IBV_QP_SQ_PSN | (retries ? IBV_QP_RNR_RETRY : 0)}});
  });
  if (!member.ok()) {
    return member.status();
  }
  member_.emplace(*std::move(member));
  return absl::OkStatus();
}

bool DatagramEndpoint::AwaitRoom(Sender& sender) {
  if (free_.empty() && !std::exchange(sender.waiting_, true)) {
    waiting_.push_back(&sender);
  }
  return !free_.empty();
}

void DatagramEndpoint::Queue(const Destination& to, std::span<const std::byte> header,
                             std::span<const std::byte> payload) {
  const uint16_t index = free_.back();
  free_.pop_back();
  const std::span<std::byte> datagram =
      buffers_.bytes().subspan(index * kMaxDatagramBytes, header.size() + payload.size());
  std::ranges::copy(payload, std::ranges::copy(header, datagram.data()).out);

  Slot& slot = slots_[index];
  slot.memory = buffers_.Describe(datagram);
  slot.address = to.address;
  slot.sender_tag = to.sender_tag;
  slot.request.wr_id = index;
  slot.request.next = nullptr;
  slot.request.sg_list = &slot.memory;
  slot.request.num_sge = 1;
  slot.request.opcode = IBV_WR_SEND;
  slot.request.send_flags = reliable_ ? IBV_SEND_SIGNALED : 0;  // EFA has no unsignalled sends.
  slot.request.wr.ud = {to.address->get(), to.qp.qp_number, static_cast<uint32_t>(to.qp.key)};
  Counters& counters = device().counters();
  if (datagram.size() <= member_->inline_bytes()) {
    slot.request.send_flags |= IBV_SEND_INLINE;
    counters.inlined.Add();
  }
  counters.work_requests.Add();
  if (!reliable_) {
    posted_.push_back(index);
  } else if (last_queued_ != nullptr) {
    counters.signalled.Add();
  }
  if (last_queued_ != nullptr) {
    last_queued_->request.next = &slot.request;
  } else {
    first_queued_ = &slot;
  }
  last_queued_ = &slot;
}

void DatagramEndpoint::Flush() {
  if (last_queued_ == nullptr) {
    return;
  }
  std::exchange(last_queued_, nullptr)->request.send_flags |= IBV_SEND_SIGNALED;
  device().counters().signalled.Add();
  device().counters().doorbells.Add();
  ibv_send_wr* refused = nullptr;
  if (const int cause = ibv_post_send(member_->qp(), &first_queued_->request, &refused)) {
    OnFailure(absl::UnavailableError("cannot post: " + std::generic_category().message(cause)));
  }
}

void DatagramEndpoint::Free(uint64_t slot) {
  slots_[slot].address.reset();
  free_.push_back(static_cast<uint16_t>(slot));
}

void DatagramEndpoint::OnSendCompleted(uint64_t work_request_id) {
  if (broken()) {
    return;
  }
  for (; !reliable_ && posted_.front() != work_request_id; posted_.pop_front()) {
    Free(posted_.front());
  }
  if (!reliable_) {
    posted_.pop_front();
  }
  Free(work_request_id);
  while (!waiting_.empty() && !free_.empty()) {
    Sender& sender = *waiting_.front();
    waiting_.pop_front();
    sender.waiting_ = false;
    sender.OnRoom();
  }
}

void DatagramEndpoint::OnCompletionError(const ibv_wc& completion) {
  if (!reliable_ || ReceivePool::IsReceive(completion) ||
      completion.status == IBV_WC_WR_FLUSH_ERR) {
    OnFailure(absl::UnavailableError(
        absl::StrCat("the QP that it shares has failed: ", ibv_wc_status_str(completion.status))));
    return;
  }
  // An SRD QP outlives a failed send.
  if (EndpointLane* lane = FindLane(slots_[completion.wr_id].sender_tag)) {
    lane->FailWithCompletion(completion.status);
  }
  OnSendCompleted(completion.wr_id);
}

}  // namespace wharf::verbs
