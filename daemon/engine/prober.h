#ifndef WHARF_DAEMON_ENGINE_PROBER_H_
#define WHARF_DAEMON_ENGINE_PROBER_H_

#include <cstddef>
#include <functional>
#include <map>
#include <string>

#include "daemon/engine/link.h"
#include "daemon/engine/probe.h"
#include "daemon/engine/reactor.h"
#include "daemon/engine/router.h"

namespace wharf::daemon {

// Sends ever longer echoes to a peer, and answers those of peers. An echo is a keepalive with a
// payload.
class Prober {
 public:
  using Done = std::function<void(const ProbeReport&)>;

  Prober(Reactor& reactor, Router& router) : reactor_(reactor), router_(router) {}

  void Start(const std::string& address, const std::string& traffic_class, Done done);

  void OnKeepalive(Link& link, const Record& record);
  void OnLinkFailed(Link& link, wharf_status_t status, const std::string& cause);
  void Tick();

 private:
  struct Run {
    Done done;  // Empty once it has been called.
    ProbeReport report{};
    size_t step = 0;
    TimePoint sent_at{};
    TimePoint deadline{};
  };

  void SendEcho(Link& link, Run& run);
  void Allow(Run& run, Duration time);

  Reactor& reactor_;
  Router& router_;
  std::map<Link*, Run> runs_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_PROBER_H_
