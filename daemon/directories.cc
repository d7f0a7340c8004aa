#include "daemon/directories.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "proto/runtime_dir.h"
#include "transport/os/files/files.h"

namespace wharf::daemon {
namespace {

namespace fs = std::filesystem;

// Empty if the variable is.
fs::path FromEnvironment(const char* variable, const char* below = nullptr) {
  const char* value = secure_getenv(variable);
  if (value == nullptr || *value == 0) {
    return {};
  }
  return below == nullptr ? value : fs::path(value) / below;
}

fs::path FirstOf(const fs::path& wanted, const fs::path& fallback) {
  return wanted.empty() ? fallback : wanted;
}

fs::path UsualRuntimeDir() {
  return geteuid() == 0 ? kSystemRuntimeDir : FromEnvironment("XDG_RUNTIME_DIR", "wharf");
}

fs::path UsualStateDir() {
  return geteuid() == 0 ? "/var/lib/wharf"
                        : FirstOf(FromEnvironment("XDG_STATE_HOME", "wharf"),
                                  FromEnvironment("HOME", ".local/state/wharf"));
}

// The lock is on a private file, since any user could lock a directory. The file is never removed:
// that would let two daemons lock two files of one name.
absl::Status Lock(const fs::path& directory, mode_t mode, const char* role, Fd& lock) {
  if (absl::Status made = MakeDirectory(directory, mode); !made.ok()) {
    return made;
  }
  const fs::path file = directory / absl::StrCat(role, ".lock");
  lock = Fd(open(file.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
    return absl::OkStatus();
  }
  if (errno != EWOULDBLOCK) {
    return FileError("lock", file);
  }
  return absl::AlreadyExistsError(
      absl::StrCat("another wharfd is already running in ", directory.native(),
                   "; stop it, use --take-over, or give this one ", "another --", role, "-dir"));
}

}  // namespace

absl::StatusOr<Directories> Directories::Find(const std::string& runtime_dir,
                                              const std::string& state_dir) {
  Directories found;
  found.runtime =
      FirstOf(runtime_dir, FirstOf(FromEnvironment("WHARF_RUNTIME_DIR"), UsualRuntimeDir()));
  if (found.runtime.empty()) {
    return absl::FailedPreconditionError(
        "no runtime directory: use --runtime-dir, or set WHARF_RUNTIME_DIR or XDG_RUNTIME_DIR");
  }
  const bool usual = found.runtime / "" == UsualRuntimeDir() / "";
  found.state = FirstOf(state_dir, FirstOf(usual ? UsualStateDir() : "", found.runtime / "state"));

  constexpr size_t kMaxSocketPathBytes = sizeof(sockaddr_un::sun_path) - 1;
  const std::string longest = found.runtime / kControlSocket;
  if (longest.size() > kMaxSocketPathBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the socket path ", longest, " is too long: ", longest.size(), " bytes, of at most ",
        kMaxSocketPathBytes, "; choose a shorter runtime directory"));
  }

  return found;
}

absl::Status Directories::Claim() {
  const absl::Status status = Lock(runtime, 0755, "runtime", runtime_lock);
  return status.ok() ? Lock(state, 0700, "state", state_lock) : status;
}

}  // namespace wharf::daemon
