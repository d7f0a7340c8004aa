// fi_rma(3). A key is the number of an export, and an address is an offset into it.
#include <array>

#include "client/libfabric/endpoint.h"
#include "client/libfabric/transfers.h"

namespace wharf::libfabric {
namespace {

struct Target {
  fi_addr_t peer;
  uint64_t offset;
  uint64_t key;
};

// `flags` has FI_READ or FI_WRITE. Whatever level they ask for, a completed write has landed.
ssize_t Access(fid_ep* self, Parts parts, const Target& target, uint64_t data, uint64_t flags,
               void* context) {
  const bool writes = (flags & FI_WRITE) != 0;
  const bool injects = writes && (flags & FI_INJECT) != 0;
  if (parts.size() > kMaxParts) {
    return -FI_EINVAL;
  }
  if (injects && LengthOf(parts) > kInjectBytes) {
    return -FI_EMSGSIZE;
  }
  Endpoint& endpoint = AsEndpoint(self);
  const auto start = [&](wharf_endpoint_t peer, Request& request) {
    iovec copy;
    if (injects) {
      copy = Inject(parts, request);
      parts = {&copy, 1};
    }
    const wharf_handle_t handle = wharf_numbered_handle(target.key);
    std::array<wharf_block_t, kMaxParts> blocks;
    uint64_t offset = target.offset;
    for (size_t i = 0; i < parts.size(); offset += parts[i++].iov_len) {
      blocks[i] = {parts[i].iov_base, parts[i].iov_len, &handle, offset};
    }
    const wharf_put_options_t options = {
        .size = sizeof options,
        .flags = (flags & FI_REMOTE_CQ_DATA) != 0 ? uint32_t{WHARF_NOTIFY_ALONE} : 0,
        .immediate = data,
    };
    wharf_worker_t* worker = endpoint.worker();
    return writes ? wharf_put_batch(worker, peer, blocks.data(), parts.size(), &options, &request)
                  : wharf_get_batch(worker, peer, blocks.data(), parts.size(), &request);
  };
  return endpoint.Transmit(target.peer, flags | FI_RMA, context, start);
}

template <uint64_t kDirection>
ssize_t AccessParts(fid_ep* self, const iovec* parts, void** /*descriptors*/, size_t count,
                    fi_addr_t peer, uint64_t offset, uint64_t key, void* context) {
  return Access(self, {parts, count}, {peer, offset, key}, 0, TransmitFlags(self) | kDirection,
                context);
}

template <uint64_t kDirection, typename Buffer>
ssize_t AccessWhole(fid_ep* self, Buffer* buffer, size_t length, void* /*descriptor*/,
                    fi_addr_t peer, uint64_t offset, uint64_t key, void* context) {
  return Access(self, Whole(buffer, length), {peer, offset, key}, 0,
                TransmitFlags(self) | kDirection, context);
}

template <uint64_t kDirection>
ssize_t AccessMessage(fid_ep* self, const fi_msg_rma* message, uint64_t flags) {
  const Parts parts(message->msg_iov, message->iov_count);
  if (message->rma_iov_count != 1 || message->rma_iov->len < LengthOf(parts)) {
    return -FI_EINVAL;
  }
  return Access(self, parts, {message->addr, message->rma_iov->addr, message->rma_iov->key},
                message->data, TransmitFlags(self, flags) | kDirection, message->context);
}

}  // namespace

fi_ops_rma rma_table = {
    .size = sizeof rma_table,
    .read = AccessWhole<FI_READ>,
    .readv = AccessParts<FI_READ>,
    .readmsg = AccessMessage<FI_READ>,
    .write = AccessWhole<FI_WRITE>,
    .writev = AccessParts<FI_WRITE>,
    .writemsg = AccessMessage<FI_WRITE>,
    .inject =
        [](fid_ep* self, const void* buffer, size_t length, fi_addr_t peer, uint64_t offset,
           uint64_t key) {
          return Access(self, Whole(buffer, length), {peer, offset, key}, 0, FI_WRITE | FI_INJECT,
                        nullptr);
        },
    .writedata =
        [](fid_ep* self, const void* buffer, size_t length, void* /*descriptor*/, uint64_t data,
           fi_addr_t peer, uint64_t offset, uint64_t key, void* context) {
          return Access(self, Whole(buffer, length), {peer, offset, key}, data,
                        TransmitFlags(self) | FI_WRITE | FI_REMOTE_CQ_DATA, context);
        },
    .injectdata =
        [](fid_ep* self, const void* buffer, size_t length, uint64_t data, fi_addr_t peer,
           uint64_t offset, uint64_t key) {
          return Access(self, Whole(buffer, length), {peer, offset, key}, data,
                        FI_WRITE | FI_INJECT | FI_REMOTE_CQ_DATA, nullptr);
        },
};

}  // namespace wharf::libfabric
