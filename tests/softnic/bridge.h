#ifndef WHARF_TESTS_SOFTNIC_BRIDGE_H_
#define WHARF_TESTS_SOFTNIC_BRIDGE_H_

#include <poll.h>

#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tests/softnic/packet.h"
#include "transport/os/fd.h"

namespace wharf::softnic {

// Carries packets between processes, in order. Each address is a Unix socket in one directory.
class Bridge {
 public:
  explicit Bridge(std::string directory) : directory_(std::move(directory)) {}

  // Throws std::system_error.
  void Listen(Ip address);
  bool Reaches(Ip address) const { return static_cast<bool>(Dial(address)); }

  // Drops the packet if nobody listens. What does not fit waits for Exchange().
  void Send(Packet packet);
  // Sends what has waited, and returns what has come.
  std::vector<Packet> Exchange();
  // What Exchange() waits for.
  std::vector<pollfd> descriptors() const;

 private:
  struct Outlet {
    Fd socket;
    std::deque<Packet> waiting;
  };

  Fd Dial(Ip address) const;
  static void Drain(Outlet& outlet);

  std::string directory_;
  std::vector<Fd> inlets_;
  std::map<Ip, Outlet> outlets_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(kMaxPacketBytes);
};

}  // namespace wharf::softnic

#endif  // WHARF_TESTS_SOFTNIC_BRIDGE_H_
