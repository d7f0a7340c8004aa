// An endpoint's data transfer calls: messages.cc, rma.cc and atomics.cc.
#ifndef WHARF_CLIENT_LIBFABRIC_TRANSFERS_H_
#define WHARF_CLIENT_LIBFABRIC_TRANSFERS_H_

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "client/libfabric/request.h"

namespace wharf::libfabric {

extern fi_ops_msg message_table;
extern fi_ops_tagged tagged_table;
extern fi_ops_rma rma_table;
extern fi_ops_atomic atomic_table;

int QueryAtomic(fid_domain* domain, fi_datatype datatype, fi_op op, fi_atomic_attr* attributes,
                uint64_t flags);

using Parts = std::span<const iovec>;

// A buffer as a list of one part. Lasts to the end of the call that it is an argument of.
struct Whole {
  Whole(const void* data, size_t length) : part{const_cast<void*>(data), length} {}
  operator Parts() const { return {&part, 1}; }  // NOLINT(google-explicit-constructor)

  iovec part;
};

inline size_t LengthOf(Parts parts) {
  size_t length = 0;
  for (const iovec& part : parts) {
    length += part.iov_len;
  }
  return length;
}

// A copy that lasts as long as the request.
inline iovec Inject(Parts parts, Request& request) {
  const size_t length = LengthOf(parts);
  request.injected = std::make_unique_for_overwrite<std::byte[]>(length);
  std::byte* next = request.injected.get();
  for (const iovec& part : parts) {
    next = std::copy_n(static_cast<const std::byte*>(part.iov_base), part.iov_len, next);
  }
  return {request.injected.get(), length};
}

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_TRANSFERS_H_
