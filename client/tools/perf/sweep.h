#ifndef WHARF_CLIENT_TOOLS_PERF_SWEEP_H_
#define WHARF_CLIENT_TOOLS_PERF_SWEEP_H_

#include <ostream>
#include <string>
#include <string_view>

#include "client/tools/perf/plan.h"

namespace wharf::tools {

// Runs the plan at sizes from 8 bytes to 4 MiB, and prints a row for each as it comes. The plan's
// count, if it has one, is the most for any size.
void Sweep(std::ostream& out, std::string_view test, const Plan& plan, const std::string& address,
           const std::string& traffic_class);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_SWEEP_H_
