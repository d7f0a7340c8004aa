#ifndef WHARF_DAEMON_DATA_PLANE_ATTACH_SERVER_H_
#define WHARF_DAEMON_DATA_PLANE_ATTACH_SERVER_H_

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/data_plane/session.h"
#include "transport/os/fd.h"
#include "transport/os/wakeup.h"

namespace wharf::daemon {

// Serves attach.sock and the workers' connections. A few threads share them, one request at a
// time each, so pinning one client's memory holds up neither the engine nor other clients.
class AttachServer {
 public:
  // Throws Failure.
  AttachServer(std::filesystem::path socket_path, SessionServices services);
  ~AttachServer();

 private:
  void Run();
  void Accept();
  void Adopt(std::unique_ptr<Session> session);
  void Serve(Session& session);
  bool Watch(int operation, int fd, uint32_t epoll_events) const;

  std::filesystem::path socket_path_;
  SessionServices services_;
  Fd epoll_;
  Fd listener_;
  Wakeup stop_;
  std::mutex mutex_;
  std::map<int, std::unique_ptr<Session>> sessions_;  // By socket.
  std::vector<std::jthread> threads_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_DATA_PLANE_ATTACH_SERVER_H_
