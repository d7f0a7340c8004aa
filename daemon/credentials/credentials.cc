#include "daemon/credentials/credentials.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "absl/strings/str_cat.h"
#include "transport/os/files/files.h"

namespace wharf::daemon {
namespace {

absl::Status WithWayOut(const absl::Status& error, const std::string& directory) {
  std::string way_out;
  if (absl::IsNotFound(error)) {
    way_out = absl::StrCat("; copy the cluster's credentials there, or make them with ",
                           "`wharfctl credentials create ", directory, "`");
  } else if (absl::IsPermissionDenied(error)) {
    way_out = absl::StrCat("; give them to the daemon's user: `chown -R wharf: ", directory, "`");
  }
  return {error.code(), absl::StrCat(error.message(), way_out)};
}

}  // namespace

absl::StatusOr<std::shared_ptr<LiveCredentials>> LiveCredentials::Open(
    const std::string& key, const std::filesystem::path& directory) {
  std::shared_ptr<LiveCredentials> live(new LiveCredentials({key, directory}));
  if (const absl::Status loaded = live->Load(); !loaded.ok()) {
    return absl::Status(loaded.code(), absl::StrCat(key, ": ", loaded.message()));
  }
  return live;
}

absl::Status LiveCredentials::Load() {
  const std::filesystem::path directory = report_.directory;
  Credentials found;
  for (const auto& [name, pem] :
       {std::pair(kCaFile, &found.ca_pem), std::pair(kCertificateFile, &found.certificate_pem),
        std::pair(kPrivateKeyFile, &found.private_key_pem)}) {
    absl::StatusOr<std::string> content = ReadFile(directory / name, kMaxPemBytes);
    if (!content.ok()) {
      return WithWayOut(content.status(), directory);
    }
    *pem = *std::move(content);
  }
  const bool first = in_use_.ca_pem.empty();
  if (!first && found == in_use_) {
    return absl::OkStatus();
  }
  const absl::StatusOr<absl::Time> expiry = CheckCredentials(found);
  if (!expiry.ok()) {
    return {expiry.status().code(), absl::StrCat("bad credentials in ", directory.native(), ": ",
                                                 expiry.status().message())};
  }
  if (!first) {
    spdlog::info("{}: using the new files in {}", report_.key, report_.directory);
  }
  in_use_ = std::move(found);
  report_.expiry = *expiry;
  return absl::OkStatus();
}

void LiveCredentials::Refresh() {
  const std::string before = std::exchange(report_.problem, std::string(Load().message()));
  if (!report_.problem.empty() && report_.problem != before) {
    spdlog::error("{}: keeping those in use: {}", report_.key, report_.problem);
  }
}

Credentials LiveCredentials::Get() {
  const std::scoped_lock lock(mutex_);
  Refresh();
  return in_use_;
}

CredentialsReport LiveCredentials::GetReport() {
  const std::scoped_lock lock(mutex_);
  Refresh();
  const auto allows = [](const std::filesystem::path& path, mode_t mode) {
    struct stat file{};
    return stat(path.c_str(), &file) == 0 && (file.st_mode & mode) != 0;
  };
  const std::filesystem::path directory = report_.directory;
  report_.key_is_exposed =
      allows(directory, S_IXOTH) && allows(directory / kPrivateKeyFile, S_IROTH);
  return report_;
}

}  // namespace wharf::daemon
