#ifndef WHARF_TESTS_SUPPORT_PORTS_H_
#define WHARF_TESTS_SUPPORT_PORTS_H_

#include <array>
#include <string>

#include "transport/os/fd.h"

namespace wharf::test {

// Keeps two neighbouring TCP ports of an IPv4 address from other tests, also while a daemon
// restarts. Nothing listens there, and a server that sets SO_REUSEADDR can.
class PortPair {
 public:
  explicit PortPair(const std::string& host = "127.0.0.1");

  // HOST:PORT, with the lower port.
  const std::string& address() const { return address_; }

 private:
  std::array<Fd, 2> holders_;
  std::string address_;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_PORTS_H_
