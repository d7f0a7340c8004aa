#ifndef WHARF_CLIENT_TOOLS_PERF_REPORT_H_
#define WHARF_CLIENT_TOOLS_PERF_REPORT_H_

#include <ostream>
#include <string_view>

#include "client/tools/perf/measure.h"
#include "client/tools/perf/plan.h"

namespace wharf::tools {

void PrintText(std::ostream& out, std::string_view test, const Plan& plan, const Result& result);

// One flat object, on one line.
void PrintJson(std::ostream& out, std::string_view test, const Plan& plan, const Result& result);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_REPORT_H_
