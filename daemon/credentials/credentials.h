#ifndef WHARF_DAEMON_CREDENTIALS_CREDENTIALS_H_
#define WHARF_DAEMON_CREDENTIALS_CREDENTIALS_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "proto/credentials/credentials.h"  // IWYU pragma: export

namespace wharf::daemon {

// Reads a credentials directory and checks it, so that a bad one stops the daemon at its start
// and not at its first handshake.
absl::StatusOr<Credentials> LoadCredentials(const std::filesystem::path& directory);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CREDENTIALS_CREDENTIALS_H_
