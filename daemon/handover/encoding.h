// Values to bytes and back: numbers, wire structs, strings, optionals, pairs, vectors, and structs
// that list their members in a static Fields().
#ifndef WHARF_DAEMON_HANDOVER_ENCODING_H_
#define WHARF_DAEMON_HANDOVER_ENCODING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "proto/record.h"

namespace wharf::daemon::saved {

template <typename T, template <typename...> typename Template>
inline constexpr bool kIsA = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIsA<Template<Arguments...>, Template> = true;

inline std::string TextOf(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <typename T>
void Write(std::string& out, const T& value) {
  if constexpr (requires { T::Fields(value); }) {
    std::apply([&out](const auto&... field) { (Write(out, field), ...); }, T::Fields(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    Write(out, uint64_t{value.size()});
    out += value;
  } else if constexpr (kIsA<T, std::vector>) {
    Write(out, uint64_t{value.size()});
    for (const auto& element : value) {
      Write(out, element);
    }
  } else if constexpr (kIsA<T, std::optional>) {
    Write(out, value.has_value());
    if (value) {
      Write(out, *value);
    }
  } else if constexpr (kIsA<T, std::pair>) {
    Write(out, value.first);
    Write(out, value.second);
  } else {
    out += TextOf(BytesOf(value));
  }
}

// Takes a value off the front of `in`. Throws ProtocolViolation.
template <typename T>
T Read(Bytes& in) {
  T value{};
  if constexpr (requires { T::Fields(value); }) {
    std::apply([&in]<typename... Field>(Field&... field) { ((field = Read<Field>(in)), ...); },
               T::Fields(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto length = Read<uint64_t>(in);
    Require(length <= in.size(), "a string is cut short");
    value = TextOf(in.first(length));
    in = in.subspan(length);
  } else if constexpr (kIsA<T, std::vector>) {
    for (auto left = Read<uint64_t>(in); left != 0; --left) {
      value.push_back(Read<typename T::value_type>(in));
    }
  } else if constexpr (kIsA<T, std::optional>) {
    if (Read<bool>(in)) {
      value = Read<typename T::value_type>(in);
    }
  } else if constexpr (kIsA<T, std::pair>) {
    value.first = Read<typename T::first_type>(in);
    value.second = Read<typename T::second_type>(in);
  } else if constexpr (std::is_same_v<T, bool>) {
    value = Read<uint8_t>(in) != 0;
  } else {
    value = CopyOut<T>(in);
    in = in.subspan(sizeof value);
  }
  return value;
}

}  // namespace wharf::daemon::saved

#endif  // WHARF_DAEMON_HANDOVER_ENCODING_H_
