#ifndef WHARF_CLIENT_LIB_CONNECTION_H_
#define WHARF_CLIENT_LIB_CONNECTION_H_

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "proto/record.h"
#include "transport/os/clock.h"
#include "transport/os/fd.h"

namespace wharf::client {

// A socket to the daemon for set-up: one request, then its answer. One thread at a time.
class Connection {
 public:
  struct Extras {
    std::string_view text{};
    int fd = -1;
    size_t fds_expected = 0;
    TimePoint deadline = TimePoint::max();
  };

  template <typename Body>
  struct Answer {
    Body body;
    std::string text;
    std::vector<Fd> fds;
  };

  explicit Connection(Fd socket) : socket_(std::move(socket)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { Close(); }

  // The daemon sees this even if a child process holds a copy of the socket.
  void Close();
  bool is_closed() const;
  // Goes on with a new daemon.
  void Replace(Fd socket) { socket_ = std::move(socket); }

  // Both throw Failure.
  template <typename Request>
  Answer<typename Request::Answer> Call(const Request& request) {
    return Call(request, Extras());
  }
  template <typename Request>
  Answer<typename Request::Answer> Call(const Request& request, const Extras& extras) {
    std::vector<Fd> fds;
    const Record reply = Exchange(MakeRecord(0, request, BytesOf(extras.text)), extras, fds);
    const auto body = reply.As<typename Request::Answer>();
    return {body, reply.TextAfter(body), std::move(fds)};
  }

  // For clean-up, where a refusal or a dead daemon leaves nothing to do.
  template <typename Request>
  void Tell(const Request& request, std::string_view text = {}) noexcept {
    try {
      Call(request, {.text = text});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
  }

 private:
  Record Exchange(const OutgoingRecord& request, const Extras& extras, std::vector<Fd>& fds);

  Fd socket_;
  std::vector<std::byte> packet_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_CONNECTION_H_
