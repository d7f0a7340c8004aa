#ifndef WHARF_TRANSPORT_SHM_DOORBELL_H_
#define WHARF_TRANSPORT_SHM_DOORBELL_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "transport/os/fd.h"

namespace wharf {

// One end of the means by which two processes wake each other. No method blocks.
class Doorbell {
 public:
  // Rings nobody.
  Doorbell() = default;

  // Between two workers: a socket, which also hangs up when the other is gone.
  static Doorbell BetweenWorkers(Fd socket) { return {std::move(socket), Fd(), false}; }

  // The engine must never read from a client: a socket can carry a descriptor whose release blocks,
  // and a shared eventfd can be made to. So a worker rings by an eventfd, which the engine only
  // watches for edges, and the socket goes one way. The daemon's end reports no hang-up.
  static Doorbell ToDaemon(Fd socket, Fd event, std::shared_ptr<const Fd> daemon) {
    Doorbell doorbell(std::move(socket), std::move(event), false);
    doorbell.daemon_ = std::move(daemon);
    return doorbell;
  }
  static Doorbell ToWorker(Fd socket, Fd event);

  explicit operator bool() const { return static_cast<bool>(socket_); }
  int watched_fd() const { return hears_event_ ? event_.get() : socket_.get(); }
  uint32_t watched_events() const;
  int socket() const { return socket_.get(); }

  void Ring() const;
  // Call when the descriptor is ready. Returns false if the other end has hung up.
  bool Answer();

  // A daemon that has taken the worker over rings with its pidfd.
  void Introduce(const Fd& daemon) const;
  // The pidfd of the last daemon that the worker has heard of.
  int daemon() const { return daemon_->get(); }

 private:
  Doorbell(Fd socket, Fd event, bool hears_event)
      : socket_(std::move(socket)), event_(std::move(event)), hears_event_(hears_event) {}

  Fd socket_;
  Fd event_;
  std::shared_ptr<const Fd> daemon_;
  bool hears_event_ = false;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_SHM_DOORBELL_H_
