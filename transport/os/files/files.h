// Small files, read and written whole. Each error names the file.
#ifndef WHARF_TRANSPORT_OS_FILES_FILES_H_
#define WHARF_TRANSPORT_OS_FILES_FILES_H_

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace wharf {

// "cannot ACTION PATH: " and the text of errno.
absl::Status FileError(const char* action, const std::filesystem::path& path);

// Gives up as soon as it has seen more than `max_bytes`.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, size_t max_bytes);

// Fails if the file exists.
absl::Status CreateFile(const std::filesystem::path& path, std::string_view content, mode_t mode);

// After an error or a crash, the file holds all of its old content or all of the new.
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view content, mode_t mode);

// Makes the directory with exactly `mode`, and its missing parents. One that exists is left alone.
absl::Status MakeDirectory(const std::filesystem::path& path, mode_t mode);

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_FILES_FILES_H_
