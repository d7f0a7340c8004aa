// Amounts for people to read.
#ifndef WHARF_PROTO_TEXT_HUMAN_H_
#define WHARF_PROTO_TEXT_HUMAN_H_

#include <array>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace wharf {

inline std::string Fixed(double value, int decimals) {
  std::array<char, 400> text{};  // Any double fits.
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed, decimals).ptr};
}

// "512B", "1.5KiB", "3.0GiB".
inline std::string HumanBytes(uint64_t bytes) {
  if (bytes < 1024) {
    return std::to_string(bytes) + "B";
  }
  std::string_view prefixes = "KMGTPE";
  double value = static_cast<double>(bytes) / 1024;
  while (value >= 1024) {
    value /= 1024;
    prefixes.remove_prefix(1);
  }
  return Fixed(value, 1) + prefixes.front() + "iB";
}

// "0", "12us", "3.4ms", "1.2s".
inline std::string HumanSeconds(double seconds) {
  if (seconds < 0.5e-6) {
    return "0";
  }
  if (seconds < 1e-3) {
    return Fixed(seconds * 1e6, 0) + "us";
  }
  return seconds < 1 ? Fixed(seconds * 1e3, 1) + "ms" : Fixed(seconds, 1) + "s";
}

}  // namespace wharf

#endif  // WHARF_PROTO_TEXT_HUMAN_H_
