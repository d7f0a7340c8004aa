#include "client/lib/send.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "client/lib/thresholds.h"
#include "proto/status.h"

namespace wharf::client {

SendOperation::SendOperation(Worker& worker, wharf_endpoint_t endpoint, Buffer data, void* context)
    : Operation(worker, endpoint, Direction::kOutbound, kEventType, context),
      data_(std::move(data)),
      start_(data_.data()),
      region_(Use(worker.locator.FindRegion(start_, data_.size()))) {
  lent_ = region_ && channel_.peer_memory() != nullptr;
  // Device memory is never lent: only this side knows when its kernels are done.
  if (const Buffer::Part* device = data_.device_part()) {
    start_ = device->bytes.data();
    region_ = UseNic(device->where, device->bytes);
  }
  can_push_ = channel_.direct() == nullptr &&
              (region_ || (data_.size() >= kStagedBytes && worker.outgoing_staging.Prepare()));
}

wharf_status_t SendOperation::Start(Worker& worker, wharf_endpoint_t id, Endpoint& endpoint,
                                    uint64_t tag, std::optional<uint64_t> immediate, Buffer data,
                                    wire::Confirm confirm, void* context) {
  constexpr size_t kOverhead = sizeof(RecordHeader) + sizeof(wire::Announce);
  const bool carries_data = confirm == wire::Confirm::kArrival;
  const size_t length = kOverhead + (carries_data ? data.size() : 0);
  if (endpoint.paused != 0) {
    return WHARF_WOULD_BLOCK;
  }
  Channel& channel = worker.channels.Of(endpoint);
  if (!channel.has_room_for_operation()) {
    return channel.Block(id, Channel::Shortage::kOperations);
  }
  std::byte* record = channel.ReserveMessage(length);
  if (record == nullptr) {
    return channel.Block(id, Channel::Shortage::kRoom, length);
  }
  if (carries_data &&
      (data.Await() != WHARF_OK || !data.Read(0, {record + kOverhead, data.size()}))) {
    return WHARF_ERR_GPU;
  }
  SendOperation& send =
      worker.operations.Add(std::make_unique<SendOperation>(worker, id, std::move(data), context));
  wire::Announce announce{
      .endpoint = endpoint.peer_index,
      .has_immediate = immediate.has_value(),
      .can_push = send.can_push_,
      .can_write_gpu = send.data_.device_part() != nullptr,
      .confirm = confirm,
      .tag = tag,
      .immediate = immediate.value_or(0),
      .length = send.data_.size(),
      .send = send.id(),
      .source = {},
  };
  if (carries_data) {
    send.lent_ = false;
    send.had_effect_ = true;
  } else if (send.lent_) {
    const wire::LocalRange range = send.region_->RangeOf(send.data_.data(), announce.length);
    announce.source = {range.region, range.offset};
  }
  MakeRecord(0, announce).WriteContents(record);
  channel.PublishMessage(RecordType::kAnnounce, length);
  endpoint.unflushed = 1;
  return WHARF_PENDING;
}

void SendOperation::OnGrant(Worker& worker, Channel& channel, const wire::Grant& grant) {
  auto* send = worker.operations.Find<SendOperation>(grant.send, channel);
  if (send == nullptr) {
    channel.Send(wire::Written{grant.receive, 0, WHARF_ERR_ABORTED});
    return;
  }
  Require(!send->released_ && send->grants_.size() < wire::kMaxRequests && grant.length != 0 &&
              Contains(send->data_.size(), grant.offset, grant.length) &&
              (grant.method != wire::Method::kPush || send->can_push_) &&
              (grant.method != wire::Method::kWriteGpu || send->data_.device_part() != nullptr),
          "a grant does not fit its message");
  send->grants_.push_back(grant);
  send->receive_ = grant.receive;
  send->released_ = grant.last != 0;
  send->Wake();
}

void SendOperation::OnRelease(Worker& worker, Channel& channel, const wire::Release& release) {
  if (auto* send = worker.operations.Find<SendOperation>(release.send, channel)) {
    send->released_ = true;
    if (release.status != WHARF_OK) {
      send->Fail(send->ending_ != WHARF_OK ? send->ending_ : StatusFromWire(release.status));
    }
    send->Wake();
  }
}

Operation::Outcome SendOperation::Step() {
  // The receiver of a loan may yet return it in good order.
  const bool on_loan = lent_ && !released_ && !peer_is_gone();
  if (ending_ != WHARF_OK && (!grants_.empty() || (!released_ && !on_loan))) {
    had_effect_ |= lent_ || data_.size() == 0;  // Neither needs a grant.
    Fail(ending_);
  }
  if (status_ == WHARF_OK && !grants_.empty() && Awaits(data_.Poll())) {
    return Obstacle::kGpu;
  }
  while (status_ == WHARF_OK && !grants_.empty()) {
    const wire::Grant& grant = grants_.front();
    const bool by_daemon = grant.method == wire::Method::kPush;
    had_effect_ = true;
    if (by_daemon ? PushToSink(grant)
                  : WriteMapped(grant) || (status_ == WHARF_OK && Stream(grant))) {
      grants_.erase(grants_.begin());
      served_ = 0;
    } else if (status_ == WHARF_OK) {
      return by_daemon ? Obstacle::kDaemon : Obstacle::kPeer;
    }
  }
  if (status_ != WHARF_OK && receive_ != 0) {
    const wharf_status_t told = status_ == WHARF_ERR_CANCELLED ? WHARF_ERR_ABORTED : status_;
    channel_.Send(wire::Written{std::exchange(receive_, 0), 0, told});
    grants_.clear();
  }
  const bool finished = status_ != WHARF_OK || released_;
  return finished && !on_loan && !AwaitsAnswers() ? State::kDone : State::kWaiting;
}

bool SendOperation::Stream(const wire::Grant& grant) {
  constexpr size_t kOverhead = sizeof(RecordHeader) + sizeof(wire::Chunk);
  static_assert(kOverhead % kSlotBytes == 0);
  while (served_ < grant.length) {
    const size_t length = std::min(grant.length - served_, kMaxPayloadBytes);
    std::byte* record = channel_.Reserve(kOverhead + length);
    if (record == nullptr) {
      return false;
    }
    const wire::Chunk chunk{grant.receive, grant.offset + served_};
    MakeRecord(0, chunk).WriteContents(record);
    if (length == kMaxPayloadBytes && data_.data() != nullptr) {
      const Bytes payload(data_.data() + chunk.offset, length);
      channel_.filler.Copy(record + kOverhead, payload.first<kMaxPayloadBytes>());
    } else if (!Copied(ReadChunk(chunk.offset, {record + kOverhead, length},
                                 grant.offset + grant.length))) {
      return false;
    }
    channel_.Publish(RecordType::kChunk, kOverhead + length);
    served_ += length;
    worker_.bulk_bytes_copied += length;
  }
  return true;
}

bool SendOperation::ReadChunk(uint64_t offset, std::span<std::byte> payload, uint64_t grant_end) {
  static_assert(kStagingSlotBytes % kMaxPayloadBytes == 0);
  const Location gpu = data_.gpu();
  if (gpu.on_gpu() && !ahead_) {
    ahead_ = worker_.outgoing_staging.Take(channel_.stream_slots);
  }
  if (ahead_ && read_ahead_.empty()) {
    const std::span slot(ahead_.DataFor(gpu), std::min(grant_end - offset, kStagingSlotBytes));
    if (!data_.Read(offset, slot)) {
      return false;
    }
    read_ahead_ = slot;
  }
  if (!ahead_) {
    return data_.Read(offset, payload);
  }
  CopyBytes(payload.data(), read_ahead_.first(payload.size()));
  read_ahead_ = read_ahead_.subspan(payload.size());
  if (read_ahead_.empty()) {
    ahead_ = {};
  }
  return true;
}

bool SendOperation::PushToSink(const wire::Grant& grant) {
  if (region_ && !data_.is_simple() && MustStageAfterAll()) {
    region_.reset();
  }
  while (served_ < grant.length) {
    const uint64_t offset = grant.offset + served_;
    const uint64_t pushed =
        Push(region_.get(), region_ ? start_ + offset : nullptr, grant.length - served_,
             {{grant.sink, 0}, served_}, true, [&](const StagingPool::Slot& slot, size_t length) {
               return data_.Read(offset, {slot.DataFor(data_.gpu()), length});
             });
    worker_.copier.gpu_bytes_nic += region_ && !data_.is_simple() ? pushed : 0;
    if (pushed == 0) {
      return false;
    }
    served_ += pushed;
  }
  return true;
}

bool SendOperation::WriteMapped(const wire::Grant& grant) {
  const bool to_gpu = grant.method == wire::Method::kWriteGpu;
  // Written must reach the ring before the send completes, so find room for it first.
  if ((grant.method != wire::Method::kWrite && !to_gpu) || served_ != 0 ||
      channel_.peer_memory() == nullptr ||
      channel_.Reserve(sizeof(RecordHeader) + sizeof(wire::Written)) == nullptr) {
    return false;
  }
  const PeerMemory::Range into = channel_.peer_memory()->Map(
      grant.destination, grant.length, to_gpu ? &data_.device_part()->where : nullptr);
  if (!into.mapping ||
      !channel_.direct()->CopyUnlessGone([&] { Copied(data_.Read(grant.offset, into.bytes)); }) ||
      status_ != WHARF_OK) {
    return false;
  }
  (to_gpu ? worker_.copier.gpu_bytes_ipc : worker_.bulk_bytes_copied) += grant.length;
  channel_.Send(wire::Written{grant.receive, grant.length, WHARF_OK});
  return true;
}

}  // namespace wharf::client
