// Stands in for the kernel's routes.
#include <arpa/inet.h>

#include <cstring>

#include "tests/softnic/world.h"
#include "transport/verbs/gid.h"

namespace wharf::verbs {

// Every address is on the link of the first NIC.
std::optional<Gid> RouteSource(const Gid& destination) {
  const softnic::Ip source = htonl(softnic::World::newest()->nics().at(0)->addresses[0]);
  Gid gid = destination;
  std::memcpy(&gid.bytes[12], &source, sizeof source);
  return gid;
}

}  // namespace wharf::verbs
