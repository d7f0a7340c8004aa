#include "tests/support/ports.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cstdint>
#include <stdexcept>

#include "tests/support/system_call.h"

namespace wharf::test {
namespace {

constexpr int kAttempts = 100;

// Empty if the port is taken. SO_REUSEADDR is set only after binding, so two holders conflict.
Fd Hold(const std::string& host, uint16_t port) {
  Fd holder(CheckCall(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  if (inet_pton(AF_INET, host.c_str(), &address.sin_addr) != 1) {
    throw std::invalid_argument(host + " is not an IPv4 address");
  }
  if (bind(holder.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  const int on = 1;
  CheckCall(setsockopt(holder.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
  return holder;
}

uint16_t PortOf(const Fd& holder) {
  sockaddr_in address{};
  socklen_t length = sizeof address;
  CheckCall(getsockname(holder.get(), reinterpret_cast<sockaddr*>(&address), &length),
            "getsockname");
  return ntohs(address.sin_port);
}

}  // namespace

PortPair::PortPair(const std::string& host) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    holders_[0] = Hold(host, 0);
    if (!holders_[0] || PortOf(holders_[0]) == UINT16_MAX) {
      continue;
    }
    const uint16_t port = PortOf(holders_[0]);
    holders_[1] = Hold(host, static_cast<uint16_t>(port + 1));
    if (holders_[1]) {
      address_ = host + ":" + std::to_string(port);
      return;
    }
  }
  throw std::runtime_error("found no two free neighbouring ports on " + host);
}

}  // namespace wharf::test
