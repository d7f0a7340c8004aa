#include "daemon/control/policy_change.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "daemon/config/validate.h"
#include "daemon/config/words.h"

namespace wharf::daemon {
namespace {

struct TypedKey {
  Key key;
  KeyType type;
};

// Takes a key as the config file spells it too, under "policy".
absl::StatusOr<TypedKey> ParsePolicyKey(const std::string& text) {
  absl::StatusOr<Key> key = ParseKey(text);
  if (!key.ok()) {
    return key.status();
  }
  if (key->front() == "node") {
    return Invalid(FormatKey(*key), ": [node] cannot change live; edit the file and restart");
  }
  if (key->front() == "policy") {
    key->erase(key->begin());
  }
  v1::Policy scratch;
  const absl::StatusOr<KeyType> type = Touch(scratch, *key);
  if (!type.ok()) {
    return Invalid(FormatKey(*key), ": ", type.status().message());
  }
  return TypedKey{.key = *std::move(key), .type = *type};
}

// Makes `settings` agree with `source` at `root` and under it.
void Replace(Settings& settings, const Key& root, const Settings& source) {
  const auto is_under_root = [&](const auto& setting) {
    return std::ranges::mismatch(root, setting.first).in1 == root.end();
  };
  std::erase_if(settings, is_under_root);
  std::ranges::copy_if(source, std::inserter(settings, settings.end()), is_under_root);
}

std::string ValueOf(const Settings& settings, const Key& key, const std::string& fallback = "") {
  const auto found = settings.find(key);
  return found == settings.end() ? fallback : found->second;
}

std::set<Key> KeysThatDiffer(const Settings& first, const Settings& second) {
  Settings unequal;
  std::ranges::set_symmetric_difference(first, second, std::inserter(unequal, unequal.end()));
  std::set<Key> keys;
  for (const auto& [key, value] : unequal) {
    keys.insert(key);
  }
  return keys;
}

}  // namespace

Settings ToSettings(const v1::Policy& policy) {
  Settings settings = Flatten(policy);
  std::erase_if(settings, [](const auto& setting) {
    return ValueOf(DefaultPolicy(), setting.first) == kEntryValue;
  });
  return settings;
}

absl::StatusOr<v1::Policy> ToPolicy(const Settings& settings) {
  v1::Policy policy;
  if (absl::Status read = Unflatten(settings, policy); !read.ok()) {
    return read;
  }
  if (const std::optional<Problem> problem = Validate(policy)) {
    return Invalid(FormatKey(problem->key), ": ", problem->message);
  }
  return policy;
}

absl::StatusOr<Settings> Updated(Settings current, const v1::ChangePolicyRequest::Update& update) {
  if (update.update_mask().paths().empty()) {
    return Invalid("update_mask is empty; name the keys to change, or \"*\" for all");
  }
  const Settings source = ToSettings(update.policy());
  for (const std::string& path : update.update_mask().paths()) {
    const absl::StatusOr<TypedKey> root = ParsePolicyKey(path == "*" ? "policy" : path);
    if (!root.ok()) {
      return root.status();
    }
    Replace(current, root->key, source);
  }
  return current;
}

absl::StatusOr<Settings> Edited(Settings current, const Settings& file,
                                const v1::ChangePolicyRequest::Edit& edit) {
  for (const std::string& text : edit.unset()) {
    const absl::StatusOr<TypedKey> root = ParsePolicyKey(text);
    if (!root.ok()) {
      return root.status();
    }
    const bool deletes = root->type == KeyType::kEntry;
    if (deletes && DefaultPolicy().contains(root->key)) {
      return Invalid(FormatKey(root->key),
                     ": this is built in, and cannot be deleted; unset its keys");
    }
    if (deletes && !current.contains(root->key)) {
      return Invalid(FormatKey(root->key), ": there is no such ",
                     root->key.front() == "qos" ? "class" : "entry");
    }
    Replace(current, root->key, deletes ? Settings() : file);
  }

  std::set<Key> seen;
  for (const v1::Setting& setting : edit.set()) {
    const absl::StatusOr<TypedKey> target = ParsePolicyKey(setting.key());
    if (!target.ok()) {
      return target.status();
    }
    if (!seen.insert(target->key).second) {
      return Invalid(FormatKey(target->key), ": set twice");
    }
    current[target->key] = setting.value();
  }
  return current;
}

Settings Rebased(Settings current, const Settings& old_file, const Settings& new_file) {
  for (const Key& key : KeysThatDiffer(old_file, new_file)) {
    if (new_file.contains(key)) {
      current[key] = new_file.at(key);
    } else {
      Replace(current, key, {});
    }
  }
  return current;
}

google::protobuf::RepeatedPtrField<v1::Difference> Differences(const Settings& before,
                                                               const Settings& after) {
  google::protobuf::RepeatedPtrField<v1::Difference> differences;
  for (const Key& key : KeysThatDiffer(before, after)) {
    const std::string fallback = ValueOf(DefaultPolicy(), key);
    v1::Difference difference;
    difference.set_key(FormatKey(key));
    difference.set_before(ValueOf(before, key, fallback));
    difference.set_after(ValueOf(after, key, fallback));
    if (difference.before() != difference.after()) {
      differences.Add(std::move(difference));
    }
  }
  return differences;
}

v1::Setting::Origin OriginOf(const Key& key, const Settings& current, const Settings& file) {
  if (ValueOf(current, key) != ValueOf(file, key)) {
    return v1::Setting::ORIGIN_LIVE;
  }
  return file.contains(key) ? v1::Setting::ORIGIN_FILE : v1::Setting::ORIGIN_DEFAULT;
}

}  // namespace wharf::daemon
