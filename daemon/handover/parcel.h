// A parcel is one descriptor that carries a value and any number of others: a socket in whose queue
// they wait. So it is handed over whole or not at all, whoever holds it keeps the clients' sockets
// open, and it can be unpacked only once.
#ifndef WHARF_DAEMON_HANDOVER_PARCEL_H_
#define WHARF_DAEMON_HANDOVER_PARCEL_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/handover/encoding.h"
#include "daemon/handover/state.h"
#include "transport/os/fd.h"

namespace wharf::daemon {

// Descriptors on their way out. They must stay open until they are packed.
class DescriptorList {
 public:
  saved::Descriptor Add(int fd);
  const std::vector<int>& all() const { return fds_; }

 private:
  std::vector<int> fds_;
  absl::flat_hash_map<int, saved::Descriptor> positions_;
};

// Descriptors that have arrived. Both methods throw ProtocolViolation if there is no such one.
class DescriptorTable {
 public:
  void Add(Fd fd) { fds_.push_back(std::make_shared<Fd>(std::move(fd))); }
  std::shared_ptr<const Fd> Share(saved::Descriptor which) const;
  Fd Take(saved::Descriptor which);

 private:
  std::vector<std::shared_ptr<Fd>> fds_;
};

template <typename Value>
std::string Encode(const Value& value) {
  std::string bytes;
  saved::Write(bytes, saved::kVersions.max);
  saved::Write(bytes, value);
  return bytes;
}

// Throws Failure, which names both versions.
void CheckStateVersion(uint32_t version);

// Throws Failure or ProtocolViolation.
template <typename Value>
Value Decode(Bytes bytes) {
  CheckStateVersion(saved::Read<uint32_t>(bytes));
  auto value = saved::Read<Value>(bytes);
  Require(bytes.empty(), "bytes follow the state");
  return value;
}

// Both throw Failure.
Fd PackParcel(const std::string& bytes, const DescriptorList& fds);
std::string UnpackParcel(const Fd& parcel, DescriptorTable& fds);

template <typename Value>
struct Unpacked {
  explicit Unpacked(const Fd& parcel) : value(Decode<Value>(BytesOf(UnpackParcel(parcel, fds)))) {}

  DescriptorTable fds;
  Value value;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_HANDOVER_PARCEL_H_
