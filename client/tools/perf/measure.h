#ifndef WHARF_CLIENT_TOOLS_PERF_MEASURE_H_
#define WHARF_CLIENT_TOOLS_PERF_MEASURE_H_

#include <string>
#include <vector>

#include "client/tools/perf/plan.h"

namespace wharf::tools {

struct Figure {
  const char* key;  // It ends in the unit.
  double value;
};

struct Result {
  std::string transport;
  std::string traffic_class;
  std::vector<Figure> figures;
  std::string gpu_path{};  // How most of the client's device memory moved.
};

// Attaches, and runs the plan against the server at `address`.
Result Measure(const Plan& plan, const std::string& address, const std::string& traffic_class);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_MEASURE_H_
