#ifndef WHARF_DAEMON_CREDENTIALS_CREDENTIALS_H_
#define WHARF_DAEMON_CREDENTIALS_CREDENTIALS_H_

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/credentials/credentials.h"  // IWYU pragma: export

namespace wharf::daemon {

// Those to use now. Each TLS handshake asks, on any thread.
using CredentialsSource = std::function<Credentials()>;

struct CredentialsReport {
  std::string key;  // Of the config.
  std::string directory;
  absl::Time expiry{};
  std::string problem{};  // Why the files are not the credentials in use.
  bool key_is_exposed = false;
};

// A credentials directory, read whenever it is needed, so that new files take effect at once.
// Files that are missing, half copied or wrong leave the last good ones in use. Safe from any
// thread.
class LiveCredentials {
 public:
  // Bad ones stop the daemon at its start, and not at its first handshake.
  static absl::StatusOr<std::shared_ptr<LiveCredentials>> Open(
      const std::string& key, const std::filesystem::path& directory);

  Credentials Get();
  CredentialsReport GetReport();

 private:
  explicit LiveCredentials(CredentialsReport report) : report_(std::move(report)) {}

  absl::Status Load();
  void Refresh();

  std::mutex mutex_;
  CredentialsReport report_;
  Credentials in_use_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CREDENTIALS_CREDENTIALS_H_
