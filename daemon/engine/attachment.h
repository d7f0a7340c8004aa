#ifndef WHARF_DAEMON_ENGINE_ATTACHMENT_H_
#define WHARF_DAEMON_ENGINE_ATTACHMENT_H_

#include <sys/socket.h>

#include <memory>
#include <utility>

#include "daemon/engine/registry.h"

namespace wharf::daemon {

// A child can keep a dead client's sockets open, so the process itself is watched too.
struct Registry::Attachment final : Watcher {
  Attachment(Registry& registry, Fd process, std::shared_ptr<const Fd> connection)
      : registry(registry), process(std::move(process)), connection(std::move(connection)) {}
  ~Attachment() {
    registry.reactor_.loop().Unwatch(process.get(), *this);
    shutdown(connection->get(), SHUT_RDWR);
  }

  void OnReady(uint32_t /*epoll_events*/) override { registry.on_exit_(client->id); }
  bool HasExited() const { return process && Await(process.get(), POLLIN, TimePoint()); }

  Registry& registry;
  Fd process;
  std::shared_ptr<const Fd> connection;
  std::shared_ptr<Client> client = std::make_shared<Client>();
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_ATTACHMENT_H_
