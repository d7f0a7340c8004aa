#include "transport/tcp/lane_port.h"

#include <poll.h>
#include <sys/socket.h>

#include <utility>
#include <vector>

#include "transport/tcp/socket.h"

namespace wharf::tcp {
namespace {

// Out of descriptors, the listener stays readable, and trying again at once would spin.
constexpr Duration kAcceptPause = std::chrono::milliseconds(50);

}  // namespace

absl::StatusOr<Fd> ConnectToLanePort(const std::string& host, uint16_t port, uint64_t secret,
                                     uint8_t dscp, TimePoint deadline,
                                     const std::stop_token& stop) {
  absl::StatusOr<Fd> socket = Connect(host, port, dscp, deadline, stop);
  const Proof proof{.secret = secret};
  // A new socket has room for all of it.
  if (socket.ok() && send(socket->get(), &proof, sizeof proof, MSG_NOSIGNAL) < 0) {
    return absl::ErrnoToStatus(errno, "cannot send to the lane port");
  }
  return socket;
}

LanePort::Expectation::Expectation(LanePort& port, uint64_t secret) : port_(port), secret_(secret) {
  const std::lock_guard lock(port_.mutex_);
  port_.expected_.try_emplace(secret_);
}

LanePort::Expectation::~Expectation() {
  const std::lock_guard lock(port_.mutex_);
  port_.expected_.erase(secret_);
}

absl::StatusOr<Fd> LanePort::Expectation::Await(TimePoint deadline, const std::stop_token& stop) {
  std::unique_lock lock(port_.mutex_);
  Fd& socket = port_.expected_[secret_];
  if (!port_.proved_.wait_until(lock, stop, deadline, [&] { return static_cast<bool>(socket); })) {
    return absl::DeadlineExceededError("no connection reached the TCP lane port " +
                                       LocalAddress(port_.listener_));
  }
  return std::move(socket);
}

absl::StatusOr<std::unique_ptr<LanePort>> LanePort::Open(const std::string& host, uint16_t port,
                                                         Duration proof_timeout) {
  absl::StatusOr<Fd> listener = Listen(host, port);
  if (!listener.ok()) {
    return listener.status();
  }
  return std::unique_ptr<LanePort>(new LanePort(*std::move(listener), proof_timeout));
}

LanePort::LanePort(Fd listener, Duration proof_timeout)
    : listener_(std::move(listener)),
      proof_timeout_(proof_timeout),
      thread_([this](const std::stop_token& stop) { Run(stop); }) {}

void LanePort::Run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { shutdown(listener_.get(), SHUT_RDWR); });
  std::vector<pollfd> sockets;
  while (!stop.stop_requested()) {
    sockets.clear();
    for (const Stranger& stranger : strangers_) {
      sockets.push_back({.fd = stranger.socket.get(), .events = POLLIN, .revents = 0});
    }
    sockets.push_back({.fd = listener_.get(), .events = POLLIN, .revents = 0});
    poll(sockets.data(), sockets.size(),
         strangers_.empty() ? -1 : MillisecondsUntil(strangers_.front().deadline));

    for (size_t i = 0; i < strangers_.size(); ++i) {
      if (sockets[i].revents != 0) {
        ReadProof(strangers_[i]);
      }
    }
    std::erase_if(strangers_, [now = Clock::now()](const Stranger& stranger) {
      return !stranger.socket || stranger.deadline <= now;
    });
    // One at a time, so that a proof that has arrived is read before a flood can push it out.
    if (sockets.back().revents != 0) {
      Accept();
    }
  }
}

void LanePort::Accept() {
  Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
      std::this_thread::sleep_for(kAcceptPause);
    }
    return;
  }
  if (strangers_.size() == kMaxStrangers) {
    strangers_.pop_front();
  }
  strangers_.push_back(
      {.socket = std::move(socket), .deadline = After(Clock::now(), proof_timeout_), .proof = {}});
}

void LanePort::ReadProof(Stranger& stranger) {
  // Not a byte more: what follows belongs to the lane.
  const std::span<std::byte> rest =
      std::as_writable_bytes(std::span(&stranger.proof, 1)).subspan(stranger.proof_bytes);
  const ssize_t received = recv(stranger.socket.get(), rest.data(), rest.size(), 0);
  if (received == 0 || (received < 0 && errno != EAGAIN)) {
    stranger.socket = Fd();
  }
  if (received <= 0) {
    return;
  }
  stranger.proof_bytes += static_cast<size_t>(received);
  if (stranger.proof_bytes < sizeof(Proof)) {
    return;
  }
  Fd socket = std::move(stranger.socket);
  const std::lock_guard lock(mutex_);
  const auto expected = expected_.find(stranger.proof.secret);
  if (stranger.proof.magic == kProofMagic && expected != expected_.end() && !expected->second) {
    expected->second = std::move(socket);
    proved_.notify_all();
  }
}

}  // namespace wharf::tcp
