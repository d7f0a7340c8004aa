// The C API for messages.
#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "client/lib/access.h"
#include "client/lib/entry.h"
#include "client/lib/send.h"

namespace wharf::client {
namespace {

constexpr uint32_t kSendFlags = WHARF_SEND_IMMEDIATE | WHARF_SEND_RENDEZVOUS | WHARF_SEND_CONFIRMED;

// WHARF_OK if messages can still come from there, else why not.
inline wharf_status_t HowSourceEnded(Worker& worker, wharf_endpoint_t from) {
  if (from == WHARF_ANY_ENDPOINT) {
    return WHARF_OK;
  }
  const Endpoint* endpoint = worker.endpoints.Find(from);
  if (endpoint != nullptr && endpoint->state == EndpointState::kOpen) [[likely]] {
    return WHARF_OK;
  }
  return std::min(worker.connector.StatusOf(from), WHARF_OK);
}

[[gnu::always_inline]] inline wharf_status_t Post(Worker& worker, const Pattern& pattern,
                                                  Destination&& destination) {
  const wharf_status_t ended = HowSourceEnded(worker, pattern.from);
  return ended == WHARF_ERR_BAD_ENDPOINT
             ? ended
             : worker.inbox.Post(pattern, std::move(destination), ended);
}

bool AreSurelyHost(const Locator& locator, std::span<const iovec> parts) {
  return std::ranges::all_of(
      parts, [&](const iovec& part) { return locator.IsSurelyHost(part.iov_base, part.iov_len); });
}

// An inline message is copied before its call returns, so that must wait for the GPU.
[[gnu::noinline]] wharf_status_t LocateAndSendInline(Worker& worker, wharf_endpoint_t id,
                                                     Endpoint& endpoint, uint64_t tag,
                                                     std::optional<uint64_t> immediate,
                                                     std::span<const iovec> parts) {
  Buffer buffer(parts, worker.locator, worker.copier);
  if (buffer.Await() != WHARF_OK) {
    return WHARF_ERR_GPU;
  }
  std::array<std::byte, kMaxPayloadBytes> copy;
  const iovec whole{copy.data(), buffer.size()};
  if (buffer.gpu().on_gpu()) {
    if (!buffer.Read(0, {copy.data(), buffer.size()})) {
      return WHARF_ERR_GPU;
    }
    parts = {&whole, 1};
  }
  return SendInline(worker, id, endpoint, tag, immediate, parts, buffer.size());
}

[[gnu::noinline]] wharf_status_t SendParts(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                           uint64_t tag, const iovec* parts, size_t count,
                                           const wharf_send_options_t* options, void* context) {
  return WithOpenEndpoint(worker, endpoint, [&](Worker& self, Endpoint& record) {
    const auto chosen = ReadOptions(options);
    Expect((chosen.flags & ~kSendFlags) == 0, "a send flag is unknown");
    std::optional<uint64_t> immediate;
    if ((chosen.flags & WHARF_SEND_IMMEDIATE) != 0) {
      immediate = chosen.immediate;
    }
    const std::span<const iovec> list = ReadArray(parts, count);
    const size_t length = TotalLength(list);
    const bool is_inline =
        length <= kMaxPayloadBytes && (chosen.flags & WHARF_SEND_RENDEZVOUS) == 0;
    wire::Confirm confirm = wire::Confirm::kNothing;
    if ((chosen.flags & WHARF_SEND_CONFIRMED) != 0) {
      confirm = is_inline ? wire::Confirm::kArrival : wire::Confirm::kReceipt;
    } else if (is_inline) {
      return AreSurelyHost(self.locator, list)
                 ? SendInline(self, endpoint, record, tag, immediate, list, length)
                 : LocateAndSendInline(self, endpoint, record, tag, immediate, list);
    }
    return SendOperation::Start(self, endpoint, record, tag, immediate,
                                Buffer(list, self.locator, self.copier), confirm, context);
  });
}

[[gnu::noinline]] wharf_status_t SendWhole(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                           uint64_t tag, const void* data, size_t length,
                                           void* context) {
  const iovec whole{const_cast<void*>(data), length};
  return SendParts(worker, endpoint, tag, &whole, 1, nullptr, context);
}

[[gnu::noinline]] wharf_status_t ReceiveWhole(wharf_worker_t* worker, wharf_endpoint_t from,
                                              uint64_t tag, uint64_t mask, void* buffer,
                                              size_t capacity, void* context) {
  const iovec whole{buffer, capacity};
  return wharf_receivev(worker, from, tag, mask, &whole, 1, context);
}

// Whether a buffer needs neither a check nor a lookup.
inline bool IsPlain(const wharf_worker_t* handle, const void* data, size_t length) {
  return handle != nullptr && handle->worker != nullptr && (data != nullptr || length == 0) &&
         handle->worker->locator.IsSurelyHost(data, length);
}

wharf_status_t Probe(wharf_worker_t* handle, const Pattern& pattern, bool claim,
                     wharf_event_t* found) {
  return WithWorker(handle, [&](Worker& worker) {
    Expect(found != nullptr, "the place for the result is null");
    return HowSourceEnded(worker, pattern.from) == WHARF_ERR_BAD_ENDPOINT
               ? WHARF_ERR_BAD_ENDPOINT
               : worker.inbox.Probe(pattern, claim, *found);
  });
}

}  // namespace

extern "C" {

wharf_status_t wharf_send(wharf_worker_t* worker, wharf_endpoint_t endpoint, uint64_t tag,
                          const void* data, size_t length, void* context) {
  if (length > kMaxPayloadBytes || !IsPlain(worker, data, length)) [[unlikely]] {
    return SendWhole(worker, endpoint, tag, data, length, context);
  }
  return WithOpenEndpoint(worker, endpoint, [&](Worker& self, Endpoint& record) {
    const iovec whole{const_cast<void*>(data), length};
    return SendInline(self, endpoint, record, tag, std::nullopt, {&whole, 1}, length);
  });
}

wharf_status_t wharf_sendv(wharf_worker_t* worker, wharf_endpoint_t endpoint, uint64_t tag,
                           const iovec* parts, size_t count, const wharf_send_options_t* options,
                           void* context) {
  // One short part with an immediate value is what MPI sends, so it has a path like wharf_send()'s.
  if (options == nullptr || options->size != sizeof *options ||
      options->flags != WHARF_SEND_IMMEDIATE || count != 1 || parts == nullptr ||
      parts->iov_len > kMaxPayloadBytes || !IsPlain(worker, parts->iov_base, parts->iov_len)) {
    return SendParts(worker, endpoint, tag, parts, count, options, context);
  }
  return WithOpenEndpoint(worker, endpoint, [&](Worker& self, Endpoint& record) {
    return SendInline(self, endpoint, record, tag, options->immediate, {parts, 1}, parts->iov_len);
  });
}

wharf_status_t wharf_receive(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                             uint64_t mask, void* buffer, size_t capacity, void* context) {
  if (!IsPlain(worker, buffer, capacity)) [[unlikely]] {
    // A capacity of SIZE_MAX is a common way to say "enough".
    return ReceiveWhole(worker, from, tag, mask, buffer, std::min<size_t>(capacity, PTRDIFF_MAX),
                        context);
  }
  return WithWorker(worker, [&](Worker& self) {
    return Post(self, {from, tag, mask}, {Buffer(buffer, capacity), context});
  });
}

wharf_status_t wharf_receivev(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                              uint64_t mask, const iovec* parts, size_t count, void* context) {
  return WithWorker(worker, [&](Worker& self) {
    return Post(self, {from, tag, mask},
                {Buffer(ReadArray(parts, count), self.locator, self.copier), context});
  });
}

wharf_status_t wharf_borrow(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                            uint64_t mask, void* context) {
  return WithWorker(worker, [&](Worker& self) {
    return Post(self, {from, tag, mask}, {Buffer(), context, /*borrows=*/true});
  });
}

wharf_status_t wharf_cancel(wharf_worker_t* worker, void* context) {
  return WithWorker(worker, [&](Worker& self) { return self.inbox.Cancel(context); });
}

wharf_status_t wharf_probe(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                           uint64_t mask, wharf_event_t* found) {
  return Probe(worker, {from, tag, mask}, /*claim=*/false, found);
}

wharf_status_t wharf_claim(wharf_worker_t* worker, wharf_endpoint_t from, uint64_t tag,
                           uint64_t mask, wharf_event_t* found) {
  return Probe(worker, {from, tag, mask}, /*claim=*/true, found);
}

wharf_status_t wharf_receive_claimed(wharf_worker_t* worker, wharf_message_t message,
                                     const iovec* parts, size_t count, void* context) {
  return WithWorker(worker, [&](Worker& self) {
    return self.inbox.ReceiveClaimed(
        message, {Buffer(ReadArray(parts, count), self.locator, self.copier), context});
  });
}

wharf_status_t wharf_release(wharf_worker_t* worker, wharf_message_t message) {
  return WithWorker(worker, [&](Worker& self) { return self.inbox.Release(message); });
}

wharf_status_t wharf_flush(wharf_worker_t* worker, wharf_endpoint_t endpoint, void* context) {
  return WithOpenEndpoint(worker, endpoint, [&](Worker& self, Endpoint& record) {
    return StartFlush(self, endpoint, record, context);
  });
}

}  // extern "C"

}  // namespace wharf::client
