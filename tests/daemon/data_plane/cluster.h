#ifndef WHARF_TESTS_DAEMON_DATA_PLANE_CLUSTER_H_
#define WHARF_TESTS_DAEMON_DATA_PLANE_CLUSTER_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "daemon/data_plane/data_plane.h"
#include "tests/support/files.h"
#include "transport/os/random.h"
#include "transport/os/wakeup.h"
#include "transport/tcp/socket.h"
#include "transport/tcp/tcp_lane.h"

namespace wharf::test {

// Two data planes in this process, joined by real TCP lanes that the test can cut or write into.
class Cluster final : private daemon::Dialer {
 public:
  explicit Cluster(uint64_t buffer_bytes = 0) {
    const auto policy = std::make_shared<daemon::Policy>();
    policy->classes["default"] = {};
    policy->peer_timeout = std::chrono::seconds(30);
    for (size_t node = 0; node < planes_.size(); ++node) {
      planes_[node] = daemon::DataPlane::Start({.runtime_dir = directories_[node].path(),
                                                .node_id = node + 1,
                                                .address = Identity(node).address,
                                                .policy = policy,
                                                .dialer = this,
                                                .buffer_bytes = buffer_bytes})
                          .value();
    }
  }
  ~Cluster() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    const std::vector<std::jthread> dials = std::move(dials_);
    lock.unlock();
  }

  const std::string& runtime_dir(size_t node) const { return directories_[node].path(); }
  uint64_t Counter(size_t node, const std::string& name) const {
    return planes_[node]->GetReport().counters.at(name);
  }

  void CutLane() {
    const std::scoped_lock lock(mutex_);
    shutdown(newest_socket_.get(), SHUT_RDWR);
  }
  // As if from the node that dialled last.
  bool WriteIntoLane(std::string_view bytes) {
    const std::scoped_lock lock(mutex_);
    return send(newest_socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
  }

 private:
  static daemon::PeerIdentity Identity(size_t node) {
    return {node + 1, "", "node" + std::to_string(node) + ":7420"};
  }

  void Dial(daemon::DialRequest request, std::function<void(daemon::DialResult)> done) override {
    const std::scoped_lock lock(mutex_);
    if (stopping_) {
      return;
    }
    const size_t to = request.address == Identity(0).address ? 0 : 1;
    auto [near, far] = ConnectedSockets();
    newest_socket_ = Fd(dup(near.get()));
    const auto end = [&, epoch = ++epoch_, secret = RandomId()](size_t peer, Fd socket) {
      return daemon::EstablishedLane{Identity(peer),
                                     request.traffic_class,
                                     epoch,
                                     secret,
                                     0,
                                     tcp::CreateLane(std::move(socket), 0).value()};
    };
    dials_.emplace_back([this, to, done = std::move(done), dialled = end(to, std::move(near)),
                         accepted = end(1 - to, std::move(far))]() mutable {
      planes_[to]->AcceptLane(std::move(accepted));
      done({.error = "", .established = std::move(dialled)});
    });
  }

  static std::array<Fd, 2> ConnectedSockets() {
    const Fd listener = tcp::Listen("127.0.0.1", 0).value();
    sockaddr_in bound{};
    socklen_t length = sizeof bound;
    getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &length);
    const TimePoint deadline = Clock::now() + std::chrono::seconds(30);
    Fd near = tcp::Connect("127.0.0.1", ntohs(bound.sin_port), 0, deadline, {}).value();
    Await(listener.get(), POLLIN, deadline);
    return {std::move(near), Fd(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK))};
  }

  std::mutex mutex_;
  bool stopping_ = false;
  uint32_t epoch_ = 0;
  Fd newest_socket_;
  std::vector<std::jthread> dials_;
  std::array<TempDir, 2> directories_;
  std::array<std::unique_ptr<daemon::DataPlane>, 2> planes_;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_DAEMON_DATA_PLANE_CLUSTER_H_
