#ifndef WHARF_CLIENT_LIB_ENDPOINT_TABLE_H_
#define WHARF_CLIENT_LIB_ENDPOINT_TABLE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "client/lib/intrusive_list.h"
#include "wharf/wharf.h"

namespace wharf::client {

class Channel;
class Operation;
struct Route;
struct InEndpoint {};
struct InAccessOrder {};

// What a query reports. The endpoints of a channel share one.
struct PeerInfo {
  std::shared_ptr<const PeerInfo> WithError(const std::string& cause) const {
    auto explained = std::make_shared<PeerInfo>(*this);
    explained->error = cause;
    return explained;
  }

  std::string transport{};
  std::string traffic_class{};
  std::string address{};
  bool shares_memory = false;
  std::string error{};  // Of a failure that the daemon explained.
};

enum class EndpointState : uint8_t {
  kFree,
  kConnecting,
  kRequested,  // Awaits accept or reject.
  kOpen,
  // Not by the application, which still holds the id. It is on no channel, unless it was aborted
  // and the peer has yet to answer.
  kEnded,
  kClosing,  // By the application.
};

// All that an endpoint needs while it is simply open. Indices are 1-based; zero is none.
struct Endpoint {
  uint32_t generation : 24 = 0;
  EndpointState state : 3 = EndpointState::kFree;
  uint32_t paused : 1 = 0;  // It is between two channels, and sends no message.
  uint32_t has_moved : 1 = 0;
  uint32_t unflushed : 1 = 0;  // A message was sent since the last flush.
  uint32_t blocked : 2 = 0;    // One bit for each Channel::Shortage that it awaits the end of.
  uint32_t channel = 0;        // Zero once the peer can no longer name this endpoint.
  uint32_t peer_index = 0;
  uint32_t extension = 0;
  // Neighbours on the same channel. `next` also chains the free records.
  uint32_t previous = 0;
  uint32_t next = 0;
  void* context = nullptr;
};
static_assert(sizeof(Endpoint) <= 32);

// What an endpoint needs only for a while.
struct Extension {
  struct Connecting {
    std::shared_ptr<Route> route;
    bool from_cache = false;  // The route was resolved earlier, so it may be out of date.
    bool retried = false;
  };
  struct Ending {
    wharf_status_t status = WHARF_OK;  // What ended it, unless the application did.
    std::shared_ptr<const PeerInfo> peer{};
    bool forced = false;  // Its event does not wait for the peer.
    bool deaf = false;    // The peer is told that what it still sends is dropped.
    bool close_was_sent = false;
    bool owes_event = false;
    void* close_context = nullptr;
  };

  bool has_operations() const { return !outbound.empty() || !inbound.empty(); }

  // In the order of their calls. Flushes, notifications and a graceful close wait for the oldest.
  List<Operation, InEndpoint> outbound;
  List<Operation, InEndpoint> inbound;
  // The one-sided ones among `outbound`.
  List<Operation, InAccessOrder> accesses;
  bool fence_is_next = false;
  std::variant<std::monostate, Connecting, Ending> phase;
};

// References to records last until the next Allocate(); those to extensions, until they are freed.
class EndpointTable {
 public:
  explicit EndpointTable(std::atomic<uint64_t>& published_count)
      : published_count_(published_count) {}

  size_t size() const { return live_; }
  size_t capacity() const { return records_.size(); }
  size_t extension_count() const { return extensions_.size() - free_extensions_.size(); }

  Endpoint& operator[](uint32_t index) { return records_[index]; }
  wharf_endpoint_t IdOf(uint32_t index) const {
    return uint64_t{records_[index].generation} << 32 | index;
  }
  static uint32_t IndexOf(wharf_endpoint_t id) { return static_cast<uint32_t>(id); }

  // By an application's id: null if it is stale. Record zero is always free.
  Endpoint* Find(wharf_endpoint_t id) {
    const uint32_t index = IndexOf(id);
    return index < records_.size() && IdOf(index) == id ? &records_[index] : nullptr;
  }
  // By a peer's index: null unless it is on that channel.
  Endpoint* Find(uint32_t index, uint32_t channel) {
    return index < records_.size() && records_[index].channel == channel ? &records_[index]
                                                                         : nullptr;
  }

  // Zero at the limit.
  uint32_t Allocate(EndpointState state, void* context);
  void Free(uint32_t index);

  void Attach(uint32_t index, Channel& channel);
  void Detach(uint32_t index, Channel& channel);

  Extension* FindExtension(const Endpoint& endpoint) {
    return endpoint.extension == 0 ? nullptr : &extensions_[endpoint.extension - 1];
  }
  Extension& Extend(Endpoint& endpoint);
  void FreeExtension(Endpoint& endpoint);

 private:
  std::vector<Endpoint> records_{1};
  uint32_t first_free_ = 0;
  size_t live_ = 0;
  std::atomic<uint64_t>& published_count_;
  std::deque<Extension> extensions_;
  std::vector<uint32_t> free_extensions_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_ENDPOINT_TABLE_H_
