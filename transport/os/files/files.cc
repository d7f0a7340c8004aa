#include "transport/os/files/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "transport/os/fd.h"

namespace wharf {

absl::Status FileError(const char* action, const std::filesystem::path& path) {
  const int cause = errno;
  return absl::ErrnoToStatus(cause, absl::StrCat("cannot ", action, " ", path.native()));
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t max_bytes) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) {
    return FileError("read", path);
  }
  std::string content;
  std::array<char, 4096> block{};
  while (content.size() <= max_bytes) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()));
    if (count < 0) {
      return FileError("read", path);
    }
    if (count == 0) {
      return content;
    }
    content.append(block.data(), static_cast<size_t>(count));
  }
  return absl::InvalidArgumentError(
      absl::StrCat(path.native(), " is too large: the limit is ", max_bytes / 1024, " KiB"));
}

absl::Status CreateFile(const std::filesystem::path& path, std::string_view content, mode_t mode) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) {
    return FileError("create", path);
  }
  ssize_t count = 0;
  while (!content.empty() &&
         (count = TEMP_FAILURE_RETRY(write(file.get(), content.data(), content.size()))) >= 0) {
    content.remove_prefix(static_cast<size_t>(count));
  }
  if (count < 0 || fsync(file.get()) != 0) {
    absl::Status error = FileError("write", path);
    unlink(path.c_str());
    return error;
  }
  return absl::OkStatus();
}

absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view content, mode_t mode) {
  const std::string draft = path.native() + ".new";
  unlink(draft.c_str());
  if (absl::Status created = CreateFile(draft, content, mode); !created.ok()) {
    return created;
  }
  if (rename(draft.c_str(), path.c_str()) != 0) {
    return FileError("replace", path);
  }
  // The new content is in place by now, so a failure here cannot be reported as "not replaced".
  const Fd directory(open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  fsync(directory.get());
  return absl::OkStatus();
}

absl::Status MakeDirectory(const std::filesystem::path& path, mode_t mode) {
  const std::filesystem::path directory = path.has_filename() ? path : path.parent_path();
  std::error_code reported_by_mkdir;
  std::filesystem::create_directories(directory.parent_path(), reported_by_mkdir);
  const bool made =
      mkdir(directory.c_str(), mode) == 0 ? chmod(directory.c_str(), mode) == 0 : errno == EEXIST;
  return made ? absl::OkStatus() : FileError("create the directory", directory);
}

}  // namespace wharf
