#ifndef WHARF_CLIENT_LIBFABRIC_ENDPOINT_H_
#define WHARF_CLIENT_LIBFABRIC_ENDPOINT_H_

#include <rdma/fi_endpoint.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

#include "client/libfabric/completion_queue.h"
#include "client/libfabric/domain.h"
#include "client/libfabric/info.h"
#include "client/libfabric/name.h"
#include "client/libfabric/peers.h"
#include "client/libfabric/request.h"
#include "wharf/wharf.h"

namespace wharf::libfabric {

// A reliable datagram endpoint: one worker, whose events it turns into completions.
class Endpoint final : public fid_ep {
 public:
  using Base = fid_ep;

  // An operation's flags say what it is, as its completion will, and how it is to be done.
  static constexpr uint64_t kKindFlags =
      FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE;

  struct Side {
    CompletionQueue* queue = nullptr;
    bool enabled = false;
    uint64_t default_flags = 0;
    uint64_t forced_flags = 0;
  };

  static int Open(fid_domain* domain, fi_info* info, fid_ep** out, void* context);
  int Close();
  int Bind(::fid* other, uint64_t flags);
  int Control(int command, void* argument);
  ssize_t Cancel(void* context);

  const Name& name() const { return name_; }
  wharf_worker_t* worker() const { return worker_; }
  const Side& tx() const { return tx_; }
  const Side& rx() const { return rx_; }

  // Both start an operation with `start(peer, request)`, a libwharf call that has the request as
  // its context, and see to its completion.
  template <typename Start>
  ssize_t Transmit(fi_addr_t to, uint64_t flags, void* context, Start start) {
    return ToPeer(to, flags,
                  [&](wharf_endpoint_t peer) { return Begin(tx_, peer, flags, context, start); });
  }
  template <typename Start>
  ssize_t Receive(fi_addr_t from, uint64_t flags, void* context, Start start) {
    const fi_addr_t source = (caps_ & FI_DIRECTED_RECV) != 0 ? from : FI_ADDR_UNSPEC;
    return WithPeer(rx_, Peers::Direction::kFrom, source, flags,
                    [&](wharf_endpoint_t peer) { return Begin(rx_, peer, flags, context, start); });
  }
  // The same for `send(peer)`, a call that is never pending.
  template <typename Send>
  ssize_t TransmitAtOnce(fi_addr_t to, uint64_t flags, void* context, Send send) {
    return ToPeer(to, flags, [&](wharf_endpoint_t peer) {
      const wharf_status_t status = send(peer);
      if (status == WHARF_OK && (flags & FI_COMPLETION) != 0) {
        Departed(*tx_.queue, context, flags, WHARF_OK);
      }
      return status;
    });
  }

  // ---- Inside Domain::Enter().

  // If it `lingers`, it polls for a microsecond or two until there is an event.
  int Progress(bool lingers = false);
  // Ends a request, as its event does.
  void Complete(Request& request, const wharf_event_t& event);

 private:
  static constexpr uint64_t kUnsupportedFlags =
      FI_MULTI_RECV | FI_MULTICAST | FI_TRIGGER | FI_FENCE | FI_COMMIT_COMPLETE;

  Endpoint(Domain& domain, const fi_info& info, void* context);

  // Runs `body(peer)`, which returns a Wharf status, inside the domain.
  template <typename Body>
  ssize_t WithPeer(const Side& side, Peers::Direction direction, fi_addr_t address, uint64_t flags,
                   Body body) {
    return domain_.Enter([&]() -> ssize_t {
      if (!side.enabled || (flags & kUnsupportedFlags) != 0) [[unlikely]] {
        return side.enabled ? -FI_EBADFLAGS : -FI_EOPBADSTATE;
      }
      wharf_endpoint_t peer = WHARF_ANY_ENDPOINT;
      if (direction == Peers::Direction::kTo || address != FI_ADDR_UNSPEC) {
        while ((peer = peers_->Find(direction, address)) == 0) [[unlikely]] {
          if (const wharf_status_t status = Meet(direction, address); status != WHARF_OK) {
            return Refuse(status, address);
          }
        }
      }
      const wharf_status_t status = body(peer);
      return status == WHARF_OK || status == WHARF_PENDING ? 0 : Refuse(status, address);
    });
  }

  template <typename Body>
  ssize_t ToPeer(fi_addr_t to, uint64_t flags, Body body) {
    const ssize_t result = WithPeer(tx_, Peers::Direction::kTo, to, flags, body);
    if (result == -FI_EAGAIN) [[unlikely]] {
      Pace(/*restarts=*/false);
    }
    return result;
  }

  template <typename Start>
  wharf_status_t Begin(const Side& side, wharf_endpoint_t peer, uint64_t flags, void* context,
                       Start start) {
    Request& request = requests_.Take(context, flags & (kKindFlags | FI_COMPLETION));
    const wharf_status_t status = start(peer, request);
    if (status != WHARF_PENDING) {
      requests_.Give(request);
      if (status == WHARF_OK && (flags & FI_COMPLETION) != 0) {
        Departed(*side.queue, context, flags, WHARF_OK);
      }
    }
    return status;
  }

  wharf_status_t Meet(Peers::Direction direction, fi_addr_t address);
  ssize_t Refuse(wharf_status_t status, fi_addr_t address);
  int BindQueue(CompletionQueue& queue, uint64_t flags);
  int Enable();
  int HandleAll(const wharf_event_t* events, int count);
  void Handle(const wharf_event_t& event);
  // A completion with nothing but a result, and one with a message's description.
  static void Departed(CompletionQueue& queue, void* context, uint64_t flags,
                       wharf_status_t status);
  Completion Arrival(const wharf_event_t& event, void* context, uint64_t flags);

  Domain& domain_;
  const uint64_t caps_;
  wharf_worker_t* worker_ = nullptr;
  Side tx_;
  Side rx_;
  std::optional<Peers> peers_;  // Once an address vector is bound.
  RequestPool requests_;
  Name name_;
  Duration patience_ = std::chrono::milliseconds(100);  // What is left, for all first sends.
};

inline Endpoint& AsEndpoint(fid_ep* self) { return static_cast<Endpoint&>(*self); }

// The flags of a call that has none of its own, and of one that has.
inline uint64_t TransmitFlags(fid_ep* self) { return AsEndpoint(self).tx().default_flags; }
inline uint64_t ReceiveFlags(fid_ep* self) { return AsEndpoint(self).rx().default_flags; }
inline uint64_t TransmitFlags(fid_ep* self, uint64_t given) {
  return (given & ~Endpoint::kKindFlags) | AsEndpoint(self).tx().forced_flags;
}
inline uint64_t ReceiveFlags(fid_ep* self, uint64_t given) {
  return (given & ~Endpoint::kKindFlags) | AsEndpoint(self).rx().forced_flags;
}

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_ENDPOINT_H_
