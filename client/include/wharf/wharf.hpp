// libwharf for C++20: owners, spans and durations over wharf.h, which documents each call.
//
// Set-up throws wharf::Error. Operations return the C API's status and cost what its calls cost.
// An owner must go before whatever made it, so declare them in the order they were made: client,
// regions, workers, then listeners, endpoints, exports and messages.
#ifndef WHARF_WHARF_HPP_
#define WHARF_WHARF_HPP_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "wharf/wharf.h"

namespace wharf {
// Keeps these names apart from the library's own at link time.
inline namespace api {

using Status = wharf_status_t;
using Event = wharf_event_t;
using Handle = wharf_handle_t;
using Block = wharf_block_t;
using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;
using Parts = std::span<const iovec>;

inline constexpr std::chrono::nanoseconds kForever{WHARF_FOREVER};
inline constexpr std::chrono::nanoseconds kNoSpin{WHARF_NO_SPIN};

// The elements of a contiguous range, or else a plain object itself.
template <typename T>
Bytes AsBytes(const T& value) {
  if constexpr (std::ranges::contiguous_range<T>) {
    return std::as_bytes(std::span(value));
  } else {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>);
    return std::as_bytes(std::span(&value, 1));
  }
}

template <typename T>
MutableBytes AsMutableBytes(T& value) {
  if constexpr (std::ranges::contiguous_range<T>) {
    return std::as_writable_bytes(std::span(value));
  } else {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>);
    return std::as_writable_bytes(std::span(&value, 1));
  }
}

class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& cause) : std::runtime_error(cause), status_(status) {}

  Status status() const { return status_; }
  bool retryable() const { return wharf_status_is_retryable(status_) != 0; }

 private:
  Status status_;
};

// Throws if a call has just returned an error; passes any other status through.
inline Status Check(Status status) {
  if (status < 0) [[unlikely]] {
    throw Error(status, wharf_last_error());
  }
  return status;
}

// Which messages a receive takes. By default, any.
struct Match {
  uint64_t tag = 0;
  uint64_t mask = WHARF_ANY_TAG;
  wharf_endpoint_t from = WHARF_ANY_ENDPOINT;
};

constexpr Match Tag(uint64_t tag, wharf_endpoint_t from = WHARF_ANY_ENDPOINT) {
  return {.tag = tag, .mask = WHARF_EXACT_TAG, .from = from};
}

struct AttachOptions {
  std::string runtime_dir = {};
  std::chrono::nanoseconds wait = {};  // A time or kForever.
  bool announces_all = false;
};

struct WorkerOptions {
  std::chrono::nanoseconds spin = {};  // A time, kForever or kNoSpin.
  size_t max_unexpected_bytes = 0;
};

struct ConnectOptions {
  std::string traffic_class = {};
  void* context = nullptr;
};

struct SendOptions {
  std::optional<uint64_t> immediate = {};
  bool rendezvous = false;
  bool confirmed = false;
};

namespace internal {

template <auto Destroy>
struct Deleter {
  void operator()(auto* object) const { Destroy(object); }
};

inline const char* NullIfEmpty(const std::string& text) {
  return text.empty() ? nullptr : text.c_str();
}

inline wharf_endpoint_t Open(decltype(wharf_connect)* open, wharf_worker_t* worker,
                             const std::string& address, const ConnectOptions& options) {
  const wharf_connect_options_t raw = {.size = sizeof raw,
                                       .traffic_class = NullIfEmpty(options.traffic_class),
                                       .context = options.context};
  wharf_endpoint_t id = 0;
  if (Check(open(worker, address.c_str(), &raw, &id)) == WHARF_WOULD_BLOCK) {
    throw Error(WHARF_WOULD_BLOCK, "too many connects are pending");
  }
  return id;
}

}  // namespace internal

// Names an endpoint without owning it.
class EndpointRef {
 public:
  EndpointRef() = default;
  EndpointRef(wharf_worker_t* worker, wharf_endpoint_t id) : worker_(worker), id_(id) {}

  wharf_endpoint_t id() const { return id_; }

  [[nodiscard]] Status Send(uint64_t tag, Bytes data, void* context = nullptr) const {
    return wharf_send(worker_, id_, tag, data.data(), data.size(), context);
  }
  [[nodiscard]] Status SendParts(uint64_t tag, Parts parts, const SendOptions& options = {},
                                 void* context = nullptr) const {
    const wharf_send_options_t raw = {
        .size = sizeof raw,
        .flags = (options.immediate ? uint32_t{WHARF_SEND_IMMEDIATE} : 0) |
                 (options.rendezvous ? uint32_t{WHARF_SEND_RENDEZVOUS} : 0) |
                 (options.confirmed ? uint32_t{WHARF_SEND_CONFIRMED} : 0),
        .immediate = options.immediate.value_or(0)};
    return wharf_sendv(worker_, id_, tag, parts.data(), parts.size(), &raw, context);
  }
  // Pending until the peer has received the message, or has borrowed and returned it.
  [[nodiscard]] Status Lend(uint64_t tag, Bytes data, void* context = nullptr) const {
    const iovec part = {const_cast<std::byte*>(data.data()), data.size()};
    return SendParts(tag, {&part, 1}, {.rendezvous = true}, context);
  }
  [[nodiscard]] Status Receive(uint64_t tag, MutableBytes buffer, void* context = nullptr) const {
    return wharf_receive(worker_, id_, tag, WHARF_EXACT_TAG, buffer.data(), buffer.size(), context);
  }
  [[nodiscard]] Status Flush(void* context = nullptr) const {
    return wharf_flush(worker_, id_, context);
  }

  [[nodiscard]] Status Put(Bytes data, const Handle& handle, uint64_t offset,
                           void* context = nullptr) const {
    return wharf_put(worker_, id_, data.data(), data.size(), &handle, offset, context);
  }
  [[nodiscard]] Status Get(MutableBytes buffer, const Handle& handle, uint64_t offset,
                           void* context = nullptr) const {
    return wharf_get(worker_, id_, buffer.data(), buffer.size(), &handle, offset, context);
  }
  [[nodiscard]] Status PutBatch(std::span<const Block> blocks, void* context = nullptr) const {
    return wharf_put_batch(worker_, id_, blocks.data(), blocks.size(), nullptr, context);
  }
  [[nodiscard]] Status PutAndNotify(std::span<const Block> blocks, uint64_t immediate,
                                    void* context = nullptr) const {
    const wharf_put_options_t raw = {
        .size = sizeof raw, .flags = WHARF_NOTIFY, .immediate = immediate};
    return wharf_put_batch(worker_, id_, blocks.data(), blocks.size(), &raw, context);
  }
  [[nodiscard]] Status GetBatch(std::span<const Block> blocks, void* context = nullptr) const {
    return wharf_get_batch(worker_, id_, blocks.data(), blocks.size(), context);
  }
  [[nodiscard]] Status FetchAdd(const Handle& handle, uint64_t offset, uint64_t addend,
                                uint64_t* previous, void* context = nullptr) const {
    return wharf_fetch_add(worker_, id_, &handle, offset, addend, previous, context);
  }
  [[nodiscard]] Status Swap(const Handle& handle, uint64_t offset, uint64_t value,
                            uint64_t* previous, void* context = nullptr) const {
    return wharf_swap(worker_, id_, &handle, offset, value, previous, context);
  }
  [[nodiscard]] Status CompareSwap(const Handle& handle, uint64_t offset, uint64_t expected,
                                   uint64_t value, uint64_t* previous,
                                   void* context = nullptr) const {
    return wharf_compare_swap(worker_, id_, &handle, offset, expected, value, previous, context);
  }
  [[nodiscard]] Status ApplyAtomic(const Handle& handle, uint64_t offset,
                                   const wharf_atomic_t& atomic, void* previous,
                                   void* context = nullptr) const {
    return wharf_apply_atomic(worker_, id_, &handle, offset, &atomic, previous, context);
  }
  [[nodiscard]] Status Fence() const { return wharf_fence(worker_, id_); }

  [[nodiscard]] Status Move(const std::string& traffic_class, void* context = nullptr) const {
    return wharf_endpoint_move(worker_, id_, traffic_class.c_str(), context);
  }

  // Its strings are valid until the next call on the worker.
  wharf_endpoint_info_t Query() const {
    wharf_endpoint_info_t info = {};
    info.size = sizeof info;
    Check(wharf_endpoint_query(worker_, id_, &info));
    return info;
  }
  void SetContext(void* context) const { Check(wharf_endpoint_set_context(worker_, id_, context)); }

 protected:
  wharf_worker_t* worker_ = nullptr;
  wharf_endpoint_t id_ = 0;
};

// Going away unclosed forces it closed, which may raise a WHARF_EVENT_CLOSE with no context.
class Endpoint : public EndpointRef {
 public:
  Endpoint() = default;
  explicit Endpoint(EndpointRef endpoint) : EndpointRef(endpoint) {}
  Endpoint(Endpoint&& other) noexcept : EndpointRef(other.Release()) {}
  Endpoint& operator=(Endpoint other) noexcept {
    std::swap<EndpointRef>(*this, other);
    return *this;
  }
  ~Endpoint() {
    if (id_ != 0) {
      wharf_close(worker_, id_, WHARF_CLOSE_FORCE, nullptr);
    }
  }

  // Once the close is accepted, this object is empty.
  [[nodiscard]] Status Close(wharf_close_mode_t mode = WHARF_CLOSE_GRACEFUL,
                             void* context = nullptr) {
    const Status status = wharf_close(worker_, id_, mode, context);
    if (status == WHARF_OK || status == WHARF_PENDING) {
      id_ = 0;
    }
    return status;
  }
  // Leaves the endpoint open, until its worker goes or someone else closes it.
  EndpointRef Release() { return {worker_, std::exchange(id_, 0)}; }
};

class Listener {
 public:
  Listener() = default;
  Listener(wharf_worker_t* worker, wharf_listener_t id) : worker_(worker, Unlisten{id}) {}

  wharf_listener_t id() const { return worker_.get_deleter().id; }
  std::string address() const { return wharf_listener_address(worker_.get(), id()); }

 private:
  struct Unlisten {
    wharf_listener_t id;
    void operator()(wharf_worker_t* worker) const { wharf_unlisten(worker, id); }
  };
  std::unique_ptr<wharf_worker_t, Unlisten> worker_ = {nullptr, Unlisten{}};
};

// A borrowed or claimed message. Going away returns or discards it.
class Message {
 public:
  Message() = default;
  Message(wharf_worker_t* worker, const Event& event) : worker_(worker, GiveBack{event}) {}

  const Event& event() const { return worker_.get_deleter().event; }
  // Of a borrowed message.
  Bytes data() const { return {static_cast<const std::byte*>(event().data), event().length}; }

  // Of a claimed message. Once the receive is accepted, this object is empty.
  [[nodiscard]] Status Receive(Parts parts, void* context = nullptr) {
    const Status status =
        wharf_receive_claimed(worker_.get(), event().message, parts.data(), parts.size(), context);
    if (status == WHARF_PENDING) {
      std::ignore = worker_.release();
    }
    return status;
  }
  [[nodiscard]] Status Receive(MutableBytes buffer, void* context = nullptr) {
    const iovec part = {buffer.data(), buffer.size()};
    return Receive(Parts(&part, 1), context);
  }

 private:
  struct GiveBack {
    Event event;
    void operator()(wharf_worker_t* worker) const { wharf_release(worker, event.message); }
  };
  std::unique_ptr<wharf_worker_t, GiveBack> worker_ = {nullptr, GiveBack{}};
};

// An exported range. Going away starts to revoke it, which may raise a WHARF_EVENT_REVOKE with no
// context; to reuse the bytes, call Revoke() and await its result.
class ExportedRange {
 public:
  ExportedRange() = default;
  ExportedRange(wharf_worker_t* worker, const Handle& handle) : worker_(worker, Revoker{handle}) {}

  const Handle& handle() const { return worker_.get_deleter().handle; }

  [[nodiscard]] Status Revoke(void* context = nullptr) {
    const Status status = wharf_revoke(worker_.get(), &handle(), context);
    if (status == WHARF_OK || status == WHARF_PENDING) {
      std::ignore = worker_.release();
    }
    return status;
  }

 private:
  struct Revoker {
    Handle handle;
    void operator()(wharf_worker_t* worker) const { wharf_revoke(worker, &handle, nullptr); }
  };
  std::unique_ptr<wharf_worker_t, Revoker> worker_ = {nullptr, Revoker{}};
};

// One that goes away while an operation uses it stays mapped until its client detaches.
class Region {
 public:
  Region() = default;
  explicit Region(wharf_region_t* region) : region_(region) {}

  wharf_region_t* get() const { return region_.get(); }
  std::byte* data() const { return static_cast<std::byte*>(wharf_region_data(get())); }
  size_t size() const { return wharf_region_size(get()); }
  MutableBytes bytes() const { return {data(), size()}; }

  [[nodiscard]] Status Free() {
    const Status status = wharf_region_free(get());
    if (status == WHARF_OK) {
      std::ignore = region_.release();
    }
    return status;
  }

 private:
  std::unique_ptr<wharf_region_t, internal::Deleter<wharf_region_free>> region_;
};

class Worker {
 public:
  Worker() = default;
  explicit Worker(wharf_worker_t* worker) : worker_(worker) {}

  wharf_worker_t* get() const { return worker_.get(); }
  std::string address() const { return wharf_worker_address(get()); }
  int fd() const { return wharf_worker_fd(get()); }
  EndpointRef endpoint(wharf_endpoint_t id) const { return {get(), id}; }

  // Both return the front of `events` that they filled, and throw only if the worker is unusable.
  std::span<Event> Progress(std::span<Event> events) {
    return Filled(events, wharf_progress(get(), events.data(), static_cast<int>(events.size())));
  }
  std::span<Event> Wait(std::span<Event> events, std::chrono::nanoseconds timeout = kForever) {
    return Filled(
        events, wharf_wait(get(), events.data(), static_cast<int>(events.size()), timeout.count()));
  }
  [[nodiscard]] Status Arm() { return wharf_arm(get()); }
  void Wake() const { wharf_wake(get()); }

  [[nodiscard]] Listener Listen(const std::string& name, void* context = nullptr) {
    wharf_listener_t id = 0;
    Check(wharf_listen(get(), name.c_str(), context, &id));
    return {get(), id};
  }
  // With too many connects pending, throws an Error whose status is WHARF_WOULD_BLOCK.
  [[nodiscard]] Endpoint Connect(const std::string& address, const ConnectOptions& options = {}) {
    return Endpoint(endpoint(internal::Open(wharf_connect, get(), address, options)));
  }
  // Throws in the same way. The endpoint has no owner, since it lasts as long as both workers.
  EndpointRef Pair(const std::string& address, const ConnectOptions& options = {}) {
    return endpoint(internal::Open(wharf_pair, get(), address, options));
  }
  // Answers to WHARF_EVENT_CONNECT_REQUEST.
  [[nodiscard]] Endpoint Accept(const Event& request, void* context = nullptr) {
    Check(wharf_accept(get(), request.endpoint, context));
    return Endpoint(endpoint(request.endpoint));
  }
  Status Reject(const Event& request) { return wharf_reject(get(), request.endpoint); }
  // Owns the endpoint of a WHARF_EVENT_ACCEPTED.
  [[nodiscard]] Endpoint Adopt(const Event& accepted) const {
    return Endpoint(endpoint(accepted.endpoint));
  }

  [[nodiscard]] Status Receive(Match match, MutableBytes buffer, void* context = nullptr) {
    return wharf_receive(get(), match.from, match.tag, match.mask, buffer.data(), buffer.size(),
                         context);
  }
  [[nodiscard]] Status ReceiveParts(Match match, Parts parts, void* context = nullptr) {
    return wharf_receivev(get(), match.from, match.tag, match.mask, parts.data(), parts.size(),
                          context);
  }
  [[nodiscard]] Status Cancel(void* context) { return wharf_cancel(get(), context); }
  std::optional<Event> Probe(Match match) { return Find(wharf_probe, match); }
  [[nodiscard]] std::optional<Message> Claim(Match match) {
    const std::optional<Event> found = Find(wharf_claim, match);
    return found ? std::optional(Hold(*found)) : std::nullopt;
  }
  [[nodiscard]] Status Borrow(Match match, void* context = nullptr) {
    return wharf_borrow(get(), match.from, match.tag, match.mask, context);
  }
  // Owns the message in the event of a successful Borrow().
  [[nodiscard]] Message Hold(const Event& borrowed) const { return {get(), borrowed}; }

  [[nodiscard]] ExportedRange Export(MutableBytes range, uint32_t rights) {
    Handle handle = {};
    Check(wharf_export(get(), range.data(), range.size(), rights, &handle));
    return {get(), handle};
  }

  // Both hold for all later calls on this worker.
  void StateMemory(wharf_memory_type_t type, int device = WHARF_UNKNOWN_DEVICE) {
    Check(wharf_state_memory(get(), type, device));
  }
  void OrderAfter(wharf_order_t after, void* handle = nullptr) {
    Check(wharf_order_after(get(), after, handle));
  }
  wharf_memory_info_t QueryMemory(Bytes bytes) {
    wharf_memory_info_t info = {};
    info.size = sizeof info;
    Check(wharf_memory_query(get(), bytes.data(), bytes.size(), &info));
    return info;
  }

  wharf_worker_stats_t Query() const {
    wharf_worker_stats_t stats = {};
    stats.size = sizeof stats;
    Check(wharf_worker_query(get(), &stats));
    return stats;
  }

 private:
  static std::span<Event> Filled(std::span<Event> events, int count) {
    if (count < 0) [[unlikely]] {
      Check(static_cast<Status>(count));
    }
    return events.first(static_cast<size_t>(count));
  }

  std::optional<Event> Find(decltype(wharf_probe)* find, Match match) {
    Event found = {};
    const Status status = find(get(), match.from, match.tag, match.mask, &found);
    if (status == WHARF_ERR_NOT_FOUND) {
      return std::nullopt;
    }
    Check(status);
    return found;
  }

  std::unique_ptr<wharf_worker_t, internal::Deleter<wharf_worker_destroy>> worker_;
};

class Client {
 public:
  // Attaches to the node's daemon.
  explicit Client(const AttachOptions& options = {}) {
    const wharf_attach_options_t raw = {
        .size = sizeof raw,
        .runtime_dir = internal::NullIfEmpty(options.runtime_dir),
        .wait_ns = options.wait.count(),
        .flags = options.announces_all ? uint64_t{WHARF_ANNOUNCES_ALL} : 0};
    wharf_client_t* client = nullptr;
    Check(wharf_attach(&raw, &client));
    client_.reset(client);
  }

  wharf_client_t* get() const { return client_.get(); }

  [[nodiscard]] Worker CreateWorker(const WorkerOptions& options = {}) const {
    const wharf_worker_options_t raw = {.size = sizeof raw,
                                        .spin_ns = options.spin.count(),
                                        .max_unexpected_bytes = options.max_unexpected_bytes};
    wharf_worker_t* worker = nullptr;
    Check(wharf_worker_create(get(), &raw, &worker));
    return Worker(worker);
  }
  [[nodiscard]] Region AllocateRegion(size_t length) const {
    wharf_region_t* region = nullptr;
    Check(wharf_region_allocate(get(), length, &region));
    return Region(region);
  }
  [[nodiscard]] Region AllocateDeviceRegion(int device, size_t length) const {
    wharf_region_t* region = nullptr;
    Check(wharf_region_allocate_device(get(), device, length, &region));
    return Region(region);
  }
  [[nodiscard]] Region ImportRegion(int memfd) const {
    wharf_region_t* region = nullptr;
    Check(wharf_region_import(get(), memfd, &region));
    return Region(region);
  }

  void Announce(Bytes range, wharf_memory_type_t type, int device = WHARF_UNKNOWN_DEVICE) const {
    Check(wharf_announce_memory(get(), range.data(), range.size(), type, device));
  }
  void Withdraw(const void* start) const { Check(wharf_withdraw_memory(get(), start)); }

 private:
  std::unique_ptr<wharf_client_t, internal::Deleter<wharf_detach>> client_;
};

}  // namespace api
}  // namespace wharf

#endif  // WHARF_WHARF_HPP_
