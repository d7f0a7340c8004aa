#ifndef WHARF_CLIENT_LIB_CHANNEL_TABLE_H_
#define WHARF_CLIENT_LIB_CHANNEL_TABLE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/lib/channel.h"

namespace wharf::client {

class ChannelTable {
 public:
  explicit ChannelTable(Worker& worker) : worker_(worker) {}

  size_t size() const { return by_id_.size(); }
  Channel& Of(const Endpoint& endpoint) const { return *by_index_[endpoint.channel]; }
  // Null if it has closed. Records come in runs, so the last answer is usually the next.
  Channel* Find(ChannelId id) {
    if (last_found_ == nullptr || last_found_->id() != id) [[unlikely]] {
      const auto entry = by_id_.find(id);
      last_found_ = entry == by_id_.end() ? nullptr : entry->second;
    }
    return last_found_;
  }
  std::vector<Channel*> all() const;

  void OnOpened(const Record& record);
  // The daemon holds nothing for it any more: ends its operations and endpoints.
  void Close(Channel& channel, wharf_status_t status, const std::string& cause);
  // Destroys the closed ones. Not from inside a port's callback.
  void Sweep() { closed_.clear(); }

 private:
  Worker& worker_;
  std::vector<std::unique_ptr<Channel>> by_index_{1};
  std::vector<uint32_t> free_indices_;
  std::unordered_map<ChannelId, Channel*> by_id_;
  Channel* last_found_ = nullptr;
  std::vector<std::unique_ptr<Channel>> closed_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_CHANNEL_TABLE_H_
