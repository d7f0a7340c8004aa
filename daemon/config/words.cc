#include "daemon/config/words.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "proto/text/printable.h"

namespace wharf::daemon {
namespace {

constexpr size_t kMaxQuotedBytes = 80;

size_t EditDistance(const std::string& from, const std::string& to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (c == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string Quote(const std::string& text) {
  return absl::StrCat("\"", Printable(text.substr(0, kMaxQuotedBytes)),
                      text.size() > kMaxQuotedBytes ? "..." : "", "\"");
}

std::string Suggest(const std::string& word, const std::vector<std::string>& choices) {
  const std::string typed = absl::AsciiStrToLower(word.substr(0, kMaxQuotedBytes));
  const auto distance = [&](const std::string& choice) { return EditDistance(typed, choice); };
  const std::string& nearest = *std::ranges::min_element(choices, {}, distance);
  if (distance(nearest) <= std::max(typed.size(), nearest.size()) / 2) {
    return absl::StrCat("did you mean ", Quote(nearest), "?");
  }
  return absl::StrCat("choose from: ", absl::StrJoin(choices, ", "));
}

}  // namespace wharf::daemon
