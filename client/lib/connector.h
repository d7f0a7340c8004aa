#ifndef WHARF_CLIENT_LIB_CONNECTOR_H_
#define WHARF_CLIENT_LIB_CONNECTOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "client/lib/channel.h"
#include "client/lib/endpoint_table.h"
#include "client/lib/slab.h"
#include "proto/peer_records.h"

namespace wharf::client {

// Where an address and class lead. The daemon is asked once for a burst of connects, each of
// which is then one record each way between the two workers.
struct Route {
  std::string request;  // The fields of a Resolve.
  std::string traffic_class;
  ChannelId channel = 0;
  uint64_t listener = 0;
  TimePoint resolved_at{};
  bool resolving = false;
  std::vector<wharf_endpoint_t> waiting{};
};

// The life of endpoints: opening in connect.cc and pair.cc, and ending in close.cc.
// Calls from the application throw Failure; those from a peer, ProtocolViolation.
class Connector {
 public:
  explicit Connector(Worker& worker) : worker_(worker) {}

  wharf_listener_t Listen(const std::string& name, void* context);
  const char* ListenerAddress(wharf_listener_t listener) const;
  wharf_status_t Unlisten(wharf_listener_t listener);
  void UnlistenAll();

  wharf_status_t Connect(std::string_view address, std::string_view traffic_class, void* context,
                         wharf_endpoint_t& id, bool paired = false);
  wharf_status_t Pair(std::string_view address, std::string_view traffic_class, void* context,
                      wharf_endpoint_t& id);
  wharf_status_t Accept(wharf_endpoint_t id, void* context);
  wharf_status_t Reject(wharf_endpoint_t id);
  wharf_status_t Close(wharf_endpoint_t id, bool force, void* context);
  // What wharf_endpoint_query() reports, and what refuses operations unless it is WHARF_OK.
  wharf_status_t StatusOf(wharf_endpoint_t id);
  wharf_status_t Query(wharf_endpoint_t id, wharf_endpoint_info_t& info);

  void OnResolved(const Record& record);
  void OnConnect(Channel& channel, const wire::Connect& connect);
  void OnAccept(Channel& channel, const wire::Accept& accept);
  void OnReject(Channel& channel, const wire::Reject& reject);
  void OnClose(Channel& channel, const wire::Close& close);
  // The peer has used the channel's paired endpoint before it is open here. Returns its index.
  uint32_t PairOnArrival(Channel& channel);
  // Its operations have ended already.
  void OnChannelClosed(Channel& channel);
  void OnDaemonLost();

  // Takes whatever step the end of an operation allows, and gives back what is no longer needed.
  void Settle(uint32_t index);
  // Whether the application has forced it closed, so that what still arrives is dropped.
  bool IsDeaf(const Endpoint& endpoint);

 private:
  struct Listener {
    std::string name;
    std::string address;
    void* context;
  };
  using PairKey = std::pair<uint64_t, std::string>;  // The other worker's id, and the class.
  using Pairs = std::map<PairKey, wharf_endpoint_t>;

  std::shared_ptr<Route> FindRoute(std::string_view address, std::string_view traffic_class);
  void Follow(uint32_t index);
  void SendConnect(uint32_t index, Channel& channel, const Route& route);
  void FinishResolving(Route& route, wharf_status_t status, const std::string& cause);
  Endpoint& AnsweredEndpoint(const Channel& channel, uint32_t index);
  void FinishConnecting(uint32_t index);
  void RetryOrEnd(uint32_t index, wharf_status_t status, std::shared_ptr<const PeerInfo> peer);

  void OpenPaired(uint32_t index, Channel& channel);
  void RememberPair(PairKey key, wharf_endpoint_t id);
  void ForgetPair(wharf_endpoint_t id);

  Extension::Ending& BeginEnding(Endpoint& endpoint);
  void End(uint32_t index, wharf_status_t status, std::shared_ptr<const PeerInfo> peer);
  void EndOperations(Extension& extension, wharf_status_t status);
  void SendClose(Endpoint& endpoint, Extension::Ending& ending);

  Worker& worker_;
  std::map<wharf_listener_t, Listener> listeners_;
  wharf_listener_t last_listener_ = 0;
  std::unordered_map<std::string, std::shared_ptr<Route>> routes_;  // By their request.
  Slab<std::shared_ptr<Route>> resolving_;
  size_t connects_pending_ = 0;
  Pairs pairs_;
  std::unordered_map<wharf_endpoint_t, Pairs::iterator> pair_entries_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_CONNECTOR_H_
