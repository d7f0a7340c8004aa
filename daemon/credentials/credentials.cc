#include "daemon/credentials/credentials.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/os/files/files.h"

namespace wharf::daemon {

absl::StatusOr<Credentials> LoadCredentials(const std::filesystem::path& directory) {
  constexpr size_t kMaxPemBytes = size_t{1} << 20;
  Credentials credentials;
  for (const auto& [name, pem] : {std::pair(kCaFile, &credentials.ca_pem),
                                  std::pair(kCertificateFile, &credentials.certificate_pem),
                                  std::pair(kPrivateKeyFile, &credentials.private_key_pem)}) {
    absl::StatusOr<std::string> content = ReadFile(directory / name, kMaxPemBytes);
    if (absl::IsNotFound(content.status())) {
      return absl::NotFoundError(absl::StrCat(
          content.status().message(),
          "; copy the cluster's credentials there, or make them with `wharfctl credentials create ",
          directory.native(), "`"));
    }
    if (!content.ok()) {
      return content.status();
    }
    *pem = *std::move(content);
  }
  if (const absl::Status checked = CheckCredentials(credentials); !checked.ok()) {
    return absl::Status(checked.code(), absl::StrCat("bad credentials in ", directory.native(),
                                                     ": ", checked.message()));
  }
  return credentials;
}

}  // namespace wharf::daemon
