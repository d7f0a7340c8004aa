#include "daemon/handover/parcel.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <climits>
#include <span>

#include "absl/strings/str_cat.h"
#include "proto/status.h"
#include "transport/os/unix_socket.h"
#include "transport/shm/memfd.h"

// The first packet brings a memfd with the bytes, and the others the descriptors. Each says how
// many descriptors follow it.

namespace wharf::daemon {

saved::Descriptor DescriptorList::Add(int fd) {
  const auto [entry, added] = positions_.try_emplace(fd, fds_.size());
  if (added) {
    fds_.push_back(fd);
  }
  return entry->second;
}

std::shared_ptr<const Fd> DescriptorTable::Share(saved::Descriptor which) const {
  Require(which < fds_.size() && fds_[which], "it names a descriptor that is not there");
  return fds_[which];
}

Fd DescriptorTable::Take(saved::Descriptor which) {
  Require(Share(which).use_count() == 2, "a descriptor has two owners");
  return std::move(*std::exchange(fds_[which], nullptr));
}

void CheckStateVersion(uint32_t version) {
  if (!saved::kVersions.HighestInCommon({version, version})) {
    throw Failure(WHARF_ERR_VERSION,
                  absl::StrCat("the other wharfd writes state of version ", version,
                               ", and this one reads ", saved::kVersions.ToString()));
  }
}

Fd PackParcel(const std::string& bytes, const DescriptorList& fds) {
  const Fd memfd = CreateMemfd("wharf-handover", bytes.size());
  std::ranges::copy(BytesOf(bytes), MapMemfd(memfd.get(), Pages::kOnDemand).bytes().begin());

  std::array<Fd, 2> ends = SocketPair(SOCK_SEQPACKET);
  const int as_much_as_allowed = INT_MAX;
  setsockopt(ends[0].get(), SOL_SOCKET, SO_SNDBUF, &as_much_as_allowed, sizeof(int));
  std::span<const int> rest = fds.all();
  bool sent = SendPacket(ends[0].get(), BytesOf(uint64_t{rest.size()}), std::array{memfd.get()});
  while (sent && !rest.empty()) {
    const std::span<const int> batch = rest.first(std::min(rest.size(), kMaxPacketDescriptors));
    rest = rest.subspan(batch.size());
    sent = SendPacket(ends[0].get(), BytesOf(uint64_t{rest.size()}), batch);
  }
  if (!sent) {
    throw Failure::FromErrno(absl::StrCat("passing on ", fds.all().size(),
                                          " descriptors (see net.core.wmem_max and `ulimit -n`)"));
  }
  return std::move(ends[1]);
}

std::string UnpackParcel(const Fd& parcel, DescriptorTable& fds) {
  uint64_t left = 0;
  const auto receive = [&] {
    std::vector<Fd> batch;
    if (ReceivePacket(parcel.get(), std::as_writable_bytes(std::span(&left, 1)), batch,
                      kMaxPacketDescriptors) != sizeof left) {
      throw Failure(WHARF_ERR_NOT_FOUND, "the state has been taken already");
    }
    return batch;
  };
  const auto expect = [](const std::vector<Fd>& batch, uint64_t count) {
    if (batch.size() != count) {
      throw Failure(WHARF_ERR_LIMIT, "no room for the clients' descriptors; raise `ulimit -n`");
    }
  };
  const std::vector<Fd> memfd = receive();
  expect(memfd, 1);
  while (left != 0) {
    const uint64_t before = left;
    std::vector<Fd> batch = receive();
    expect(batch, before - left);
    for (Fd& fd : batch) {
      fds.Add(std::move(fd));
    }
  }
  return saved::TextOf(MapMemfd(memfd[0].get(), Pages::kOnDemand).bytes());
}

}  // namespace wharf::daemon
