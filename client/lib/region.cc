#include "client/lib/region.h"

#include "proto/attach_records.h"
#include "transport/os/random.h"
#include "transport/shm/memfd.h"

namespace wharf::client {

HostRegion::HostRegion(Connection& connection, int memfd) {
  SealAndFill(memfd);
  mapping = MapMemfd(memfd, Pages::kAllPresent);
  bytes = mapping.bytes();
  id = RandomId();
  connection.Call(wire::AddRegion{id}, {.fd = memfd});
}

}  // namespace wharf::client
