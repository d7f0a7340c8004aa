#ifndef WHARF_CLIENT_LIBFABRIC_REQUEST_H_
#define WHARF_CLIENT_LIBFABRIC_REQUEST_H_

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

namespace wharf::libfabric {

// What a completion needs and a Wharf event does not carry. It is the operation's Wharf context.
struct Request {
  void* context = nullptr;
  // Of its completion, with FI_COMPLETION if success is to be reported. Zero while it is free.
  uint64_t flags = 0;
  size_t capacity = 0;                    // Of a receive.
  std::unique_ptr<std::byte[]> injected;  // Data that Wharf may still read after the call.
  Request* next_free = nullptr;
};

class RequestPool {
 public:
  Request& Take(void* context, uint64_t flags) {
    Request& request = free_ == nullptr ? Grow() : *free_;
    free_ = request.next_free;
    request.context = context;
    request.flags = flags;
    return request;
  }

  void Give(Request& request) {
    request.flags = 0;
    request.injected.reset();
    request.next_free = std::exchange(free_, &request);
  }

  // The free ones too.
  std::deque<Request>& all() { return all_; }

 private:
  [[gnu::noinline]] Request& Grow() { return all_.emplace_back(); }

  std::deque<Request> all_;
  Request* free_ = nullptr;
};

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_REQUEST_H_
