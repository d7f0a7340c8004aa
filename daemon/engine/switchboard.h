#ifndef WHARF_DAEMON_ENGINE_SWITCHBOARD_H_
#define WHARF_DAEMON_ENGINE_SWITCHBOARD_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "daemon/engine/channel.h"
#include "daemon/engine/link.h"
#include "daemon/engine/registry.h"
#include "daemon/engine/router.h"
#include "daemon/engine/scheduler.h"
#include "proto/address.h"

namespace wharf::daemon {

// Opens and closes channels.
class Switchboard {
 public:
  Switchboard(Reactor& reactor, Registry& registry, Router& router, Scheduler& scheduler)
      : reactor_(reactor), registry_(registry), router_(router), scheduler_(scheduler) {}

  size_t channel_count() const { return channels_.size(); }

  // Null if it is closed. Records come in runs, so the last answer is usually the next.
  Channel* Find(ChannelId id) {
    if (last_found_ == nullptr || last_found_->id != id) [[unlikely]] {
      const auto entry = channels_.find(id);
      last_found_ = entry == channels_.end() ? nullptr : entry->second.get();
    }
    return last_found_;
  }
  // The same, for a bound channel of this worker or link.
  Channel* Find(const Worker& worker, ChannelId id) {
    Channel* channel = Find(id);
    return channel != nullptr && channel->worker.get() == &worker && channel->peer_id != 0
               ? channel
               : nullptr;
  }
  Channel* Find(const Link& link, ChannelId id) {
    Channel* channel = Find(id);
    return channel != nullptr && channel->link == &link && channel->peer_id != 0 ? channel
                                                                                 : nullptr;
  }

  // No worker can make ids come round early.
  void SkipIdsUpTo(uint64_t id) {
    last_channel_id_ =
        std::max(last_channel_id_, static_cast<ChannelId>(std::min<uint64_t>(id, INT32_MAX)));
  }

  void OnResolve(Worker& worker, const Record& record);
  void OnLookUp(Link& link, const Record& record);
  void OnLookedUp(Link& link, const Record& record);
  void OnBind(Link& link, const Record& record);
  void OnUnbind(Link& link, const Record& record);

  // Also tells the far half.
  void Close(Channel& channel, wharf_status_t status, const std::string& cause = "");
  // Closes the channels that the policy no longer allows.
  void EnforcePolicy();
  // Tells those who wait for an answer on this link that none is coming soon.
  void FailLookUps(const Link& link, wharf_status_t status, const std::string& cause);

 private:
  friend struct Handover;

  struct LookUp {
    uint64_t worker = 0;
    uint64_t request = 0;
    Address address;
    std::string traffic_class;
    const Link* link = nullptr;
    bool answered = false;
  };

  void Route(const Worker& worker, LookUp lookup);
  void SendLookUp(LookUp lookup, Link& link);
  void Answer(LookUp& lookup, wharf_status_t status, const std::string& cause,
              ChannelId channel = 0, uint64_t listener = 0);
  Channel& FindOrCreate(const std::shared_ptr<Worker>& worker, Link& link, uint64_t peer_worker,
                        const std::string& peer_tenant);
  void Add(const std::shared_ptr<Channel>& channel);
  void Bind(Channel& channel, ChannelId peer_id);

  Reactor& reactor_;
  Registry& registry_;
  Router& router_;
  Scheduler& scheduler_;

  absl::flat_hash_map<ChannelId, std::shared_ptr<Channel>> channels_;
  // By worker, link and the peer's worker.
  absl::flat_hash_map<std::tuple<uint64_t, const Link*, uint64_t>, Channel*> by_ends_;
  Channel* last_found_ = nullptr;
  ChannelId last_channel_id_ = 0;
  std::map<uint64_t, LookUp> awaiting_link_;
  std::map<uint64_t, LookUp> lookups_;
  uint64_t last_lookup_id_ = 0;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_SWITCHBOARD_H_
