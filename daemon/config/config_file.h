#ifndef WHARF_DAEMON_CONFIG_CONFIG_FILE_H_
#define WHARF_DAEMON_CONFIG_CONFIG_FILE_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "proto/wharf/v1/config.pb.h"

namespace wharf::daemon {

// Both return a valid config, without the defaults, or "FILE:LINE: KEY: what is wrong".
absl::StatusOr<v1::Config> ParseConfig(const std::string& toml, const std::string& file_name);
absl::StatusOr<v1::Config> LoadConfig(const std::filesystem::path& file);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONFIG_CONFIG_FILE_H_
