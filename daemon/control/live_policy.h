#ifndef WHARF_DAEMON_CONTROL_LIVE_POLICY_H_
#define WHARF_DAEMON_CONTROL_LIVE_POLICY_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "daemon/config/settings.h"
#include "proto/wharf/v1/control.pb.h"

namespace wharf::daemon {

// The policy in force: the config file's, and the live changes made to it. A change is checked
// whole, then stored, then published, so what anyone has seen in force survives a crash.
// Every method is safe from any thread.
class LivePolicy {
 public:
  // Called with the lock held, which keeps revisions in order, and never from Open().
  struct Hooks {
    // The keys of the classes and tenants that cannot be deleted now.
    std::function<std::set<Key>()> in_use = [] { return std::set<Key>(); };
    // Whether this machine can carry out a valid policy.
    std::function<absl::Status(const v1::Policy&)> check = [](const v1::Policy&) {
      return absl::OkStatus();
    };
    // Gets the policy with its defaults, and its revision.
    std::function<void(const v1::Policy&, uint64_t)> publish = [](const v1::Policy&, uint64_t) {};
  };

  // The caller holds the lock of `state_dir`. `file` is the config file's policy. If that
  // conflicts with a live value, the stored policy stays in force, as after a failed Reload().
  static absl::StatusOr<std::unique_ptr<LivePolicy>> Open(const std::filesystem::path& state_dir,
                                                          const v1::Policy& file, Hooks hooks);
  // Whether Open() would succeed. It needs no lock, and writes nothing.
  static absl::Status Check(const std::filesystem::path& state_dir, const v1::Policy& file);

  v1::PolicyState Get() const;
  v1::PolicyHistory History() const;

  absl::StatusOr<v1::PolicyRevision> Change(const v1::ChangePolicyRequest& request);
  // Each key that has changed in the config file loses its live value.
  absl::Status Reload(const v1::Policy& file);

 private:
  explicit LivePolicy(std::filesystem::path path) : path_(std::move(path)) {}

  const v1::StoredPolicy::Entry& current() const { return *stored_.history().rbegin(); }
  uint64_t current_revision() const { return current().revision().revision(); }
  absl::StatusOr<Settings> Propose(const v1::ChangePolicyRequest& request) const;
  // The next entry of the history. It has the current revision if `settings` are in force already.
  absl::StatusOr<v1::StoredPolicy::Entry> Prepare(const Settings& settings,
                                                  const std::string& cause) const;
  absl::StatusOr<v1::StoredPolicy::Entry> PrepareReload(const v1::Policy& file) const;
  absl::Status Commit(const v1::StoredPolicy::Entry& entry, const v1::Policy& file);

  const std::filesystem::path path_;
  Hooks hooks_;
  mutable std::mutex mutex_;
  v1::StoredPolicy stored_;  // Its history is never empty.
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONTROL_LIVE_POLICY_H_
