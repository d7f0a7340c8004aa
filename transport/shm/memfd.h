// Memory that two processes can map without trusting each other. All of these throw Failure.
#ifndef WHARF_TRANSPORT_SHM_MEMFD_H_
#define WHARF_TRANSPORT_SHM_MEMFD_H_

#include <cstddef>

#include "transport/os/fd.h"
#include "transport/os/mapping.h"

namespace wharf {

inline constexpr size_t kMaxMemfdBytes = size_t{1} << 40;

// Sealed against resizing, with no page allocated yet.
Fd CreateMemfd(const char* name, size_t length);

// Seals the memfd against resizing and allocates its pages, which charges them to this process.
void SealAndFill(int memfd);

enum class Pages {
  kOnDemand,
  // Refuses a memfd with holes, whose pages would be charged to this process.
  kAllPresent,
};

// Maps all of it. Refuses anything whose pages could vanish and raise SIGBUS.
Mapping MapMemfd(int memfd, Pages pages, size_t min_length = 1);

}  // namespace wharf

#endif  // WHARF_TRANSPORT_SHM_MEMFD_H_
