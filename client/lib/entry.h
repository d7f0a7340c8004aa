// What every entry point of the C API does: find its object, read its options, and turn failures
// into a status and a last error. No exception leaves the library.
#ifndef WHARF_CLIENT_LIB_ENTRY_H_
#define WHARF_CLIENT_LIB_ENTRY_H_

#include <algorithm>
#include <cstring>
#include <memory>
#include <mutex>
#include <set>
#include <span>

#include "client/lib/client.h"
#include "client/lib/worker.h"
#include "proto/status.h"
#include "wharf/wharf.h"

namespace wharf::client {

// A client, with the handles that it must destroy when it detaches.
struct Attachment {
  Client client;
  std::mutex mutex{};
  std::set<wharf_worker*> workers{};
  std::set<wharf_region*> regions{};
};

}  // namespace wharf::client

// Client and worker handles each have a page that a forked child finds zeroed. So the child's calls
// fail at the cost of one load, and nothing it does reaches the parent's rings or sockets.

struct wharf_client {
  wharf::client::Attachment* attachment;
  wharf::Mapping page;
};

struct wharf_worker {
  wharf::client::Worker* worker;
  wharf_client* client;
  wharf::Mapping page;
};

struct wharf_region {
  wharf::client::OwnedRegion owned;
  wharf_client* client;
};

namespace wharf::client {

// Both set the thread's last error, and return its status. The second is for a catch block.
[[gnu::cold]] wharf_status_t NoteError(wharf_status_t status, const char* cause = nullptr) noexcept;
[[gnu::cold]] wharf_status_t NoteException() noexcept;

[[noreturn, gnu::cold]] void ThrowInvalid(const char* cause);

inline void Expect(bool condition, const char* otherwise) {
  if (!condition) [[unlikely]] {
    ThrowInvalid(otherwise);
  }
}

// `body` returns a status, or a count that is never negative.
template <typename Body>
[[gnu::always_inline]] inline auto Guarded(Body body) noexcept -> decltype(body()) {
  try {
    const auto result = body();
    if (result < 0) [[unlikely]] {
      NoteError(static_cast<wharf_status_t>(result));
    }
    return result;
  } catch (...) {
    return NoteException();
  }
}

template <typename Body>
[[gnu::always_inline]] inline auto WithWorker(const wharf_worker* handle, Body body) noexcept
    -> decltype(body(*handle->worker)) {
  if (handle == nullptr || handle->worker == nullptr) [[unlikely]] {
    return NoteError(handle == nullptr ? WHARF_ERR_INVALID_ARGUMENT : WHARF_ERR_FORKED);
  }
  return Guarded([&] { return body(*handle->worker); });
}

template <typename Body>
wharf_status_t WithClient(wharf_client* handle, Body body) noexcept {
  return Guarded([&] {
    Expect(handle != nullptr, "the client is null");
    return handle->attachment == nullptr ? WHARF_ERR_FORKED : body(*handle->attachment);
  });
}

// For what sends: `body` also gets the endpoint's record, if that is open.
template <typename Body>
[[gnu::always_inline]] inline wharf_status_t WithOpenEndpoint(const wharf_worker* handle,
                                                              wharf_endpoint_t id,
                                                              Body body) noexcept {
  return WithWorker(handle, [&](Worker& worker) {
    Endpoint* endpoint = worker.endpoints.Find(id);
    if (endpoint == nullptr || endpoint->state != EndpointState::kOpen) [[unlikely]] {
      const wharf_status_t status = worker.connector.StatusOf(id);
      return status == WHARF_PENDING ? WHARF_WOULD_BLOCK : status;
    }
    return body(worker, *endpoint);
  });
}

// A caller built against an older header passes a shorter struct, and gets defaults for the rest.
template <typename Options>
Options ReadOptions(const Options* given) {
  Options options{};
  if (given != nullptr) {
    Expect(given->size >= sizeof given->size, "an options struct's size is not set");
    std::memcpy(&options, given, std::min(given->size, sizeof options));
  }
  return options;
}

template <typename Info>
void WriteInfo(Info info, Info* out) {
  Expect(out != nullptr && out->size >= sizeof out->size, "an output struct's size is not set");
  info.size = std::min(out->size, sizeof info);
  std::memcpy(out, &info, info.size);
}

template <typename T>
std::span<T> ReadArray(T* elements, size_t count) {
  Expect(elements != nullptr || count == 0, "an array or buffer is null");
  return {elements, count};
}

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_ENTRY_H_
