#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <exception>
#include <iostream>
#include <string>

#include "daemon/daemon.h"
#include "daemon/logging.h"
#include "proto/text/manual.h"
#include "proto/version.h"

namespace wharf::daemon {
namespace {

constexpr const char* kSystemConfigFile = "/etc/wharf/wharfd.toml";

int Main(int argc, char** argv) {
  Flags flags;
  bool check_only = false;
  bool syntax_only = false;
  CLI::App app("Wharf's per-node RDMA daemon.", "wharfd");
  app.add_option("--config", flags.config_file,
                 std::string("The config file. Default: ") + kSystemConfigFile + ", if it exists")
      ->type_name("FILE");
  app.add_option("--runtime-dir", flags.runtime_dir,
                 "Where the sockets go. Default: $WHARF_RUNTIME_DIR, else /run/wharf for root, "
                 "else $XDG_RUNTIME_DIR/wharf")
      ->type_name("DIR");
  app.add_option("--state-dir", flags.state_dir,
                 "Where live policy is stored. Default: /var/lib/wharf for root, else "
                 "~/.local/state/wharf; with a runtime directory of its own, state/ in there")
      ->type_name("DIR");
  app.add_flag("--take-over", flags.take_over,
               "Replace the running daemon, if there is one, and keep its clients and traffic");
  CLI::Option* check =
      app.add_flag("--check-config", check_only,
                   "Find what would stop a start on this machine as this user, and exit");
  app.add_flag("--syntax-only", syntax_only, "Check the file by itself, for use on any machine")
      ->needs(check);
  app.set_version_flag("--version", "wharfd " + std::string(kRelease));
  manual::AddOptions(app);
  CLI11_PARSE(app, argc, argv);

  if (flags.config_file.empty() && (check_only || access(kSystemConfigFile, F_OK) == 0)) {
    flags.config_file = kSystemConfigFile;
  }
  const absl::Status status = check_only ? CheckConfig(flags, !syntax_only) : Run(flags);
  if (!status.ok()) {
    LogFatalError(std::string(status.message()));
    return 1;
  }
  if (check_only) {
    std::cout << flags.config_file << " is valid\n";
  }
  return 0;
}

}  // namespace
}  // namespace wharf::daemon

int main(int argc, char** argv) {
  try {
    return wharf::daemon::Main(argc, argv);
  } catch (const std::exception& error) {
    wharf::daemon::LogFatalError(error.what());
    return 1;
  }
}
