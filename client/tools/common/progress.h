#ifndef WHARF_CLIENT_TOOLS_COMMON_PROGRESS_H_
#define WHARF_CLIENT_TOOLS_COMMON_PROGRESS_H_

#include <functional>
#include <string>
#include <thread>

namespace wharf::tools {

// If standard error is a terminal, keeps a line there up to date until the result is destroyed, and
// then erases it. `describe` gets the seconds so far, on another thread.
std::jthread ShowProgress(std::function<std::string(double seconds)> describe);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_COMMON_PROGRESS_H_
