// Pieces of error messages about what someone typed.
#ifndef WHARF_DAEMON_CONFIG_WORDS_H_
#define WHARF_DAEMON_CONFIG_WORDS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace wharf::daemon {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// In double quotes, printable, and cut short if it is long.
std::string Quote(const std::string& text);

// `did you mean "x"?` if one of `choices` is close to `word`, else the list of them.
std::string Suggest(const std::string& word, const std::vector<std::string>& choices);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONFIG_WORDS_H_
