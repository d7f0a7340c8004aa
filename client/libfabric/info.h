// What the provider offers, and whether that meets what an application asks for.
#ifndef WHARF_CLIENT_LIBFABRIC_INFO_H_
#define WHARF_CLIENT_LIBFABRIC_INFO_H_

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>

#include "wharf/wharf.h"

namespace wharf::libfabric {

inline constexpr size_t kInjectBytes = WHARF_MAX_INLINE_BYTES;
inline constexpr size_t kMaxParts = 16;

// The top bit of a Wharf tag keeps untagged messages apart. Applications have the others.
inline constexpr uint64_t kUntagged = uint64_t{1} << 63;

// MPI programs count on eager sends, and only what is used is allocated.
inline constexpr size_t kDefaultUnexpectedBytes = size_t{1} << 30;

int GetInfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fi_info** info);

// The first thing in `wanted` that the provider cannot do, or null.
const char* FindUnmet(const fi_info& wanted);

// The class in which to send: empty for the tenant's default, or null if Wharf has none for this
// FI_TC_* value.
const char* ClassFor(uint32_t tclass);

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_INFO_H_
