// A config message seen as keys with values in text. It is all done by reflection, so a new field
// needs only its line in the schema and its check in validate.cc.
#ifndef WHARF_DAEMON_CONFIG_SETTINGS_H_
#define WHARF_DAEMON_CONFIG_SETTINGS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace google::protobuf {
class Duration;
class Message;
}  // namespace google::protobuf

namespace wharf::daemon {

// Field names and map keys, from the root down: {"qos", "classes", "gold", "dscp"}.
using Key = std::vector<std::string>;

// Every value that is set. A map entry has a key of its own, since it can exist while empty.
using Settings = std::map<Key, std::string>;
inline constexpr const char* kEntryValue = "{}";

// Parts are joined by dots. One with a dot in it is in double quotes or, as in a field mask,
// backticks.
absl::StatusOr<Key> ParseKey(const std::string& text);
std::string FormatKey(const Key& key);

enum class KeyType { kTable, kEntry, kBool, kInteger, kString, kDuration, kList };

// Makes the tables and entries on the way to `key`. The error names the nearest valid key.
absl::StatusOr<KeyType> Touch(google::protobuf::Message& root, const Key& key);
// Sets a value, or adds to a list: `a,b` or `["a", "b"]`. Checks its form, but not its range.
absl::Status Assign(google::protobuf::Message& root, const Key& key, const std::string& text);

Settings Flatten(const google::protobuf::Message& message);
absl::Status Unflatten(const Settings& settings, google::protobuf::Message& root);

// The longest Duration that protobuf allows stands for "inf".
absl::Duration ToDuration(const google::protobuf::Duration& duration);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONFIG_SETTINGS_H_
