#include "daemon/data_plane/members.h"

#include <grp.h>
#include <pwd.h>

#include <cerrno>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "proto/status.h"

namespace wharf::daemon {
namespace {

template <typename Entry, typename LookUp>
std::optional<uint32_t> IdOf(const std::string& name, LookUp look_up, uint32_t Entry::* field) {
  if (uint32_t number = 0; absl::SimpleAtoi(name, &number)) {
    return number;
  }
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> strings(4096);
  while (look_up(name.c_str(), &entry, strings.data(), strings.size(), &found) == ERANGE) {
    strings.resize(2 * strings.size());
  }
  return found == nullptr ? std::nullopt : std::optional(entry.*field);
}

std::vector<gid_t> SupplementaryGroupsOf(int socket) {
  std::vector<gid_t> groups;
  socklen_t length = 0;
  while (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &length) != 0) {
    if (errno != ERANGE) {
      throw Failure::FromErrno("asking for the client's groups");
    }
    groups.resize(length / sizeof(gid_t));
  }
  return groups;
}

}  // namespace

ucred PeerOf(int socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) {
    throw Failure::FromErrno("asking who the client is");
  }
  return peer;
}

Members::Members(const Policy& policy, const Members* before) {
  for (const auto& entry : policy.tenants) {
    const std::string& tenant = entry.first;
    const auto add = [&](auto& members, const char* kind, const std::string& name,
                         std::optional<uint32_t> id) {
      const std::string key = absl::StrCat("tenants.", tenant, ".", kind, "s: ");
      const std::string who = absl::StrCat(kind, " ", name);
      if (!id && before != nullptr && before->numbers_.contains(who)) {
        id = before->numbers_.at(who);
      }
      if (id) {
        numbers_[who] = *id;
      }
      if (!id) {
        problem_.Update(absl::InvalidArgumentError(absl::StrCat(
            key, "this machine has no ", kind, " \"", name, "\"; create it, or give its number")));
      } else if (const auto owner = members.emplace(*id, tenant).first; owner->second != tenant) {
        problem_.Update(absl::InvalidArgumentError(
            absl::StrCat(key, "\"", name, "\" belongs to tenant ", owner->second, " already")));
      }
    };
    for (const std::string& name : entry.second.users) {
      add(by_user_, "user", name, IdOf(name, getpwnam_r, &passwd::pw_uid));
    }
    for (const std::string& name : entry.second.groups) {
      add(by_group_, "group", name, IdOf(name, getgrnam_r, &group::gr_gid));
    }
  }
}

std::string Members::TenantOfPeer(int socket) const {
  const ucred peer = PeerOf(socket);
  if (const auto entry = by_user_.find(peer.uid); entry != by_user_.end()) {
    return entry->second;
  }
  std::vector<gid_t> groups = SupplementaryGroupsOf(socket);
  groups.push_back(peer.gid);
  std::set<std::string> tenants;
  for (const gid_t id : groups) {
    if (const auto entry = by_group_.find(id); entry != by_group_.end()) {
      tenants.insert(entry->second);
    }
  }
  return tenants.empty() ? absl::StrCat("uid:", peer.uid) : *tenants.begin();
}

}  // namespace wharf::daemon
