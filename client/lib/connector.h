#ifndef WHARF_CLIENT_LIB_CONNECTOR_H_
#define WHARF_CLIENT_LIB_CONNECTOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "client/lib/channel.h"
#include "client/lib/endpoint_table.h"
#include "client/lib/slab.h"
#include "proto/daemon_records.h"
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

// An operator's order to move endpoints. It is answered when the last of them has.
struct MoveOrder {
  wire::OrderDone answer;
  size_t pending = 1;
};

// Who awaits the result of a move: the application, an operator, or at the responder nobody.
struct MoveAsker {
  std::optional<void*> context{};
  std::shared_ptr<MoveOrder> order{};
};

// The life of endpoints: opening in connect.cc and pair.cc, changing class in move.cc, ending in
// close.cc, and what operators ask of them in orders.cc.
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
  // Of an open endpoint.
  wharf_status_t Move(uint32_t index, std::string_view traffic_class, MoveAsker asker);
  // What wharf_endpoint_query() reports, and what refuses operations unless it is WHARF_OK.
  wharf_status_t StatusOf(wharf_endpoint_t id);
  wharf_status_t Query(wharf_endpoint_t id, wharf_endpoint_info_t& info);

  void OnResolved(const Record& record);
  void OnConnect(Channel& channel, const wire::Connect& connect);
  void OnAccept(Channel& channel, const wire::Accept& accept);
  void OnReject(Channel& channel, const wire::Reject& reject);
  void OnClose(Channel& channel, const wire::Close& close);
  void OnMove(Channel& channel, const Record& record);
  // `channel` is null if it has closed.
  void OnOrder(Channel* channel, const Record& record);
  // An operation that began before a move ends on the old channel, and so does its notification.
  const Endpoint* FindOnOrMovedFrom(const Channel& channel, uint32_t index);
  // The peer has used the channel's paired endpoint before it is open here. Returns its index.
  uint32_t PairOnArrival(Channel& channel);
  // Ends the endpoints that have left this channel, but not yet finished on it.
  void EndMovesFrom(Channel& cut);
  // Its operations have ended already.
  void OnChannelClosed(Channel& channel);
  void OnDaemonLost();
  void OnDaemonBack();

  // Takes whatever step the end of an operation allows, and gives back what is no longer needed.
  void Settle(uint32_t index);
  // Whether it was forced closed, so that what still arrives is dropped.
  bool IsDeaf(const Endpoint& endpoint);

 private:
  struct Listener {
    std::string name;
    std::string address;
    void* context;
    bool lost = false;  // A later daemon refused it.
  };
  struct PendingMove {
    enum class Stage : uint8_t {
      // At the proposer.
      kFindingChannel,
      kProposed,
      kAwaitingFirst,
      // At the responder.
      kFindingChannelToAnswer,
      kAwaitingLast,
    };
    Stage stage;
    std::shared_ptr<Route> route;
    MoveAsker asker{};
    ChannelId target = 0;
  };
  using PairKey = std::pair<uint64_t, std::string>;  // The other worker's id, and the class.
  using Pairs = std::map<PairKey, wharf_endpoint_t>;

  std::shared_ptr<Route> FindRoute(std::string_view address, std::string_view traffic_class);
  uint32_t NewEndpoint(EndpointState state, void* context, bool may_exceed_quota = false);
  void Follow(uint32_t index);
  void Resolve(const std::shared_ptr<Route>& route, uint32_t index);
  void SendConnect(uint32_t index, Channel& channel, const Route& route);
  void FinishResolving(Route& route, wharf_status_t status, const std::string& cause);
  Endpoint& AnsweredEndpoint(const Channel& channel, uint32_t index);
  void FinishConnecting(uint32_t index);
  void RetryOrEnd(uint32_t index, wharf_status_t status, std::shared_ptr<const PeerInfo> peer);

  void OpenPaired(uint32_t index, Channel& channel);
  void RememberPair(PairKey key, wharf_endpoint_t id);
  void ForgetPair(wharf_endpoint_t id);

  void BeginMove(uint32_t index, PendingMove::Stage stage, std::string_view traffic_class,
                 MoveAsker asker);
  void OnMoveResolved(uint32_t index, const Route& route, wharf_status_t status);
  void OnProposal(uint32_t index, const std::string& traffic_class);
  void OnLast(uint32_t index, PendingMove& move);
  void SendMove(uint32_t index, wire::Move::Step step, wharf_status_t status = WHARF_OK,
                std::string_view traffic_class = {});
  void ReportMove(uint32_t index, wharf_status_t status);
  void FinishMove(uint32_t index, wharf_status_t status);

  wharf_status_t CloseByOrder(uint32_t index);
  void MoveByOrder(uint32_t index, const std::string& traffic_class,
                   const std::shared_ptr<MoveOrder>& order);
  void CountMove(MoveOrder& order, wharf_status_t status, uint64_t moved);

  Extension::Ending& BeginEnding(Endpoint& endpoint);
  void Abort(uint32_t index, wharf_status_t status, std::shared_ptr<const PeerInfo> peer);
  void End(uint32_t index, wharf_status_t status, std::shared_ptr<const PeerInfo> peer);
  void EndOperations(Extension& extension, wharf_status_t status);
  void SendClose(uint32_t index, Extension::Ending& ending);

  Worker& worker_;
  std::map<wharf_listener_t, Listener> listeners_;
  wharf_listener_t last_listener_ = 0;
  std::unordered_map<std::string, std::shared_ptr<Route>> routes_;  // By their request.
  Slab<std::shared_ptr<Route>> resolving_;
  size_t connects_pending_ = 0;
  std::unordered_map<uint32_t, PendingMove> moves_;  // By endpoint index.
  Pairs pairs_;
  std::unordered_map<wharf_endpoint_t, Pairs::iterator> pair_entries_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_CONNECTOR_H_
