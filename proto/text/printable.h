#ifndef WHARF_PROTO_TEXT_PRINTABLE_H_
#define WHARF_PROTO_TEXT_PRINTABLE_H_

#include <string>
#include <string_view>

namespace wharf {

// Writes each byte that is not printable ASCII as \xNN. The result is a valid protobuf string, is
// inert on a terminal, takes one column per byte, and is unchanged by a second call.
inline std::string Printable(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= ' ' && byte <= '~') {
      text += c;
    } else {
      text += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  return text;
}

}  // namespace wharf

#endif  // WHARF_PROTO_TEXT_PRINTABLE_H_
