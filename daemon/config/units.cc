#include "daemon/config/units.h"

#include <array>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "daemon/config/words.h"

namespace wharf::daemon {
namespace {

constexpr double kMinBytesPerSecond = 8e3;
constexpr double kMaxBytesPerSecond = 125e10;
constexpr double kMaxBytes = 0x1p60;

// "1.5 Gibit/s" is 1.5 * 2^30 of "bit/s".
struct Quantity {
  double number = 0;
  absl::string_view unit;
};

std::optional<Quantity> Split(absl::string_view text) {
  Quantity quantity;
  const absl::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  if (!absl::SimpleAtod(digits, &quantity.number)) {
    return std::nullopt;
  }
  quantity.unit = absl::StripLeadingAsciiWhitespace(text.substr(digits.size()));
  const size_t prefix = quantity.unit.empty()
                            ? absl::string_view::npos
                            : absl::string_view("kmgt").find(absl::ascii_tolower(quantity.unit[0]));
  if (prefix != absl::string_view::npos) {
    quantity.unit.remove_prefix(1);
    const double base = absl::ConsumePrefix(&quantity.unit, "i") ? 1024 : 1000;
    quantity.number *= std::pow(base, prefix + 1);
  }
  return quantity;
}

}  // namespace

absl::StatusOr<uint64_t> ParseRate(const std::string& text) {
  if (text == "unlimited") {
    return 0;
  }
  constexpr const char* kFix = R"(; write it as in "10Gbit", "500MB/s" or "unlimited")";
  const std::optional<Quantity> rate = Split(text);
  if (!rate || rate->unit.empty()) {
    return Invalid(Quote(text), rate ? " needs a unit" : " is not a rate", kFix);
  }
  absl::string_view unit = rate->unit;
  const bool per_second = absl::ConsumeSuffix(&unit, "/s") || absl::ConsumeSuffix(&unit, "ps");
  const bool in_bits = absl::EqualsIgnoreCase(unit, "bit") || (per_second && unit == "b");
  if (!in_bits && !(per_second && unit == "B")) {
    return Invalid(Quote(text), " is not a rate", kFix);
  }
  if (unit == "b" && text == absl::AsciiStrToLower(text)) {
    return Invalid(Quote(text), " means bytes to tc, and bits to most others", kFix);
  }
  const double bytes = rate->number / (in_bits ? 8 : 1);
  if (bytes < kMinBytesPerSecond || bytes > kMaxBytesPerSecond) {
    return Invalid(Quote(text), R"( is out of range: use 64kbit to 10Tbit, or "unlimited")");
  }
  return static_cast<uint64_t>(std::llround(bytes));
}

std::string FormatRate(uint64_t bytes_per_second) {
  if (bytes_per_second == 0) {
    return "unlimited";
  }
  constexpr std::array kUnits = {"bit", "kbit", "Mbit", "Gbit", "Tbit"};
  uint64_t number = 8 * bytes_per_second;
  size_t unit = 0;
  for (; number % 1000 == 0 && unit + 1 < kUnits.size(); ++unit) {
    number /= 1000;
  }
  return absl::StrCat(number, kUnits[unit]);
}

absl::StatusOr<Quota> ParseMemory(const std::string& text) {
  absl::string_view digits = text;
  if (absl::ConsumeSuffix(&digits, "%")) {
    uint64_t percent = 0;
    if (!absl::SimpleAtoi(digits, &percent) || percent > 100) {
      return Invalid(Quote(text), " is not a whole percentage from 0% to 100%");
    }
    return Quota{percent, /*is_percentage=*/true};
  }
  // Kubernetes writes "64Gi".
  const std::optional<Quantity> size = Split(text);
  if (!size || (size->unit != "B" && !(size->unit.empty() && absl::EndsWith(text, "i")))) {
    return Invalid(Quote(text), size && size->unit.empty() ? " needs a unit" : " is not a size",
                   R"(; write it as in "64GiB", "500MB" or "25%")");
  }
  if (size->number > kMaxBytes) {
    return Invalid(Quote(text), R"( is out of range: for no bound of its own, use "100%")");
  }
  return Quota{static_cast<uint64_t>(std::llround(size->number)), /*is_percentage=*/false};
}

}  // namespace wharf::daemon
