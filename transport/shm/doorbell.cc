#include "transport/shm/doorbell.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <vector>

#include "transport/os/unix_socket.h"

namespace wharf {

Doorbell Doorbell::ToWorker(Fd socket, Fd event) {
  shutdown(socket.get(), SHUT_RD);
  return {std::move(socket), std::move(event), true};
}

uint32_t Doorbell::watched_events() const { return hears_event_ ? EPOLLIN | EPOLLET : EPOLLIN; }

// If this fails, the other side is gone or has rings left to hear.
void Doorbell::Ring() const {
  if (event_ && !hears_event_) {
    eventfd_write(event_.get(), 1);
  } else {
    const char ring = 0;
    send(socket_.get(), &ring, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

void Doorbell::Introduce(const Fd& daemon) const {
  SendPacket(socket_.get(), std::array{std::byte{0}}, std::array{daemon.get()});
}

bool Doorbell::Answer() {
  if (hears_event_) {
    return true;
  }
  std::array<std::byte, 64> rings{};
  std::vector<Fd> successor;
  const ssize_t count = ReceivePacket(socket_.get(), rings, successor, daemon_ ? 1 : 0);
  if (!successor.empty()) {
    daemon_ = std::make_shared<const Fd>(std::move(successor.front()));
  }
  return count > 0 || (count < 0 && errno == EAGAIN);
}

}  // namespace wharf
