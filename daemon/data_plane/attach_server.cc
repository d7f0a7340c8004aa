#include "daemon/data_plane/attach_server.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/runtime_dir.h"
#include "proto/status.h"
#include "spdlog/spdlog.h"
#include "transport/os/files/files.h"
#include "transport/os/unix_socket.h"

namespace wharf::daemon {
namespace {

constexpr int kThreadsPerTenant = 4;
constexpr size_t kMaxThreads = 256;
constexpr const char* kDraftSocket = "attach.new";

}  // namespace

AttachServer::AttachServer(std::filesystem::path runtime_dir, SessionServices services)
    : runtime_dir_(std::move(runtime_dir)),
      services_(std::move(services)),
      epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  services_.adopt = [this](std::unique_ptr<Session> session) { Adopt(std::move(session)); };
  epoll_event stop{.events = EPOLLIN, .data = {.u64 = 0}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, stop_.fd(), &stop) != 0) {
    throw Failure::FromErrno("creating the attach server's event loop");
  }
  const std::scoped_lock lock(mutex_);
  AddThread();
}

void AttachServer::Inherit(const std::string& tenant, Fd listener) {
  const std::filesystem::path path = SocketOf(tenant);
  if (access(path.c_str(), F_OK) != 0) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  if (!Watch(EPOLL_CTL_ADD, listener.get(), ++last_id_)) {
    throw Failure::FromErrno("listening on " + path.string());
  }
  doors_.emplace(last_id_, std::make_shared<const Door>(Door{path, tenant, std::move(listener)}));
}

void AttachServer::OpenDoors(const Policy& policy) {
  SetPolicy(policy);
  if (std::ranges::none_of(doors_, [](const auto& door) { return door.second->tenant.empty(); })) {
    Open(SocketOf(""), "");
  }
}

bool AttachServer::Pause(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  paused_ = true;
  return idle_.wait_until(lock, deadline, [this] { return busy_threads_ == 0; });
}

void AttachServer::Resume() {
  const std::scoped_lock lock(mutex_);
  paused_ = false;
  for (const uint64_t id : std::exchange(postponed_, {})) {
    if (const auto session = sessions_.find(id); session != sessions_.end()) {
      Watch(EPOLL_CTL_MOD, session->second->socket(), id);
    } else if (const auto door = doors_.find(id); door != doors_.end()) {
      Watch(EPOLL_CTL_MOD, door->second->listener.get(), id);
    }
  }
}

AttachServer::~AttachServer() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, door] : doors_) {
    unlink(door->path.c_str());
  }
  stopping_ = true;
  stop_.Signal();
}

std::filesystem::path AttachServer::SocketOf(const std::string& tenant) const {
  return (tenant.empty() ? runtime_dir_ : runtime_dir_ / kTenantsDir / tenant) / kAttachSocket;
}

// Only whoever is given the inner directory can reach the socket.
absl::Status AttachServer::MakeDirectoryOf(const std::string& tenant) const {
  absl::Status status = MakeDirectory(runtime_dir_ / kTenantsDir, 0700);
  status.Update(MakeDirectory(SocketOf(tenant).parent_path(), 0755));
  return status;
}

// Goes through the steps of opening it, and leaves nothing in the tenant's name.
absl::Status AttachServer::TrySocket(const std::string& tenant) const {
  const std::filesystem::path path = SocketOf(tenant);
  if (path.native().size() >= sizeof(sockaddr_un::sun_path)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the path ", path.native(), " is too long for a socket; choose a shorter name"));
  }
  const std::filesystem::path directory = path.parent_path();
  const std::filesystem::path draft = runtime_dir_ / kDraftSocket;
  const bool had_directory = access(directory.c_str(), F_OK) == 0;
  absl::Status status = MakeDirectoryOf(tenant);
  unlink(draft.c_str());
  if (status.ok() && (!ListenForPackets(draft) || rename(draft.c_str(), path.c_str()) != 0)) {
    status = absl::ErrnoToStatus(errno, "cannot listen on " + path.native());
  }
  unlink(status.ok() ? path.c_str() : draft.c_str());
  if (!had_directory) {
    rmdir(directory.c_str());
  }
  return status;
}

absl::Status AttachServer::Check(const Policy& policy) const {
  for (const auto& [name, tenant] : policy.tenants) {
    if (tenant.own_socket && !own_sockets_.contains(name)) {
      if (const absl::Status tried = TrySocket(name); !tried.ok()) {
        return absl::InvalidArgumentError(
            absl::StrCat("tenants.", name, ".own_socket: ", tried.message()));
      }
    }
  }
  return Members(policy, members_.get()).problem();
}

void AttachServer::SetPolicy(const Policy& policy) {
  auto members = std::make_shared<const Members>(policy, members_.get());
  if (!members->problem().ok()) {
    spdlog::error("{}", std::string(members->problem().message()));
  }
  std::set<std::string> wanted;
  for (const auto& [name, tenant] : policy.tenants) {
    if (tenant.own_socket) {
      wanted.insert(name);
    }
  }
  own_sockets_ = wanted;
  {
    const std::scoped_lock lock(mutex_);
    members_ = std::move(members);
    // The directory stays, so that a container's mount of it works again with a later socket.
    std::erase_if(doors_, [&](const auto& entry) {
      const Door& door = *entry.second;
      const bool unwanted = !door.tenant.empty() && wanted.erase(door.tenant) == 0;
      if (unwanted) {
        unlink(door.path.c_str());
      }
      return unwanted;
    });
  }
  for (const std::string& name : wanted) {
    absl::Status status = MakeDirectoryOf(name);
    try {
      if (status.ok()) {
        Open(SocketOf(name), name);
      }
    } catch (const Failure& failure) {
      status = absl::UnavailableError(failure.what());
    }
    if (!status.ok()) {
      spdlog::error("tenant {} has no socket: {}", name, std::string(status.message()));
    }
  }
}

void AttachServer::Open(const std::filesystem::path& path, const std::string& tenant) {
  // A container can write in its directory, so the socket gets its mode where none can reach it.
  const std::filesystem::path draft = runtime_dir_ / kDraftSocket;
  unlink(draft.c_str());
  auto door = std::make_shared<const Door>(Door{path, tenant, ListenForPackets(draft)});
  const std::scoped_lock lock(mutex_);
  // Any user may attach; the kernel says who they are.
  if (!door->listener || chmod(draft.c_str(), 0666) != 0 ||
      rename(draft.c_str(), path.c_str()) != 0 ||
      !Watch(EPOLL_CTL_ADD, door->listener.get(), ++last_id_)) {
    throw Failure::FromErrno("listening on " + path.string());
  }
  doors_.emplace(last_id_, std::move(door));
}

// Hands a descriptor to one thread, until that thread watches it again.
bool AttachServer::Watch(int operation, int fd, uint64_t id) const {
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.u64 = id}};
  return epoll_ctl(epoll_.get(), operation, fd, &event) == 0;
}

void AttachServer::AddThread() {
  try {
    threads_.emplace_back([this] { Run(); });
  } catch (const std::system_error& error) {
    spdlog::error("cannot start a thread to serve clients: {}", error.what());
  }
}

void AttachServer::Run() {
  pthread_setname_np(pthread_self(), "wharf-attach");
  for (;;) {
    epoll_event event{};
    if (epoll_wait(epoll_.get(), &event, 1, -1) != 1) {
      continue;
    }
    const uint64_t id = event.data.u64;
    std::unique_lock lock(mutex_);
    if (stopping_) {
      return;
    }
    if (paused_) {
      postponed_.push_back(id);
      continue;
    }
    if (++busy_threads_ == threads_.size() && threads_.size() < kMaxThreads) {
      AddThread();
    }
    if (sessions_.contains(id)) {
      ServeInTurn(id, lock);
    } else if (const auto entry = doors_.find(id); entry != doors_.end()) {
      const std::shared_ptr<const Door> door = entry->second;
      lock.unlock();
      Accept(*door);
      lock.lock();
      Watch(EPOLL_CTL_MOD, door->listener.get(), id);
    }
    if (--busy_threads_ == 0) {
      idle_.notify_all();
    }
  }
}

void AttachServer::Accept(const Door& door) {
  try {
    Fd socket(accept4(door.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket) {
      std::unique_lock lock(mutex_);
      const std::shared_ptr<const Members> members = members_;
      lock.unlock();
      const std::string tenant =
          door.tenant.empty() ? members->TenantOfPeer(socket.get()) : door.tenant;
      if (auto session = Session::OfClient(services_, std::move(socket), tenant)) {
        Adopt(std::move(session));
      }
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
  if (!Watch(EPOLL_CTL_ADD, session->socket(), ++last_id_)) {
    throw Failure::FromErrno("watching a client's socket");
  }
  sessions_.emplace(last_id_, std::move(session));
}

void AttachServer::ServeInTurn(uint64_t id, std::unique_lock<std::mutex>& lock) {
  const auto entry = lines_.try_emplace(sessions_.at(id)->tenant()).first;
  Line& line = entry->second;
  line.waiting.push_back(id);
  if (line.threads == kThreadsPerTenant) {
    return;
  }
  ++line.threads;
  while (!line.waiting.empty()) {
    const uint64_t next = line.waiting.front();
    line.waiting.pop_front();
    Serve(next, lock);
  }
  if (--line.threads == 0) {
    lines_.erase(entry);
  }
}

// The lock also hands this thread's writes to whichever serves the session next.
void AttachServer::Serve(uint64_t id, std::unique_lock<std::mutex>& lock) {
  Session& session = *sessions_.at(id);
  lock.unlock();
  if (session.ServeRequest()) {
    lock.lock();
    Watch(EPOLL_CTL_MOD, session.socket(), id);
    return;
  }
  session.End();
  lock.lock();
  Watch(EPOLL_CTL_DEL, session.socket(), id);
  std::unique_ptr<Session> ended = std::move(sessions_.extract(id).mapped());
  // Closing can block, on what the client has left in the socket.
  lock.unlock();
  ended.reset();
  lock.lock();
}

}  // namespace wharf::daemon
