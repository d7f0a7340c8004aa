#ifndef WHARF_DAEMON_DATA_PLANE_ATTACH_SERVER_H_
#define WHARF_DAEMON_DATA_PLANE_ATTACH_SERVER_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "daemon/data_plane/members.h"
#include "daemon/data_plane/session.h"
#include "daemon/engine/policy.h"
#include "transport/os/fd.h"
#include "transport/os/wakeup.h"

namespace wharf::daemon {

// Serves attach.sock, the tenants' own sockets and the workers' connections. Each tenant has a few
// requests served at a time, on threads that are added as needed, so pinning one tenant's memory
// holds up neither the engine nor other tenants.
class AttachServer {
 public:
  // It starts paused, and with no socket. Throws Failure.
  AttachServer(std::filesystem::path runtime_dir, SessionServices services);
  ~AttachServer();

  // Both throw Failure. The second opens the sockets that the first has not brought.
  void Inherit(const std::string& tenant, Fd listener);
  void OpenDoors(const Policy& policy);

  // Starts on no further request. Returns whether those being served have ended by the deadline.
  bool Pause(TimePoint deadline);
  void Resume();

  // Whether this machine has the policy's users and groups, and can make the sockets that it adds.
  // Not at the same time as SetPolicy().
  absl::Status Check(const Policy& policy) const;
  // Holds for clients that attach from now on. Logs what it cannot do. One thread at a time.
  void SetPolicy(const Policy& policy);

 private:
  friend struct Handover;

  struct Door {
    std::filesystem::path path;
    std::string tenant;  // Empty if that depends on who comes.
    Fd listener;
  };
  // One tenant's sessions that have a request.
  struct Line {
    std::deque<uint64_t> waiting;
    int threads = 0;
  };

  std::filesystem::path SocketOf(const std::string& tenant) const;
  absl::Status MakeDirectoryOf(const std::string& tenant) const;
  absl::Status TrySocket(const std::string& tenant) const;
  void Open(const std::filesystem::path& path, const std::string& tenant);
  bool Watch(int operation, int fd, uint64_t id) const;
  void AddThread();
  void Run();
  void Accept(const Door& door);
  void Adopt(std::unique_ptr<Session> session);
  void ServeInTurn(uint64_t id, std::unique_lock<std::mutex>& lock);
  void Serve(uint64_t id, std::unique_lock<std::mutex>& lock);

  const std::filesystem::path runtime_dir_;
  SessionServices services_;
  Fd epoll_;
  Wakeup stop_;
  std::set<std::string> own_sockets_;  // The tenants that have one in the policy in force.

  std::mutex mutex_;
  std::shared_ptr<const Members> members_;
  uint64_t last_id_ = 0;  // Events name doors and sessions by these. Zero is `stop_`.
  std::map<uint64_t, std::shared_ptr<const Door>> doors_;
  std::map<uint64_t, std::unique_ptr<Session>> sessions_;
  std::map<std::string, Line> lines_;
  size_t busy_threads_ = 0;
  std::condition_variable idle_;
  bool paused_ = true;
  std::vector<uint64_t> postponed_;  // Became ready during the pause.
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_DATA_PLANE_ATTACH_SERVER_H_
