#ifndef WHARF_DAEMON_DATA_PLANE_MEMBERS_H_
#define WHARF_DAEMON_DATA_PLANE_MEMBERS_H_

#include <sys/socket.h>

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "daemon/engine/policy.h"

namespace wharf::daemon {

// Which tenant each user and group of this machine belongs to.
class Members {
 public:
  Members() = default;
  // May wait for the name service. A name that it does not know keeps the number that it had
  // `before`, or else is left out.
  explicit Members(const Policy& policy, const Members* before = nullptr);

  // The first name that was left out, or is in two tenants.
  const absl::Status& problem() const { return problem_; }

  // That of the peer's user, else the first by name of its groups', else "uid:N". Throws Failure.
  std::string TenantOfPeer(int socket) const;

 private:
  std::map<uint32_t, std::string> by_user_;
  std::map<uint32_t, std::string> by_group_;
  std::map<std::string, uint32_t> numbers_;  // By "user NAME" or "group NAME".
  absl::Status problem_;
};

// Who is at the other end of a Unix socket, as the kernel tells it. Throws Failure.
ucred PeerOf(int socket);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_DATA_PLANE_MEMBERS_H_
