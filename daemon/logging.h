#ifndef WHARF_DAEMON_LOGGING_H_
#define WHARF_DAEMON_LOGGING_H_

#include <string>
#include <string_view>

namespace wharf::daemon {

// Sends spdlog's and gRPC's messages to standard error. Each becomes one line of printable text, so
// callers can log what a client or a peer chose as it is. For the journal, a line has its priority
// and no time.
void StartLogging();

// Says why the program is about to exit, whatever the level, and before logging has started too.
void LogFatalError(std::string_view message);

// Takes a valid log.level.
void SetLogLevel(const std::string& level);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_LOGGING_H_
