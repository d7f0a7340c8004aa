#include "tests/softnic/bridge.h"

#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <system_error>

namespace wharf::softnic {
namespace {

// As much as a switch would buffer for a process that has stopped.
constexpr size_t kMaxWaitingPackets = 4096;
constexpr size_t kMaxPacketsPerExchange = 64;

sockaddr_un SocketOf(const std::string& directory, Ip address) {
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  std::snprintf(name.sun_path, sizeof name.sun_path, "%s/%08x", directory.c_str(), address);
  return name;
}

Fd DatagramSocket() { return Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)); }

}  // namespace

void Bridge::Listen(Ip address) {
  const sockaddr_un name = SocketOf(directory_, address);
  unlink(name.sun_path);
  if (bind(inlets_.emplace_back(DatagramSocket()).get(), reinterpret_cast<const sockaddr*>(&name),
           sizeof name) != 0) {
    throw std::system_error(errno, std::generic_category(), name.sun_path);
  }
}

Fd Bridge::Dial(Ip address) const {
  const sockaddr_un name = SocketOf(directory_, address);
  Fd outlet = DatagramSocket();
  return connect(outlet.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0
             ? std::move(outlet)
             : Fd();
}

void Bridge::Send(Packet packet) {
  Outlet& outlet = outlets_[packet.header.route.destination];
  if (!outlet.socket) {
    outlet.socket = Dial(packet.header.route.destination);
  }
  if (outlet.waiting.size() < kMaxWaitingPackets) {
    outlet.waiting.push_back(std::move(packet));
  }
  if (outlet.waiting.size() == 1) {
    Drain(outlet);
  }
}

void Bridge::Drain(Outlet& outlet) {
  for (; !outlet.waiting.empty(); outlet.waiting.pop_front()) {
    Packet& packet = outlet.waiting.front();
    const std::array<iovec, 2> parts{
        {{&packet.header, sizeof packet.header}, {packet.payload.data(), packet.payload.size()}}};
    if (writev(outlet.socket.get(), parts.data(), parts.size()) < 0) {
      if (errno != EAGAIN) {
        outlet = {};
      }
      return;
    }
  }
}

std::vector<Packet> Bridge::Exchange() {
  for (auto& [address, outlet] : outlets_) {
    Drain(outlet);
  }
  std::vector<Packet> arrived;
  Header header;
  const std::array<iovec, 2> parts{{{&header, sizeof header}, {buffer_.data(), buffer_.size()}}};
  for (const Fd& inlet : inlets_) {
    for (size_t count = 0; count < kMaxPacketsPerExchange; ++count) {
      const ssize_t length =
          readv(inlet.get(), parts.data(), parts.size()) - static_cast<ssize_t>(sizeof header);
      if (length < 0) {
        break;
      }
      arrived.push_back({header, {buffer_.begin(), buffer_.begin() + length}});
    }
  }
  return arrived;
}

std::vector<pollfd> Bridge::descriptors() const {
  std::vector<pollfd> all;
  all.reserve(inlets_.size());
  for (const Fd& inlet : inlets_) {
    all.push_back({inlet.get(), POLLIN, 0});
  }
  for (const auto& [address, outlet] : outlets_) {
    if (!outlet.waiting.empty()) {
      all.push_back({outlet.socket.get(), POLLOUT, 0});
    }
  }
  return all;
}

}  // namespace wharf::softnic
