#include "transport/shm/doorbell.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>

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

bool Doorbell::Answer() const {
  if (hears_event_) {
    return true;
  }
  std::array<char, 64> rings{};
  const ssize_t count = recv(socket_.get(), rings.data(), rings.size(), MSG_DONTWAIT);
  return count > 0 || (count < 0 && errno == EAGAIN);
}

}  // namespace wharf
