// Where clients and tools find the daemon.
#ifndef WHARF_PROTO_RUNTIME_DIR_H_
#define WHARF_PROTO_RUNTIME_DIR_H_

#include <unistd.h>

#include <cstdlib>
#include <string>

namespace wharf {

inline constexpr const char* kSystemRuntimeDir = "/run/wharf";
inline constexpr const char* kAttachSocket = "attach.sock";
inline constexpr const char* kControlSocket = "control.sock";
inline constexpr const char* kAdminSocket = "admin.sock";
// Holds a directory, with an attach socket, for each tenant that has its own.
inline constexpr const char* kTenantsDir = "tenants";

// $WHARF_RUNTIME_DIR, else /run/wharf if a daemon is there, else $XDG_RUNTIME_DIR/wharf.
inline std::string FindRuntimeDir() {
  if (const char* chosen = secure_getenv("WHARF_RUNTIME_DIR"); chosen != nullptr && *chosen != 0) {
    return chosen;
  }
  const std::string system_socket = std::string(kSystemRuntimeDir) + "/" + kAttachSocket;
  const char* user_dir = secure_getenv("XDG_RUNTIME_DIR");
  if (user_dir == nullptr || *user_dir == 0 || access(system_socket.c_str(), F_OK) == 0) {
    return kSystemRuntimeDir;
  }
  return std::string(user_dir) + "/wharf";
}

}  // namespace wharf

#endif  // WHARF_PROTO_RUNTIME_DIR_H_
