#ifndef WHARF_CLIENT_LIBFABRIC_NAME_H_
#define WHARF_CLIENT_LIBFABRIC_NAME_H_

#include <rdma/fabric.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "proto/address.h"

namespace wharf::libfabric {

// An endpoint's address: its worker, and the class in which it sends, which a peer must know to
// post a receive for it. All have one length, and Open MPI has room for FI_NAME_MAX bytes.
class Name {
 public:
  // Nothing if it is too long.
  static std::optional<Name> Make(std::string_view worker_address, std::string_view traffic_class) {
    const std::optional<Address> address = Address::Parse(worker_address);
    if (!address) {
      return std::nullopt;
    }
    const std::string text = address->node + "/" + std::string(traffic_class);
    Name name;
    name.worker_ = address->worker_id;
    const bool fits = text.copy(name.text_.data(), name.text_.size()) == text.size();
    return fits ? std::optional(name) : std::nullopt;
  }

  // Nothing unless Make() could have made these bytes, which need not be aligned.
  static std::optional<Name> Read(const void* bytes) {
    Name name;
    std::memcpy(&name, bytes, sizeof name);
    const bool valid = IsValidName(name.traffic_class()) &&
                       Make(name.worker_address(), name.traffic_class()) == name;
    return valid ? std::optional(name) : std::nullopt;
  }

  // Random, so it names the endpoint however its node is spelt.
  uint64_t worker() const { return worker_; }
  std::string worker_address() const {
    const std::string node(text().substr(0, text().find('/')));
    return Address{.node = node, .name = "", .worker_id = worker_}.ToString();
  }
  std::string traffic_class() const { return std::string(text().substr(text().find('/') + 1)); }

  // As fi_getname() does: copies what fits, and sets `length` to the whole. True if all did.
  bool CopyTo(void* buffer, size_t& length) const {
    const size_t copied = std::min(length, sizeof(Name));
    std::copy_n(reinterpret_cast<const char*>(this), copied, static_cast<char*>(buffer));
    length = sizeof(Name);
    return copied == length;
  }

  bool operator==(const Name&) const = default;

 private:
  std::string_view text() const { return {text_.data(), strnlen(text_.data(), text_.size())}; }

  uint64_t worker_ = 0;
  std::array<char, 56> text_{};  // [HOST:PORT]/CLASS, padded with zeros.
};
static_assert(sizeof(Name) == FI_NAME_MAX);

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_NAME_H_
