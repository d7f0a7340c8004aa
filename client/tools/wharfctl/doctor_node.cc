// The checks that need no peer.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/tools/wharfctl/doctor.h"
#include "proto/runtime_dir.h"
#include "proto/text/human.h"
#include "proto/text/printable.h"

namespace wharf::ctl {
namespace {

using Device = v1::DeviceList::Device;

// Below this, a few ordinary regions use it up.
constexpr uint64_t kLowLockedMemoryBytes = uint64_t{1} << 30;
constexpr absl::Duration kExpiryNotice = absl::Hours(30 * 24);
constexpr uint32_t kLargestRdmaMtuBytes = 4096;

std::string PortName(const Device& device) {
  return absl::StrCat(device.name(), ":", device.port());
}

bool IsChosen(const v1::NodeStatus& status, const Device& device) {
  return status.devices().empty() || std::ranges::count(status.devices(), device.name()) != 0 ||
         std::ranges::count(status.devices(), PortName(device)) != 0;
}

bool IsRoutable(const v1::DeviceList::Gid& gid) {
  return gid.type() == "RoCE v2" && !gid.gid().starts_with("fe80:");
}

void ExamineGids(const Device& device, v1::Diagnosis& diagnosis) {
  std::vector<std::string> usable;
  for (const v1::DeviceList::Gid& gid : device.gids()) {
    if (IsRoutable(gid)) {
      usable.push_back(absl::StrCat(gid.gid(), " (index ", gid.index(), ")"));
    }
  }
  if (usable.empty()) {
    AddFinding(diagnosis, Finding::LEVEL_ERROR, "gid",
               PortName(device) + " has no RoCE v2 GID but link-local ones",
               absl::StrCat("give ", device.netdev(), " an IP address, and enable RoCE v2"));
  } else {
    AddFinding(diagnosis, Finding::LEVEL_OK, "gid",
               absl::StrCat(PortName(device), " has ", absl::StrJoin(usable, ", ")));
  }
}

// `lacks_others`: no port is active, so one that is down is more than a spare.
void ExaminePort(const Device& device, bool lacks_others, v1::Diagnosis& diagnosis) {
  const std::string port = PortName(device);
  const bool roce = device.link_layer() == "Ethernet";
  if (!device.error().empty()) {
    AddFinding(diagnosis, Finding::LEVEL_ERROR, "permissions",
               absl::StrCat(device.name(), ": ", device.error()),
               "let the daemon's user read and write /dev/infiniband/uverbs*");
    return;
  }
  if (device.state() != "active") {
    const std::string netdev = device.netdev().empty() ? "NETDEV" : device.netdev();
    AddFinding(diagnosis, lacks_others ? Finding::LEVEL_ERROR : Finding::LEVEL_WARNING, "port",
               absl::StrCat(port, " is ", device.state()),
               absl::StrCat(roce ? "run `ip link set " + netdev + " up`" : "start a subnet manager",
                            " and check the cable; or leave the port out of node.devices"));
    return;
  }
  AddFinding(diagnosis, Finding::LEVEL_OK, "port",
             absl::StrCat(port, " is active (", device.link_layer(), roce ? ", " : "",
                          roce ? device.netdev() : "", ")"));
  if (roce) {
    ExamineGids(device, diagnosis);
  }
  const std::string mtu = absl::StrCat(port, " has an RDMA MTU of ", device.mtu_bytes());
  if (roce && device.mtu_bytes() < kLargestRdmaMtuBytes) {
    AddFinding(diagnosis, Finding::LEVEL_WARNING, "mtu", mtu + ", which costs bandwidth",
               absl::StrCat("set an MTU of 4200 or more on the switches, then on ", device.netdev(),
                            " of every node"));
  } else {
    AddFinding(diagnosis, Finding::LEVEL_OK, "mtu", mtu);
  }
  if (device.has_traffic_class_override()) {
    AddFinding(diagnosis, Finding::LEVEL_WARNING, "dscp",
               absl::StrCat("the driver puts DSCP ", device.traffic_class_override() >> 2,
                            " on every packet of ", port, ", whatever its class"),
               absl::StrCat("write -1 to /sys/class/infiniband/", device.name(), "/tc/",
                            device.port(), "/traffic_class"));
  } else {
    AddFinding(diagnosis, Finding::LEVEL_OK, "dscp", port + " has no driver-wide override");
  }
}

// libibverbs leaves out, without an error, a device whose provider or device file is missing.
void ExamineUnseenDevices(const v1::DeviceList& seen, v1::Diagnosis& diagnosis) {
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/class/infiniband", none)) {
    const std::string name = Printable(entry.path().filename().native());
    if (std::ranges::count(seen.devices(), name, &Device::name) == 0) {
      AddFinding(diagnosis, Finding::LEVEL_WARNING, "devices",
                 "the kernel has " + name + ", but the daemon does not see it",
                 "load ib_uverbs, install ibverbs-providers, let the daemon reach /dev/infiniband, "
                 "and restart it");
    }
  }
}

void ExamineMemory(const v1::NodeStatus& status, v1::Diagnosis& diagnosis) {
  const bool limited = status.has_locked_memory_limit_bytes();
  const std::string text =
      absl::StrCat("the daemon's locked-memory limit (RLIMIT_MEMLOCK) is ",
                   limited ? HumanBytes(status.locked_memory_limit_bytes()) : "unlimited");
  if (limited && status.locked_memory_limit_bytes() < kLowLockedMemoryBytes) {
    AddFinding(diagnosis, Finding::LEVEL_ERROR, "memory", text + ", for all clients' regions",
               "set LimitMEMLOCK=infinity in its unit, or `ulimit -l unlimited`, and restart it");
  } else {
    AddFinding(diagnosis, Finding::LEVEL_OK, "memory", text);
  }
}

void ExamineCredentials(const v1::NodeStatus::Credentials& credentials, v1::Diagnosis& diagnosis) {
  const std::string& directory = credentials.directory();
  const absl::Time expiry = absl::FromUnixSeconds(credentials.expiry().seconds());
  const bool expired = expiry < absl::Now();
  const std::string text =
      absl::StrCat("the certificate of ", credentials.key(), expired ? " expired" : " expires",
                   absl::FormatTime(" on %F at %R UTC", expiry, absl::UTCTimeZone()));
  if (expiry - absl::Now() < kExpiryNotice) {
    AddFinding(diagnosis, expired ? Finding::LEVEL_ERROR : Finding::LEVEL_WARNING, "certificate",
               text, "put a new one in " + directory + "; the daemon needs no restart");
  } else {
    AddFinding(diagnosis, Finding::LEVEL_OK, "certificate", text);
  }
  if (!credentials.problem().empty()) {
    AddFinding(diagnosis, Finding::LEVEL_ERROR, "certificate",
               "the daemon keeps the credentials that it has: " + credentials.problem(),
               "repair the files in " + directory + ", or it will not start again");
  }
  if (credentials.key_is_exposed()) {
    AddFinding(diagnosis, Finding::LEVEL_WARNING, "permissions",
               "every user may read the private key in " + directory,
               "run `chmod o-r " + directory + "/node.key`");
  }
}

}  // namespace

void AddFinding(v1::Diagnosis& diagnosis, Finding::Level level, const char* check,
                const std::string& text, const std::string& fix) {
  Finding& finding = *diagnosis.add_findings();
  finding.set_level(level);
  finding.set_check(check);
  finding.set_text(text);
  finding.set_fix(fix);
}

void ExamineAccess(const std::string& runtime_dir, v1::Diagnosis& diagnosis) {
  const std::string socket = absl::StrCat(runtime_dir, "/", kAttachSocket);
  if (access(socket.c_str(), W_OK) == 0) {
    AddFinding(diagnosis, Finding::LEVEL_OK, "permissions",
               "this user may attach at " + Printable(socket));
    return;
  }
  const std::string cause = std::generic_category().message(errno);
  AddFinding(diagnosis, Finding::LEVEL_ERROR, "permissions",
             absl::StrCat("this user cannot attach at ", Printable(socket), ": ", cause),
             "give its directory mode 0755 and the socket 0666, or restart the daemon");
}

void ExamineNode(const v1::NodeStatus& status, const v1::DeviceList& devices, bool is_local,
                 v1::Diagnosis& diagnosis) {
  AddFinding(diagnosis, Finding::LEVEL_OK, "daemon",
             absl::StrCat("wharfd ", status.version(), " on ", status.name(), " answers, and ",
                          status.address().empty() ? "serves this node only (no node.listen)"
                                                   : "listens on " + status.address()));
  for (const v1::NodeStatus::Credentials& credentials : status.credentials()) {
    ExamineCredentials(credentials, diagnosis);
  }
  const bool only_tcp = status.transports_size() == 1 && status.transports(0) == "tcp";
  if (status.address().empty() || only_tcp) {
    AddFinding(diagnosis, Finding::LEVEL_OK, "devices",
               only_tcp ? "the config asks for no RDMA device"
                        : "no RDMA device is in use without node.listen");
    return;
  }
  if (is_local) {
    ExamineUnseenDevices(devices, diagnosis);
  }
  if (devices.devices().empty()) {
    AddFinding(diagnosis, Finding::LEVEL_WARNING, "devices",
               "the daemon has no RDMA device, so its lanes are TCP",
               "see `rdma link`; if TCP is meant, set node.transports = [\"tcp\"]");
    return;
  }
  const bool none_active = std::ranges::none_of(devices.devices(), [&](const Device& device) {
    return IsChosen(status, device) && device.state() == "active";
  });
  for (const Device& device : devices.devices()) {
    if (IsChosen(status, device)) {
      ExaminePort(device, none_active, diagnosis);
    }
  }
  ExamineMemory(status, diagnosis);
}

}  // namespace wharf::ctl
