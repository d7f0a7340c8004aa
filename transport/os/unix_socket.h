// Unix sockets that carry descriptors. Nothing here raises SIGPIPE or survives exec.
#ifndef WHARF_TRANSPORT_OS_UNIX_SOCKET_H_
#define WHARF_TRANSPORT_OS_UNIX_SOCKET_H_

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "transport/os/fd.h"

namespace wharf {

// Both are SOCK_SEQPACKET, and neither blocks.
Fd ListenForPackets(const std::string& path);
Fd ConnectForPackets(const std::string& path);

std::array<Fd, 2> SocketPair(int type);

inline constexpr size_t kMaxPacketDescriptors = 253;  // The kernel's bound.

// Never blocks.
bool SendPacket(int socket, std::span<const std::byte> packet, std::span<const int> fds);

// Never blocks. Returns the packet's length, 0 if the peer has closed, or -1. `fds` lacks those
// for which this process has no room, and those past `max_fds`.
ssize_t ReceivePacket(int socket, std::span<std::byte> buffer, std::vector<Fd>& fds,
                      size_t max_fds = 3);

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_UNIX_SOCKET_H_
