// `wharfctl credentials`. It needs no daemon, and overwrites nothing.
#include "proto/credentials/credentials.h"

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/tools/wharfctl/commands.h"
#include "transport/os/files/files.h"

namespace wharf::ctl {
namespace {

namespace fs = std::filesystem;

class PemFiles {
 public:
  void Add(const fs::path& path, const std::string& pem, mode_t mode) {
    files_.push_back({path, pem, mode});
  }
  void Add(const fs::path& into, const Credentials& from, const char* key_file = kPrivateKeyFile,
           const char* certificate_file = kCertificateFile) {
    Add(into / key_file, from.private_key_pem, 0600);
    Add(into / certificate_file, from.certificate_pem, 0644);
    Add(into / kCaFile, from.ca_pem, 0644);
  }

  // They all lie in or below `directory`. Returns `advice` as part of the news.
  Output Write(const fs::path& directory, const char* advice) const {
    for (const File& file : files_) {
      if (fs::exists(file.path)) {
        return absl::AlreadyExistsError(
            absl::StrCat(file.path.native(), " already exists, and may be in use; ",
                         "choose another directory or remove the old files first"));
      }
    }
    absl::Status status = MakeDirectory(directory, 0700);
    for (const File& file : files_) {
      status = status.ok() ? MakeDirectory(file.path.parent_path(), 0700) : status;
      status = status.ok() ? CreateFile(file.path, file.pem, file.mode) : status;
    }
    if (!status.ok()) {
      return status;
    }
    return absl::StrCat("Created credentials in ", directory.native(), ". ", advice, "\n");
  }

 private:
  struct File {
    fs::path path;
    std::string pem;
    mode_t mode;
  };

  std::vector<File> files_;
};

}  // namespace

Output WriteCredentials(const Arguments& arguments) {
  Credentials of_operator;
  const absl::StatusOr<Credentials> credentials =
      CreateCredentials(arguments.for_admin ? &of_operator : nullptr);
  if (!credentials.ok()) {
    return credentials.status();
  }
  const fs::path directory = arguments.path;
  PemFiles files;
  if (!arguments.for_admin) {
    files.Add(directory, *credentials);
    return files.Write(directory,
                       "Copy the directory to each node, and name it in node.credentials.");
  }
  files.Add(directory / "node", *credentials);
  files.Add(directory / "operator", of_operator, kOperatorKeyFile, kOperatorCertificateFile);
  return files.Write(directory,
                     "Copy node/ to each node, and name it in node.admin_credentials. Keep "
                     "operator/ off the nodes, and give it to `wharfctl --credentials`.");
}

Output WriteAuthority(const Arguments& arguments) {
  const absl::StatusOr<Authority> authority = CreateAuthority();
  if (!authority.ok()) {
    return authority.status();
  }
  const fs::path directory = arguments.path;
  PemFiles files;
  files.Add(directory / kCaKeyFile, authority->private_key_pem, 0600);
  files.Add(directory / kCaFile, authority->ca_pem, 0644);
  return files.Write(directory,
                     "Keep it off the nodes, and run `wharfctl credentials issue` for each.");
}

Output WriteNodeCredentials(const Arguments& arguments) {
  const fs::path from = arguments.authority_dir;
  const absl::StatusOr<std::string> ca = ReadFile(from / kCaFile, kMaxPemBytes);
  const absl::StatusOr<std::string> key = ca.ok() ? ReadFile(from / kCaKeyFile, kMaxPemBytes) : ca;
  if (!key.ok()) {
    return absl::Status(key.status().code(),
                        absl::StrCat(key.status().message(),
                                     "; `wharfctl credentials authority DIR` makes an authority"));
  }
  const absl::StatusOr<Credentials> credentials =
      IssueCredentials({*ca, *key}, arguments.node_name, arguments.days);
  if (!credentials.ok()) {
    return credentials.status();
  }
  PemFiles files;
  files.Add(arguments.path, *credentials);
  return files.Write(arguments.path, "Copy its files to that node's node.credentials.");
}

}  // namespace wharf::ctl
