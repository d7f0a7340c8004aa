#include "transport/os/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

namespace wharf {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<std::byte, CMSG_SPACE(kMaxPacketDescriptors * sizeof(int))> bytes{};
};

// `attach` is bind or connect.
Fd OpenAt(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return {};
  }
  path.copy(address.sun_path, path.size());
  Fd fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd || attach(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  return fd;
}

}  // namespace

Fd ListenForPackets(const std::string& path) {
  Fd fd = OpenAt(path, bind);
  return fd && listen(fd.get(), SOMAXCONN) == 0 ? std::move(fd) : Fd();
}

Fd ConnectForPackets(const std::string& path) { return OpenAt(path, connect); }

std::array<Fd, 2> SocketPair(int type) {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    return {};
  }
  return {Fd(fds[0]), Fd(fds[1])};
}

bool SendPacket(int socket, std::span<const std::byte> packet, std::span<const int> fds) {
  iovec data{const_cast<std::byte*>(packet.data()), packet.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  ControlBuffer control;
  if (fds.size() > kMaxPacketDescriptors) {
    errno = EINVAL;
    return false;
  }
  if (!fds.empty()) {
    const cmsghdr header{CMSG_LEN(fds.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(control.bytes.data(), &header, sizeof header);
    std::memcpy(&control.bytes[CMSG_LEN(0)], fds.data(), fds.size_bytes());
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
  }
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

ssize_t ReceivePacket(int socket, std::span<std::byte> buffer, std::vector<Fd>& fds,
                      size_t max_fds) {
  iovec data{buffer.data(), buffer.size()};
  ControlBuffer control;
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.bytes.data();
  message.msg_controllen = std::min(control.bytes.size(), CMSG_LEN(max_fds * sizeof(int)));
  const ssize_t length = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  const cmsghdr* header = length < 0 ? nullptr : CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    for (size_t at = CMSG_LEN(0); at < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, &control.bytes[at], sizeof fd);
      fds.emplace_back(fd);
    }
  }
  return length;
}

}  // namespace wharf
