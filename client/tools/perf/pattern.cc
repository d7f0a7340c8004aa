#include "client/tools/perf/pattern.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <string>

namespace wharf::tools {
namespace {

// The pattern, a page at a time. Both factors are odd, so no word repeats within a message, and
// even the first byte differs among 256 messages in a row.
class PatternPages {
 public:
  explicit PatternPages(uint64_t message) : word_((message + 1) * 0xbf58476d1ce4e5b9) {}

  // The next page, or its first `max_bytes`.
  Bytes Next(size_t max_bytes) {
    const Bytes page = AsBytes(words_).first(std::min(max_bytes, sizeof words_));
    for (size_t i = 0; i * sizeof word_ < page.size(); ++i) {
      words_[i] = word_;
      word_ += 0x9e3779b97f4a7c15;
    }
    return page;
  }

 private:
  uint64_t word_;
  std::array<uint64_t, 512> words_;
};

}  // namespace

void WritePattern(uint64_t message, MutableBytes buffer) {
  PatternPages pages(message);
  while (!buffer.empty()) {
    const Bytes page = pages.Next(buffer.size());
    std::memcpy(buffer.data(), page.data(), page.size());
    buffer = buffer.subspan(page.size());
  }
}

void VerifyPattern(uint64_t message, Bytes buffer) {
  PatternPages pages(message);
  for (Bytes rest = buffer; !rest.empty();) {
    const Bytes page = pages.Next(rest.size());
    if (std::memcmp(rest.data(), page.data(), page.size()) != 0) {
      const auto [found, expected] = std::ranges::mismatch(rest, page);
      throw std::runtime_error("verification failed: byte " +
                               std::to_string(std::to_address(found) - buffer.data()) +
                               " of message " + std::to_string(message) + " is " +
                               std::to_string(std::to_integer<int>(*found)) + ", not " +
                               std::to_string(std::to_integer<int>(*expected)));
    }
    rest = rest.subspan(page.size());
  }
}

}  // namespace wharf::tools
