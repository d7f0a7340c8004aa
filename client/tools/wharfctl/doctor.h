// `wharfctl doctor`: from a symptom to its cause.
#ifndef WHARF_CLIENT_TOOLS_WHARFCTL_DOCTOR_H_
#define WHARF_CLIENT_TOOLS_WHARFCTL_DOCTOR_H_

#include <string>

#include "wharf/control.h"

namespace wharf::ctl {

using Finding = v1::Diagnosis::Finding;

// An empty `fix` is for a finding that is fine.
void AddFinding(v1::Diagnosis& diagnosis, Finding::Level level, const char* check,
                const std::string& text, const std::string& fix = "");

// What this process can see of the machine and of the daemon's sockets.
void ExamineAccess(const std::string& runtime_dir, v1::Diagnosis& diagnosis);
// `is_local`: the daemon runs on this machine.
void ExamineNode(const v1::NodeStatus& status, const v1::DeviceList& devices, bool is_local,
                 v1::Diagnosis& diagnosis);
// Probes the peer in each class.
void ExaminePath(const ControlClient& client, const std::string& address, v1::Diagnosis& diagnosis);

}  // namespace wharf::ctl

#endif  // WHARF_CLIENT_TOOLS_WHARFCTL_DOCTOR_H_
