#ifndef WHARF_CLIENT_TOOLS_PERF_SERVER_H_
#define WHARF_CLIENT_TOOLS_PERF_SERVER_H_

#include <string>

namespace wharf::tools {

// Serves runs, each on a thread and worker of its own, until SIGINT or SIGTERM.
void Serve(const std::string& name);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_SERVER_H_
