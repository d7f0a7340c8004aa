// What each kind of change makes of a policy. A policy here is Settings without the defaults.
#ifndef WHARF_DAEMON_CONTROL_POLICY_CHANGE_H_
#define WHARF_DAEMON_CONTROL_POLICY_CHANGE_H_

#include "absl/status/statusor.h"
#include "daemon/config/settings.h"
#include "proto/wharf/v1/control.pb.h"

namespace wharf::daemon {

// Leaves out the keys of the built-in entries themselves, which say nothing.
Settings ToSettings(const v1::Policy& policy);
// Fails unless the policy is valid.
absl::StatusOr<v1::Policy> ToPolicy(const Settings& settings);

absl::StatusOr<Settings> Updated(Settings current, const v1::ChangePolicyRequest::Update& update);
absl::StatusOr<Settings> Edited(Settings current, const Settings& file,
                                const v1::ChangePolicyRequest::Edit& edit);
// Takes over each key that differs between the two files, and keeps the live changes to all others.
// A class or tenant that has left the file takes its live values with it.
Settings Rebased(Settings current, const Settings& old_file, const Settings& new_file);

// In effect: a key that is unset has its default.
google::protobuf::RepeatedPtrField<v1::Difference> Differences(const Settings& before,
                                                               const Settings& after);
v1::Setting::Origin OriginOf(const Key& key, const Settings& current, const Settings& file);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONTROL_POLICY_CHANGE_H_
