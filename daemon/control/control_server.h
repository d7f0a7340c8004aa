#ifndef WHARF_DAEMON_CONTROL_CONTROL_SERVER_H_
#define WHARF_DAEMON_CONTROL_CONTROL_SERVER_H_

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/credentials/credentials.h"
#include "daemon/engine/administration.h"
#include "daemon/engine/report.h"
#include "transport/verbs/device_report.h"

namespace wharf::daemon {

class LivePolicy;

// gRPC on control.sock and admin.sock, whose permissions are all the authorisation there is; and
// perhaps on a network port, for whoever has an operator's certificate.
class ControlServer {
 public:
  struct Options {
    // The caller holds this directory's lock, so a socket there is stale.
    std::filesystem::path runtime_dir;
    std::optional<gid_t> admin_group;

    uint64_t node_id = 0;
    std::string node_name;
    std::string address;
    std::string config_file;

    // Used from gRPC's threads until the server is destroyed.
    LivePolicy* policy = nullptr;
    std::function<Report()> report;
    std::function<std::vector<verbs::DeviceReport>()> devices;
    std::function<std::vector<verbs::AhReport>()> address_handles{};
    std::function<size_t()> flush_address_handles{};
    Administration* administration = nullptr;

    std::string remote_address{};  // HOST:PORT, or empty for none.
    CredentialsSource remote_credentials{};

    // Only to be shown.
    std::vector<std::string> chosen_transports{};
    std::vector<std::string> chosen_devices{};
    std::function<std::vector<CredentialsReport>()> credentials = [] {
      return std::vector<CredentialsReport>();
    };
  };

  // Opens control.sock last, so whoever gets an answer there finds admin.sock too. Changes the
  // umask for a moment: no other thread may be creating files.
  static absl::StatusOr<std::unique_ptr<ControlServer>> Start(Options options);
  // Waits for the calls in progress, and removes the sockets.
  ~ControlServer();

 private:
  struct Parts;

  explicit ControlServer(Options options);

  std::unique_ptr<Parts> parts_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONTROL_CONTROL_SERVER_H_
