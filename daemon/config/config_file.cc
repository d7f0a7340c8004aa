#include "daemon/config/config_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>

#include "absl/strings/str_format.h"
#include "daemon/config/settings.h"
#include "daemon/config/validate.h"
#include "daemon/config/words.h"
#include "proto/text/printable.h"
#include "transport/os/files/files.h"

namespace wharf::daemon {
namespace {

constexpr size_t kMaxConfigBytes = size_t{64} << 10;
// toml++ 3.3 recurses once for each dot in a key, without a limit, and 30,000 overflow the stack.
constexpr ptrdiff_t kMaxDots = 4096;

// Copies a TOML document into a message, and remembers where each key was.
class Reader {
 public:
  explicit Reader(v1::Config& config) : config_(config) {}

  std::optional<Problem> ReadTable(const toml::table& table, const Key& prefix) {
    for (const auto& [name, node] : table) {
      Key key = prefix;
      key.emplace_back(name.str());
      lines_[key] = name.source().begin.line;
      const absl::StatusOr<KeyType> type = Touch(config_, key);
      if (type.ok() && node.is_table() && (*type == KeyType::kTable || *type == KeyType::kEntry)) {
        if (std::optional<Problem> problem = ReadTable(*node.as_table(), key)) {
          return problem;
        }
      } else if (const absl::Status read = type.ok() ? ReadValue(node, key, *type) : type.status();
                 !read.ok()) {
        return Problem{.key = key, .message = std::string(read.message())};
      }
    }
    return std::nullopt;
  }

  // Of the key or, if a default is at fault, of the nearest table around it.
  toml::source_index LineOf(Key key) {
    while (!key.empty() && !lines_.contains(key)) {
      key.pop_back();
    }
    return lines_[key];
  }

 private:
  absl::Status ReadValue(const toml::node& node, const Key& key, KeyType type) {
    switch (type) {
      case KeyType::kTable:
      case KeyType::kEntry:
        return Invalid("expected a table, as in [", FormatKey(key), "]");
      case KeyType::kBool:
        return node.is_boolean() ? Assign(config_, key, node.as_boolean()->get() ? "true" : "false")
                                 : Invalid("expected true or false, without quotes");
      case KeyType::kInteger:
        return node.is_integer() ? Assign(config_, key, absl::StrCat(node.as_integer()->get()))
                                 : Invalid("expected an integer, without quotes");
      case KeyType::kDuration:
        // Assign() explains that a number lacks its unit.
        if (const std::optional<double> number = node.value<double>()) {
          return Assign(config_, key, absl::StrFormat("%.15g", *number));
        }
        [[fallthrough]];
      case KeyType::kString:
        return node.is_string() ? Assign(config_, key, node.as_string()->get())
                                : Invalid("expected a string, in quotes");
      case KeyType::kList:
        break;
    }
    // Users and groups can be numbers.
    const auto is_item = [](const toml::node& item) {
      return item.is_integer() ||
             (item.is_string() && item.as_string()->get().find(',') == std::string::npos);
    };
    if (!node.is_array() || node.as_array()->empty() ||
        !std::all_of(node.as_array()->begin(), node.as_array()->end(), is_item)) {
      return Invalid("expected a list of one or more strings, as in [\"a\", \"b\"]");
    }
    absl::Status status;
    for (const toml::node& item : *node.as_array()) {
      status.Update(Assign(
          config_, key,
          item.is_string() ? item.as_string()->get() : absl::StrCat(item.as_integer()->get())));
    }
    return status;
  }

  v1::Config& config_;
  std::map<Key, toml::source_index> lines_;
};

}  // namespace

absl::StatusOr<v1::Config> ParseConfig(const std::string& toml, const std::string& file_name) {
  if (toml.size() > kMaxConfigBytes) {
    return Invalid(file_name, " is too large: the limit is ", kMaxConfigBytes / 1024, " KiB");
  }
  if (toml.find('\0') != std::string::npos) {
    return Invalid(file_name, " has NUL bytes, as UTF-16 and binary files do; save it as UTF-8");
  }
  if (std::ranges::count(toml, '.') > kMaxDots) {
    return Invalid(file_name, " has more than ", kMaxDots, " dots; no config needs so many");
  }
  toml::table document;
  try {
    document = toml::parse(std::string_view(toml));
  } catch (const toml::parse_error& error) {
    return Invalid(file_name, ":", error.source().begin.line, ": ", Printable(error.description()));
  }

  v1::Config config;
  Reader reader(config);
  std::optional<Problem> problem = reader.ReadTable(document, {});
  if (!problem) {
    problem = Validate(config);
  }
  if (problem) {
    return Invalid(file_name, ":", reader.LineOf(problem->key), ": ", FormatKey(problem->key), ": ",
                   problem->message);
  }
  return config;
}

absl::StatusOr<v1::Config> LoadConfig(const std::filesystem::path& file) {
  const absl::StatusOr<std::string> toml = ReadFile(file, kMaxConfigBytes);
  if (!toml.ok()) {
    return toml.status();
  }
  return ParseConfig(*toml, file);
}

}  // namespace wharf::daemon
