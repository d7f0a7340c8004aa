// The sizes at which the library changes how it moves data. Either side may change them alone.
#ifndef WHARF_CLIENT_LIB_THRESHOLDS_H_
#define WHARF_CLIENT_LIB_THRESHOLDS_H_

#include <cstddef>

namespace wharf::client {

// Two more are fixed by the protocol: kMaxPayloadBytes (16 KiB) bounds an inline message and each
// piece of a streamed one, and kMaxServedBytes (4 KiB) a put or get that travels in frames.

// From here on, a message between two regions of one node is copied half by each side.
inline constexpr size_t kSplitCopyBytes = size_t{64} << 10;

// From here on, heap memory crosses to another node through a staging region, not through rings.
inline constexpr size_t kStagedBytes = size_t{64} << 10;

// From here on, device memory is registered, so that a NIC or a peer's GPU can reach it.
inline constexpr size_t kRegisteredBytes = size_t{4} << 10;

// Staged memory moves in pieces of this size.
inline constexpr size_t kStagingSlotBytes = size_t{256} << 10;

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_THRESHOLDS_H_
