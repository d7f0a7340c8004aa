#ifndef WHARF_DAEMON_DIRECTORIES_H_
#define WHARF_DAEMON_DIRECTORIES_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "transport/os/fd.h"

namespace wharf::daemon {

// A daemon's runtime and state directories, which no other can claim while this object lives. The
// kernel drops the locks when the process ends, however it ends.
struct Directories {
  std::filesystem::path runtime;
  std::filesystem::path state;
  Fd runtime_lock;
  Fd state_lock;

  // An empty argument means the default. A daemon that is not in the usual
  // runtime directory keeps its state in there, apart from that of the usual one.
  static absl::StatusOr<Directories> Find(const std::string& runtime_dir,
                                          const std::string& state_dir);
  // Makes and locks them. The error is kAlreadyExists if another daemon has one.
  absl::Status Claim();
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_DIRECTORIES_H_
