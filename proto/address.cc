#include "proto/address.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace wharf {
namespace {

bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           punctuation.find(c) != std::string_view::npos;
  });
}

template <typename Integer>
bool ParseNonZero(std::string_view text, int base, Integer& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc() && end == text.end() && value != 0;
}

}  // namespace

bool IsValidName(std::string_view name) {
  return name.size() <= kMaxNameBytes && IsMadeOf(name, "._-:");
}

std::optional<NodeAddress> NodeAddress::Parse(std::string_view text) {
  const bool bracketed = text.starts_with('[');
  const size_t host_end = text.find(bracketed ? ']' : ':');
  if (bracketed && host_end == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view host = bracketed ? text.substr(1, host_end - 1) : text.substr(0, host_end);
  const std::string_view rest = text.substr(host.size() + (bracketed ? 2 : 0));
  if (host.size() > kMaxHostBytes || !IsMadeOf(host, bracketed ? ".:%_-" : "._-")) {
    return std::nullopt;
  }
  NodeAddress address{.host = std::string(host)};
  if (!rest.empty() && !(rest[0] == ':' && ParseNonZero(rest.substr(1), 10, address.port))) {
    return std::nullopt;
  }
  return address;
}

std::string NodeAddress::ToString() const {
  const bool bracketed = host.find(':') != std::string::npos;
  return (bracketed ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

std::optional<Address> Address::Parse(std::string_view text) {
  Address address;
  if (const size_t slash = text.find('/'); slash != std::string_view::npos) {
    const std::optional<NodeAddress> node = NodeAddress::Parse(text.substr(0, slash));
    if (!node) {
      return std::nullopt;
    }
    address.node = node->ToString();
    text.remove_prefix(slash + 1);
  }
  const size_t at = text.find('@');
  if (IsValidName(text)) {
    address.name = text;
  } else if (IsValidName(text.substr(0, at)) && IsValidName(text.substr(at + 1))) {
    address.name = text.substr(0, at);
    address.tenant = text.substr(at + 1);
  } else if (!text.starts_with('@') || !ParseNonZero(text.substr(1), 16, address.worker_id)) {
    return std::nullopt;
  }
  return address;
}

std::string Address::ToString() const {
  std::string text = node.empty() ? "" : node + "/";
  if (!name.empty()) {
    return text + name + (tenant.empty() ? "" : "@" + tenant);
  }
  std::array<char, 16> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), worker_id, 16).ptr;
  return text.append("@").append(digits.data(), end);
}

}  // namespace wharf
