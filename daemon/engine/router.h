#ifndef WHARF_DAEMON_ENGINE_ROUTER_H_
#define WHARF_DAEMON_ENGINE_ROUTER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/engine/dialer.h"
#include "daemon/engine/link.h"
#include "daemon/engine/reactor.h"

namespace wharf::daemon {

// Owns the links, one per peer and class, and gets them their lanes.
class Router {
 public:
  // The link, or else the failed dial.
  using Reached = std::function<void(Link* link, const DialResult& result)>;

  Router(Reactor& reactor, LinkHost& host, PeerIdentity self, Dialer* dialer);

  const PeerIdentity& self() const { return self_; }

  // Answers at once for a known node. An empty address is this node's.
  void Reach(const std::string& address, const std::string& traffic_class, Reached reached);
  // Whether Reach() would start a dial.
  bool WouldDial(const std::string& address, const std::string& traffic_class) const;
  // Dials even if there is a link. Those who ask at the same time share one dial.
  void Dial(const DialRequest& request, Reached reached);
  // Returns the link that got the lane, unless that has failed.
  Link* Install(EstablishedLane established);
  void Remove(Link& link);
  // From now on no link is made.
  void Close() { closed_ = true; }

  // A copy, so that the caller can fail them.
  std::vector<std::shared_ptr<Link>> links() const;

 private:
  friend struct Handover;

  // Zero if it is not known.
  uint64_t NodeAt(const std::string& address) const;
  std::vector<uint64_t> LinkedNodes(const std::string& traffic_class) const;
  Link& Loopback(const std::string& traffic_class);
  void OnDialled(const std::string& address, const std::string& traffic_class, DialResult result);

  Reactor& reactor_;
  LinkHost& host_;
  PeerIdentity self_;
  Dialer* dialer_;
  bool closed_ = false;

  std::map<std::pair<uint64_t, std::string>, std::shared_ptr<Link>> links_;  // By node and class.
  std::map<std::string, uint64_t> nodes_;                                    // By address.
  std::map<std::pair<std::string, std::string>, std::vector<Reached>> dials_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_ROUTER_H_
