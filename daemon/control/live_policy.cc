#include "daemon/control/live_policy.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/time_util.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "daemon/config/config_file.h"
#include "daemon/config/validate.h"
#include "daemon/config/words.h"
#include "daemon/control/policy_change.h"
#include "transport/os/files/files.h"

namespace wharf::daemon {
namespace {

using google::protobuf::util::TimeUtil;
using Request = v1::ChangePolicyRequest;
using Entry = v1::StoredPolicy::Entry;

constexpr const char* kStateFile = "policy.json";
constexpr uint32_t kFormatVersion = 1;
constexpr int kKeptRevisions = 32;
constexpr size_t kMaxStateBytes = size_t{16} << 20;

absl::StatusOr<v1::StoredPolicy> ReadState(const std::filesystem::path& path) {
  const absl::StatusOr<std::string> json = ReadFile(path, kMaxStateBytes);
  if (!json.ok()) {
    return json.status();
  }
  const auto unusable = [&](const auto&... cause) {
    return absl::DataLossError(
        absl::StrCat(path.native(), cause..., "; remove it to start from the config file alone"));
  };
  // A later release may have added keys, and a node must survive being downgraded.
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  v1::StoredPolicy stored;
  const bool parsed = google::protobuf::util::JsonStringToMessage(*json, &stored, options).ok();
  if (stored.format_version() > kFormatVersion) {
    return unusable(" has format ", stored.format_version(), ", and this wharfd reads format ",
                    kFormatVersion);
  }
  if (!parsed || stored.history().empty() || Validate(stored.history().rbegin()->policy())) {
    return unusable(" is damaged");
  }
  return stored;
}

}  // namespace

absl::StatusOr<std::unique_ptr<LivePolicy>> LivePolicy::Open(const std::filesystem::path& state_dir,
                                                             const v1::Policy& file, Hooks hooks) {
  std::unique_ptr<LivePolicy> live(new LivePolicy(state_dir / kStateFile));
  if (absl::StatusOr<v1::StoredPolicy> stored = ReadState(live->path_); stored.ok()) {
    live->stored_ = *std::move(stored);
  } else if (absl::IsNotFound(stored.status())) {
    *live->stored_.mutable_file() = file;
    Entry& first = *live->stored_.add_history();
    *first.mutable_policy() = file;
    first.mutable_revision()->set_revision(1);
    *first.mutable_revision()->mutable_time() = TimeUtil::GetCurrentTime();
    first.mutable_revision()->set_cause("file");
  } else {
    return stored.status();
  }
  // Only a running daemon can unset a live value. Dropping it here could lift a restriction.
  if (absl::Status loaded = live->Reload(file); absl::IsFailedPrecondition(loaded)) {
    spdlog::error("keeping the last policy: {}", std::string(loaded.message()));
  } else if (!loaded.ok()) {
    return loaded;
  }
  live->hooks_ = std::move(hooks);
  return live;
}

absl::Status LivePolicy::Check(const std::filesystem::path& state_dir, const v1::Policy& file) {
  LivePolicy live(state_dir / kStateFile);
  absl::StatusOr<v1::StoredPolicy> stored = ReadState(live.path_);
  if (!stored.ok()) {
    return absl::IsNotFound(stored.status()) ? absl::OkStatus() : stored.status();
  }
  live.stored_ = *std::move(stored);
  return live.PrepareReload(file).status();
}

v1::PolicyState LivePolicy::Get() const {
  const std::scoped_lock lock(mutex_);
  const Settings file = ToSettings(stored_.file());
  const Settings in_force = ToSettings(current().policy());
  v1::PolicyState state;
  state.set_revision(current_revision());
  *state.mutable_policy() = WithDefaults(current().policy());
  *state.mutable_overrides() = Differences(file, in_force);
  for (const auto& [key, value] : Flatten(state.policy())) {
    v1::Setting& setting = *state.add_settings();
    setting.set_key(FormatKey(key));
    setting.set_value(value);
    setting.set_origin(OriginOf(key, in_force, file));
  }
  return state;
}

v1::PolicyHistory LivePolicy::History() const {
  const std::scoped_lock lock(mutex_);
  v1::PolicyHistory history;
  for (const Entry& entry : stored_.history()) {
    *history.add_revisions() = entry.revision();
  }
  return history;
}

absl::StatusOr<v1::PolicyRevision> LivePolicy::Change(const Request& request) {
  const std::scoped_lock lock(mutex_);
  const uint64_t revision = current_revision();
  if (request.has_expected_revision() && request.expected_revision() != revision) {
    return absl::AbortedError(absl::StrCat("the policy is at revision ", revision, ", not ",
                                           request.expected_revision(), "; read it again"));
  }
  const absl::StatusOr<Settings> settings = Propose(request);
  if (!settings.ok()) {
    return settings.status();
  }
  absl::StatusOr<Entry> entry =
      Prepare(*settings, Request::descriptor()->FindFieldByNumber(request.change_case())->name());
  if (!entry.ok()) {
    return entry.status();
  }
  if (request.validate_only()) {
    entry->mutable_revision()->set_revision(revision);
  } else if (absl::Status committed = Commit(*entry, stored_.file()); !committed.ok()) {
    return committed;
  }
  return entry->revision();
}

absl::StatusOr<Entry> LivePolicy::PrepareReload(const v1::Policy& file) const {
  const Settings rebased =
      Rebased(ToSettings(current().policy()), ToSettings(stored_.file()), ToSettings(file));
  if (const absl::Status valid = ToPolicy(rebased).status(); !valid.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the config file conflicts with the live changes in ", path_.native(), " (",
        valid.message(), "); see `wharfctl policy diff`, unset the live value, and send SIGHUP"));
  }
  return Prepare(rebased, "file");
}

absl::Status LivePolicy::Reload(const v1::Policy& file) {
  const std::scoped_lock lock(mutex_);
  const absl::StatusOr<Entry> entry = PrepareReload(file);
  return entry.ok() ? Commit(*entry, file) : entry.status();
}

absl::StatusOr<Settings> LivePolicy::Propose(const Request& request) const {
  switch (request.change_case()) {
    case Request::kUpdate:
      return Updated(ToSettings(current().policy()), request.update());
    case Request::kEdit:
      return Edited(ToSettings(current().policy()), ToSettings(stored_.file()), request.edit());
    case Request::kApply: {
      const absl::StatusOr<v1::Config> config =
          ParseConfig(request.apply().toml(), request.apply().file_name());
      if (!config.ok()) {
        return config.status();
      }
      return ToSettings(config->policy());
    }
    case Request::kRollback: {
      const uint64_t oldest = stored_.history(0).revision().revision();
      const uint64_t newest = current_revision();
      const uint64_t wanted =
          request.rollback().has_revision() ? request.rollback().revision() : newest - 1;
      for (const Entry& entry : stored_.history()) {
        if (entry.revision().revision() == wanted) {
          return ToSettings(entry.policy());
        }
      }
      return Invalid("no such revision to return to: the history holds ", oldest, " to ", newest);
    }
    case Request::CHANGE_NOT_SET:
      break;
  }
  return Invalid("the request names no change: set update, edit, apply or rollback");
}

absl::StatusOr<Entry> LivePolicy::Prepare(const Settings& settings,
                                          const std::string& cause) const {
  const absl::StatusOr<v1::Policy> policy = ToPolicy(settings);
  if (!policy.ok()) {
    return policy.status();
  }
  const Settings before = ToSettings(current().policy());
  const Settings after = ToSettings(*policy);
  for (const Key& key : hooks_.in_use()) {
    if (before.contains(key) && !after.contains(key)) {
      return absl::FailedPreconditionError(absl::StrCat(
          FormatKey(key), key.front() == "qos"
                              ? ": the class is in use; first move or close its endpoints "
                                "(`wharfctl endpoints`)"
                              : ": the tenant is in use; first stop or evict its clients "
                                "(`wharfctl clients`)"));
    }
  }
  if (absl::Status checked = hooks_.check(*policy); !checked.ok()) {
    return checked;
  }
  Entry entry;
  *entry.mutable_policy() = *policy;
  v1::PolicyRevision& revision = *entry.mutable_revision();
  revision.set_revision(current_revision() + (before == after ? 0 : 1));
  *revision.mutable_time() = TimeUtil::GetCurrentTime();
  revision.set_cause(cause);
  *revision.mutable_differences() = Differences(before, after);
  return entry;
}

absl::Status LivePolicy::Commit(const Entry& entry, const v1::Policy& file) {
  const v1::PolicyRevision& revision = entry.revision();
  const bool is_new = revision.revision() != current_revision();
  v1::StoredPolicy next = stored_;
  next.set_format_version(kFormatVersion);
  *next.mutable_file() = file;
  if (is_new) {
    *next.add_history() = entry;
  }
  next.mutable_history()->DeleteSubrange(0, std::max(0, next.history_size() - kKeptRevisions));

  std::string json;
  // What is too large to be read again would keep the daemon from starting.
  while (json.empty() || json.size() > kMaxStateBytes) {
    if (!json.empty() && next.history_size() == 1) {
      return Invalid("the policy is too large to store");
    }
    next.mutable_history()->DeleteSubrange(0, json.empty() ? 0 : next.history_size() / 2);
    json.clear();
    if (const auto written = google::protobuf::util::MessageToJsonString(next, &json);
        !written.ok()) {
      return absl::InternalError(written.ToString());
    }
  }
  if (const absl::Status saved = ReplaceFile(path_, json, 0600); !saved.ok()) {
    return absl::InternalError(absl::StrCat("the policy is unchanged: ", saved.message()));
  }
  stored_ = std::move(next);

  for (const v1::Difference& difference : revision.differences()) {
    spdlog::info("policy revision {} ({}): {}: {} -> {}", revision.revision(), revision.cause(),
                 difference.key(), difference.before().empty() ? "unset" : difference.before(),
                 difference.after().empty() ? "unset" : difference.after());
  }
  if (!revision.differences().empty()) {
    hooks_.publish(WithDefaults(entry.policy()), revision.revision());
  }
  return absl::OkStatus();
}

}  // namespace wharf::daemon
