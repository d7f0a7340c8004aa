#ifndef WHARF_TRANSPORT_OS_RANDOM_H_
#define WHARF_TRANSPORT_OS_RANDOM_H_

#include <cstdint>
#include <cstdlib>

namespace wharf {

// Unguessable and never zero.
inline uint64_t RandomId() {
  uint64_t id = 0;
  while (id == 0) {
    arc4random_buf(&id, sizeof id);
  }
  return id;
}

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_RANDOM_H_
