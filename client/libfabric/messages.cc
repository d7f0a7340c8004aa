// fi_msg(3) and fi_tagged(3).
#include <bit>

#include "client/libfabric/endpoint.h"
#include "client/libfabric/transfers.h"

namespace wharf::libfabric {
namespace {

constexpr uint64_t kConfirmed = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;

// Which messages an operation is about, in Wharf's terms.
struct Space {
  uint64_t kind;
  uint64_t tag;
  uint64_t mask;
};

constexpr Space kPlain = {FI_MSG, kUntagged, WHARF_EXACT_TAG};

Space Tagged(uint64_t tag, uint64_t ignore = 0) {
  return {FI_TAGGED, tag & ~kUntagged, ~ignore | kUntagged};
}

wharf_send_options_t OptionsFor(uint64_t flags, uint64_t data) {
  return {
      .size = sizeof(wharf_send_options_t),
      .flags = ((flags & FI_REMOTE_CQ_DATA) != 0 ? uint32_t{WHARF_SEND_IMMEDIATE} : 0) |
               ((flags & kConfirmed) != 0 ? uint32_t{WHARF_SEND_CONFIRMED} : 0) |
               ((flags & FI_MATCH_COMPLETE) != 0 ? uint32_t{WHARF_SEND_RENDEZVOUS} : 0),
      .immediate = data,
  };
}

[[gnu::noinline]] ssize_t SendParts(fid_ep* self, Space space, Parts parts, fi_addr_t to,
                                    uint64_t data, uint64_t flags, void* context) {
  if ((flags & FI_INJECT) != 0 && LengthOf(parts) > kInjectBytes) {
    return -FI_EMSGSIZE;
  }
  const wharf_send_options_t options = OptionsFor(flags, data);
  Endpoint& endpoint = AsEndpoint(self);
  const auto start = [&](wharf_endpoint_t peer, Request& request) {
    iovec copy;
    // Wharf copies any other message of this length within the call.
    if ((flags & FI_INJECT) != 0 && (flags & FI_MATCH_COMPLETE) != 0) [[unlikely]] {
      copy = Inject(parts, request);
      parts = {&copy, 1};
    }
    return wharf_sendv(endpoint.worker(), peer, space.tag, parts.data(), parts.size(), &options,
                       &request);
  };
  return endpoint.Transmit(to, flags | space.kind | FI_SEND, context, start);
}

ssize_t Send(fid_ep* self, Space space, const void* buffer, size_t length, fi_addr_t to,
             uint64_t data, uint64_t flags, void* context) {
  if (length > kInjectBytes || (flags & kConfirmed) != 0) {
    return SendParts(self, space, Whole(buffer, length), to, data, flags, context);
  }
  Endpoint& endpoint = AsEndpoint(self);
  const auto send = [&](wharf_endpoint_t peer) {
    if ((flags & FI_REMOTE_CQ_DATA) == 0) {
      return wharf_send(endpoint.worker(), peer, space.tag, buffer, length, nullptr);
    }
    const wharf_send_options_t options = OptionsFor(FI_REMOTE_CQ_DATA, data);
    const Whole whole(buffer, length);
    return wharf_sendv(endpoint.worker(), peer, space.tag, &whole.part, 1, &options, nullptr);
  };
  return endpoint.TransmitAtOnce(to, flags | space.kind | FI_SEND, context, send);
}

// Each is compiled for its own flags.
template <uint64_t kFlags>
[[gnu::flatten, gnu::noinline]] ssize_t SendInjected(fid_ep* self, uint64_t tag, const void* buffer,
                                                     size_t length, fi_addr_t to, uint64_t data) {
  return Send(self, {.kind = 0, .tag = tag, .mask = 0}, buffer, length, to, data,
              kFlags | FI_INJECT, nullptr);
}

ssize_t Receive(fid_ep* self, const Space& space, Parts parts, fi_addr_t from, uint64_t flags,
                void* context) {
  Endpoint& endpoint = AsEndpoint(self);
  const auto start = [&](wharf_endpoint_t peer, Request& request) {
    request.capacity = LengthOf(parts);
    return parts.size() == 1 ? wharf_receive(endpoint.worker(), peer, space.tag, space.mask,
                                             parts[0].iov_base, parts[0].iov_len, &request)
                             : wharf_receivev(endpoint.worker(), peer, space.tag, space.mask,
                                              parts.data(), parts.size(), &request);
  };
  return endpoint.Receive(from, flags | space.kind | FI_RECV, context, start);
}

// Kept in the claim's context, which is a fi_context.
struct Claim {
  wharf_message_t message;
  wharf_endpoint_t endpoint;
  uint64_t tag;
  uint64_t length;
};

ssize_t Peek(Endpoint& endpoint, const fi_msg_tagged& message, uint64_t flags) {
  const Space space = Tagged(message.tag, message.ignore);
  const auto start = [&](wharf_endpoint_t peer, Request& request) {
    // A program that only peeks always has its answer to read, so its reads make no progress.
    endpoint.Progress();
    wharf_event_t found{};
    const auto find = (flags & (FI_CLAIM | FI_DISCARD)) != 0 ? wharf_claim : wharf_probe;
    const wharf_status_t status = find(endpoint.worker(), peer, space.tag, space.mask, &found);
    found.status = status;
    if (status != WHARF_OK) {
      found.tag = space.tag;
      if (peer != WHARF_ANY_ENDPOINT) {
        const wharf_status_t state = Query(endpoint.worker(), peer).status;
        found.status = state < 0 ? state : status;
      }
    } else if ((flags & FI_DISCARD) != 0) {
      wharf_release(endpoint.worker(), found.message);
    } else if ((flags & FI_CLAIM) != 0) {
      *static_cast<fi_context*>(message.context) =
          std::bit_cast<fi_context>(Claim{found.message, found.endpoint, found.tag, found.length});
    }
    endpoint.Complete(request, found);
    return WHARF_PENDING;
  };
  return endpoint.Receive(message.addr, flags, message.context, start);
}

ssize_t TakeClaimed(Endpoint& endpoint, const fi_msg_tagged& message, uint64_t flags) {
  const auto claim = std::bit_cast<Claim>(*static_cast<fi_context*>(message.context));
  const auto start = [&](wharf_endpoint_t /*peer*/, Request& request) {
    if ((flags & FI_DISCARD) != 0) {
      wharf_event_t discarded{};
      discarded.status = wharf_release(endpoint.worker(), claim.message);
      discarded.endpoint = claim.endpoint;
      discarded.tag = claim.tag;
      discarded.length = claim.length;
      endpoint.Complete(request, discarded);
      return WHARF_PENDING;
    }
    request.capacity = LengthOf({message.msg_iov, message.iov_count});
    return wharf_receive_claimed(endpoint.worker(), claim.message, message.msg_iov,
                                 message.iov_count, &request);
  };
  return endpoint.Receive(FI_ADDR_UNSPEC, flags, message.context, start);
}

ssize_t ReceiveTagged(fid_ep* self, const fi_msg_tagged* message, uint64_t flags) {
  Endpoint& endpoint = AsEndpoint(self);
  flags = ReceiveFlags(self, flags) | FI_TAGGED | FI_RECV;
  if ((flags & FI_CLAIM) != 0 && message->context == nullptr) {
    return -FI_EINVAL;
  }
  if ((flags & FI_PEEK) != 0) {
    return Peek(endpoint, *message, flags);
  }
  if ((flags & FI_CLAIM) != 0) {
    return TakeClaimed(endpoint, *message, flags);
  }
  if ((flags & FI_DISCARD) != 0) {
    return -FI_EBADFLAGS;
  }
  return Receive(self, Tagged(message->tag, message->ignore),
                 {message->msg_iov, message->iov_count}, message->addr, flags, message->context);
}

}  // namespace

// No buffer needs a descriptor, so those parameters go unnamed.

fi_ops_msg message_table = {
    .size = sizeof message_table,
    .recv =
        [](fid_ep* self, void* buffer, size_t length, void*, fi_addr_t from, void* context) {
          return Receive(self, kPlain, Whole(buffer, length), from, ReceiveFlags(self), context);
        },
    .recvv =
        [](fid_ep* self, const iovec* parts, void**, size_t count, fi_addr_t from, void* context) {
          return Receive(self, kPlain, {parts, count}, from, ReceiveFlags(self), context);
        },
    .recvmsg = [](fid_ep* self, const fi_msg* message, uint64_t flags) -> ssize_t {
      if ((flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) != 0) {
        return -FI_EBADFLAGS;
      }
      return Receive(self, kPlain, {message->msg_iov, message->iov_count}, message->addr,
                     ReceiveFlags(self, flags), message->context);
    },
    .send =
        [](fid_ep* self, const void* buffer, size_t length, void*, fi_addr_t to, void* context) {
          return Send(self, kPlain, buffer, length, to, 0, TransmitFlags(self), context);
        },
    .sendv =
        [](fid_ep* self, const iovec* parts, void**, size_t count, fi_addr_t to, void* context) {
          return SendParts(self, kPlain, {parts, count}, to, 0, TransmitFlags(self), context);
        },
    .sendmsg =
        [](fid_ep* self, const fi_msg* message, uint64_t flags) {
          return SendParts(self, kPlain, {message->msg_iov, message->iov_count}, message->addr,
                           message->data, TransmitFlags(self, flags), message->context);
        },
    .inject =
        [](fid_ep* self, const void* buffer, size_t length, fi_addr_t to) {
          return SendInjected<FI_MSG>(self, kUntagged, buffer, length, to, 0);
        },
    .senddata =
        [](fid_ep* self, const void* buffer, size_t length, void*, uint64_t data, fi_addr_t to,
           void* context) {
          return Send(self, kPlain, buffer, length, to, data,
                      TransmitFlags(self) | FI_REMOTE_CQ_DATA, context);
        },
    .injectdata =
        [](fid_ep* self, const void* buffer, size_t length, uint64_t data, fi_addr_t to) {
          return SendInjected < FI_MSG |
                 FI_REMOTE_CQ_DATA > (self, kUntagged, buffer, length, to, data);
        },
};

fi_ops_tagged tagged_table = {
    .size = sizeof tagged_table,
    .recv =
        [](fid_ep* self, void* buffer, size_t length, void*, fi_addr_t from, uint64_t tag,
           uint64_t ignore, void* context) {
          return Receive(self, Tagged(tag, ignore), Whole(buffer, length), from, ReceiveFlags(self),
                         context);
        },
    .recvv =
        [](fid_ep* self, const iovec* parts, void**, size_t count, fi_addr_t from, uint64_t tag,
           uint64_t ignore, void* context) {
          return Receive(self, Tagged(tag, ignore), {parts, count}, from, ReceiveFlags(self),
                         context);
        },
    .recvmsg = ReceiveTagged,
    .send =
        [](fid_ep* self, const void* buffer, size_t length, void*, fi_addr_t to, uint64_t tag,
           void* context) {
          return Send(self, Tagged(tag), buffer, length, to, 0, TransmitFlags(self), context);
        },
    .sendv =
        [](fid_ep* self, const iovec* parts, void**, size_t count, fi_addr_t to, uint64_t tag,
           void* context) {
          return SendParts(self, Tagged(tag), {parts, count}, to, 0, TransmitFlags(self), context);
        },
    .sendmsg =
        [](fid_ep* self, const fi_msg_tagged* message, uint64_t flags) {
          return SendParts(self, Tagged(message->tag), {message->msg_iov, message->iov_count},
                           message->addr, message->data, TransmitFlags(self, flags),
                           message->context);
        },
    .inject =
        [](fid_ep* self, const void* buffer, size_t length, fi_addr_t to, uint64_t tag) {
          return SendInjected<FI_TAGGED>(self, Tagged(tag).tag, buffer, length, to, 0);
        },
    .senddata =
        [](fid_ep* self, const void* buffer, size_t length, void*, uint64_t data, fi_addr_t to,
           uint64_t tag, void* context) {
          return Send(self, Tagged(tag), buffer, length, to, data,
                      TransmitFlags(self) | FI_REMOTE_CQ_DATA, context);
        },
    .injectdata =
        [](fid_ep* self, const void* buffer, size_t length, uint64_t data, fi_addr_t to,
           uint64_t tag) {
          return SendInjected < FI_TAGGED |
                 FI_REMOTE_CQ_DATA > (self, Tagged(tag).tag, buffer, length, to, data);
        },
};

}  // namespace wharf::libfabric
