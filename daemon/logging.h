#ifndef WHARF_DAEMON_LOGGING_H_
#define WHARF_DAEMON_LOGGING_H_

#include <string>

namespace wharf::daemon {

// Sends spdlog's and gRPC's messages to standard error. Each becomes one line of printable text, so
// callers can log what a client or a peer chose as it is.
void StartLogging();

// Takes a valid log.level.
void SetLogLevel(const std::string& level);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_LOGGING_H_
