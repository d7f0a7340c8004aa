#include "daemon/data_plane/attach_server.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <chrono>
#include <utility>

#include "proto/status.h"
#include "spdlog/spdlog.h"
#include "transport/os/unix_socket.h"

namespace wharf::daemon {
namespace {

constexpr int kThreads = 4;
// Hands a descriptor to one thread, until that thread watches it again.
constexpr uint32_t kOneRequest = EPOLLIN | EPOLLONESHOT;

}  // namespace

AttachServer::AttachServer(std::filesystem::path socket_path, SessionServices services)
    : socket_path_(std::move(socket_path)),
      services_(std::move(services)),
      epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  services_.adopt = [this](std::unique_ptr<Session> session) { Adopt(std::move(session)); };
  unlink(socket_path_.c_str());
  listener_ = ListenForPackets(socket_path_);
  // Any user may attach; the kernel says who they are.
  if (!listener_ || chmod(socket_path_.c_str(), 0666) != 0 ||
      !Watch(EPOLL_CTL_ADD, listener_.get(), kOneRequest) ||
      !Watch(EPOLL_CTL_ADD, stop_.fd(), EPOLLIN)) {
    throw Failure::FromErrno("listening on " + socket_path_.string());
  }
  for (int i = 0; i < kThreads; ++i) {
    threads_.emplace_back([this] { Run(); });
  }
}

AttachServer::~AttachServer() {
  unlink(socket_path_.c_str());
  stop_.Signal();
}

bool AttachServer::Watch(int operation, int fd, uint32_t epoll_events) const {
  epoll_event event{.events = epoll_events, .data = {.fd = fd}};
  return epoll_ctl(epoll_.get(), operation, fd, &event) == 0;
}

void AttachServer::Run() {
  pthread_setname_np(pthread_self(), "wharf-attach");
  for (;;) {
    epoll_event event{};
    if (epoll_wait(epoll_.get(), &event, 1, -1) != 1) {
      continue;
    }
    const int fd = event.data.fd;
    if (fd == stop_.fd()) {
      return;
    }
    if (fd == listener_.get()) {
      Accept();
      Watch(EPOLL_CTL_MOD, fd, kOneRequest);
      continue;
    }
    std::unique_lock lock(mutex_);
    Session& session = *sessions_.at(fd);
    lock.unlock();
    Serve(session);
  }
}

void AttachServer::Accept() {
  try {
    Fd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket) {
      Adopt(std::make_unique<Session>(services_, std::move(socket)));
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
      throw Failure::FromErrno("accepting a client");
    }
  } catch (const Failure& failure) {
    spdlog::error("{}", failure.what());
    // The client stays queued, so trying again at once would spin.
    Await(stop_.fd(), POLLIN, Clock::now() + std::chrono::seconds(1));
  }
}

void AttachServer::Adopt(std::unique_ptr<Session> session) {
  const std::scoped_lock lock(mutex_);
  const int fd = session->socket();
  if (!Watch(EPOLL_CTL_ADD, fd, kOneRequest)) {
    throw Failure::FromErrno("watching a client's socket");
  }
  sessions_.emplace(fd, std::move(session));
}

void AttachServer::Serve(Session& session) {
  const int fd = session.socket();
  const bool goes_on = session.ServeRequest();
  if (!goes_on) {
    session.End();
  }
  // The lock also hands this thread's writes to whichever serves the session next.
  const std::scoped_lock lock(mutex_);
  Watch(goes_on ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, fd, kOneRequest);
  if (!goes_on) {
    sessions_.erase(fd);
  }
}

}  // namespace wharf::daemon
