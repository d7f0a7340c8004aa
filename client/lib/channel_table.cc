#include "client/lib/channel_table.h"

#include <utility>

#include "client/lib/worker.h"
#include "proto/status.h"

namespace wharf::client {

std::vector<Channel*> ChannelTable::all() const {
  std::vector<Channel*> channels;
  channels.reserve(by_id_.size());
  for (const auto& [id, channel] : by_id_) {
    channels.push_back(channel);
  }
  return channels;
}

void ChannelTable::OnOpened(const Record& record) {
  const auto opened = record.As<wire::ChannelOpened>();
  const auto [transport, traffic_class, address] = SplitFields<3>(record.TextAfter(opened));
  if (Channel* orphan = Find(record.channel())) {
    Close(*orphan, WHARF_ERR_DAEMON_LOST, "the new daemon has given its id to another channel");
  }
  if (free_indices_.empty()) {
    free_indices_.push_back(static_cast<uint32_t>(by_index_.size()));
    by_index_.emplace_back();
  }
  const uint32_t index = free_indices_.back();
  by_index_[index] =
      std::make_unique<Channel>(worker_, record.channel(), index,
                                std::make_shared<PeerInfo>(PeerInfo{
                                    transport, traffic_class, address, opened.shares_memory != 0}));
  free_indices_.pop_back();
  Channel& channel = *by_index_[index];
  channel.class_uses = &worker_.segment().class_endpoints.at(opened.class_slot);
  by_id_.emplace(channel.id(), &channel);
  channel.nic_reads = opened.nic_reads != 0;
  try {
    if (opened.direct != 0) {
      channel.TakeRings();
    }
  } catch (const Failure& failure) {
    channel.Break(failure.status(), failure.what());
  }
}

void ChannelTable::Close(Channel& channel, wharf_status_t status, const std::string& cause) {
  if (DirectPort* direct = channel.direct()) {
    if (channel.broken() == WHARF_OK) {
      direct->Drain();
    }
    // A peer that has exited copies nothing, though a child of its may keep the doorbell open.
    if (status != WHARF_ERR_PEER_EXITED || channel.broken() == WHARF_ERR_PROTOCOL) {
      direct->Leave();
    }
  }
  if (by_id_.erase(channel.id()) == 0) {
    return;  // Draining broke it, and that closed it.
  }
  last_found_ = nullptr;
  channel.Stop(status, cause);
  worker_.connector.EndMovesFrom(channel);
  worker_.operations.EndAllOn(channel);
  worker_.connector.OnChannelClosed(channel);
  channel.Unlink();
  free_indices_.push_back(channel.index());
  closed_.push_back(std::move(by_index_[channel.index()]));
}

}  // namespace wharf::client
