#include "daemon/logging.h"

#include <grpc/support/log.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/log_limiter.h"
#include "proto/text/printable.h"

namespace wharf::daemon {
namespace {

class PrintableMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    line.append(Printable({message.payload.data(), message.payload.size()}));
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<PrintableMessage>();
  }
};

class JournalPriority final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    line.append(Prefix(message.level));
  }

  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JournalPriority>();
  }

 private:
  static std::string_view Prefix(spdlog::level::level_enum level) {
    switch (level) {
      case spdlog::level::critical:
        return SD_CRIT;
      case spdlog::level::err:
        return SD_ERR;
      case spdlog::level::warn:
        return SD_WARNING;
      case spdlog::level::info:
        return SD_INFO;
      default:
        return SD_DEBUG;
    }
  }
};

// The variable alone proves nothing: it is inherited by programs whose output is redirected.
bool ErrorsGoToJournal() {
  const char* stream = secure_getenv("JOURNAL_STREAM");
  struct stat file{};
  return stream != nullptr && fstat(STDERR_FILENO, &file) == 0 &&
         absl::StrCat(file.st_dev, ":", file.st_ino) == stream;
}

}  // namespace

void LogFatalError(std::string_view message) {
  std::cerr << (ErrorsGoToJournal() ? SD_ERR : "wharfd: ") << message << "\n";
}

void StartLogging() {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<PrintableMessage>('*').add_flag<JournalPriority>('~').set_pattern(
      ErrorsGoToJournal() ? "%~%*" : "%Y-%m-%d %T.%e %l: %*");
  const auto logger = std::make_shared<spdlog::logger>(
      "wharfd", std::make_shared<LogLimiter>(std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  logger->set_formatter(std::move(formatter));
  spdlog::set_default_logger(logger);

  // Never destroyed: gRPC's threads can log while the process exits.
  static const auto& grpc_logger = *new std::shared_ptr(logger);
  gpr_set_log_function(
      [](gpr_log_func_args* entry) { grpc_logger->warn("gRPC: {}", entry->message); });
}

void SetLogLevel(const std::string& level) { spdlog::set_level(spdlog::level::from_str(level)); }

}  // namespace wharf::daemon
