#include "daemon/logging.h"

#include <grpc/support/log.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <memory>
#include <utility>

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

}  // namespace

void StartLogging() {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<PrintableMessage>('*').set_pattern("%Y-%m-%d %T.%e %l: %*");
  const std::shared_ptr<spdlog::logger> logger = spdlog::stderr_logger_mt("wharfd");
  logger->set_formatter(std::move(formatter));
  spdlog::set_default_logger(logger);

  // Never destroyed: gRPC's threads can log while the process exits.
  static const auto& grpc_logger = *new std::shared_ptr(logger);
  gpr_set_log_function(
      [](gpr_log_func_args* entry) { grpc_logger->warn("gRPC: {}", entry->message); });
}

void SetLogLevel(const std::string& level) { spdlog::set_level(spdlog::level::from_str(level)); }

}  // namespace wharf::daemon
