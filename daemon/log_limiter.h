#ifndef WHARF_DAEMON_LOG_LIMITER_H_
#define WHARF_DAEMON_LOG_LIMITER_H_

#include <spdlog/sinks/base_sink.h>

#include <cctype>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace wharf::daemon {

// Passes on a bounded number of similar lines in each period: those whose first letters are the
// same. The next one that passes says how many did not. Debug lines all pass.
class LogLimiter final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  static constexpr uint64_t kLinesPerPeriod = 50;
  static constexpr std::chrono::seconds kPeriod{10};

  explicit LogLimiter(spdlog::sink_ptr next) : next_(std::move(next)) {}

 private:
  // Wharf's own words come first in a line, so what a client chooses makes no new kind.
  static constexpr size_t kLettersOfAKind = 12;

  struct Kind {
    spdlog::log_clock::time_point period_start;
    uint64_t passed = 0;
    uint64_t left_out = 0;
  };

  void sink_it_(const spdlog::details::log_msg& message) override {
    if (message.level <= spdlog::level::debug) {
      next_->log(message);
      return;
    }
    std::string text(message.payload.begin(), message.payload.end());
    std::string letters = text;
    std::erase_if(letters, [](unsigned char c) { return std::isalpha(c) == 0; });
    Kind& kind = kinds_[letters.substr(0, kLettersOfAKind)];
    if (std::chrono::abs(message.time - kind.period_start) >= kPeriod) {
      kind = {message.time, 0, kind.left_out};
    }
    if (++kind.passed > kLinesPerPeriod) {
      ++kind.left_out;
      return;
    }
    if (kind.left_out != 0) {
      text += " (and " + std::to_string(std::exchange(kind.left_out, 0)) + " like it, left out)";
    } else if (kind.passed == kLinesPerPeriod) {
      text += " (more like it will be left out for a while)";
    }
    spdlog::details::log_msg annotated = message;
    annotated.payload = text;
    next_->log(annotated);
  }
  void flush_() override { next_->flush(); }
  void set_formatter_(std::unique_ptr<spdlog::formatter> formatter) override {
    next_->set_formatter(std::move(formatter));
  }

  const spdlog::sink_ptr next_;
  std::map<std::string, Kind> kinds_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_LOG_LIMITER_H_
