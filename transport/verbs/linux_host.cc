// The Host of a real machine: rtnetlink, and the system's clock and threads.
#include <linux/capability.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <span>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "transport/os/random.h"
#include "transport/os/wakeup.h"
#include "transport/verbs/host.h"
#include "transport/verbs/work_pool.h"

namespace wharf::verbs {
namespace {

constexpr uint16_t kDiscardPort = 9;
// Routes change in bursts, and each check of them looks up every peer.
constexpr Duration kRouteCheckPeriod = std::chrono::milliseconds(100);

using NetlinkSocket = std::unique_ptr<nl_sock, decltype(&nl_socket_free)>;
using NetlinkMessage = std::unique_ptr<nl_msg, decltype(&nlmsg_free)>;
using MessageHandler = absl::FunctionRef<void(nlmsghdr&)>;

uint8_t FamilyOf(const Gid& gid) { return gid.is_ipv4() ? AF_INET : AF_INET6; }

std::span<const uint8_t> IpOf(const Gid& gid) {
  return std::span(gid.bytes).last(gid.is_ipv4() ? sizeof(in_addr) : sizeof(in6_addr));
}

Gid GidOf(const void* ip, size_t length) {
  Gid gid;
  gid.bytes[10] = gid.bytes[11] = 0xff;
  length = std::min(length, gid.bytes.size());
  std::memcpy(gid.bytes.data() + gid.bytes.size() - length, ip, length);
  return gid;
}

Gid GidOf(const nlattr* ip, size_t skipped = 0) {
  return GidOf(static_cast<const char*>(nla_data(ip)) + skipped,
               static_cast<size_t>(nla_len(ip)) - skipped);
}

// Connecting a datagram socket looks up the route and sends nothing.
Fd UdpSocketTo(const Gid& destination, int interface = 0) {
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(kDiscardPort), .sin_addr{}, .sin_zero{}};
  sockaddr_in6 v6{.sin6_family = AF_INET6,
                  .sin6_port = v4.sin_port,
                  .sin6_flowinfo = 0,
                  .sin6_addr{},
                  .sin6_scope_id = static_cast<uint32_t>(interface)};
  std::memcpy(&v4.sin_addr, std::span(destination.bytes).last<4>().data(), sizeof v4.sin_addr);
  std::memcpy(&v6.sin6_addr, destination.bytes.data(), sizeof v6.sin6_addr);
  Fd udp(socket(FamilyOf(destination), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const int result = destination.is_ipv4()
                         ? connect(udp.get(), reinterpret_cast<sockaddr*>(&v4), sizeof v4)
                         : connect(udp.get(), reinterpret_cast<sockaddr*>(&v6), sizeof v6);
  return result == 0 ? std::move(udp) : Fd();
}

NetlinkSocket OpenNetlink() {
  NetlinkSocket netlink(nl_socket_alloc(), nl_socket_free);
  if (netlink && nl_connect(netlink.get(), NETLINK_ROUTE) < 0) {
    netlink.reset();
  }
  return netlink;
}

// Reads one datagram. Returns as nl_recv() does.
int ReadMessages(nl_sock& netlink, MessageHandler handle) {
  sockaddr_nl sender{};
  unsigned char* buffer = nullptr;
  const int length = nl_recv(&netlink, &sender, &buffer, nullptr);
  int left = sender.nl_pid == 0 ? length : 0;
  for (auto* message = reinterpret_cast<nlmsghdr*>(buffer); nlmsg_ok(message, left) != 0;
       message = nlmsg_next(message, &left)) {
    handle(*message);
  }
  free(buffer);
  return length;
}

// Sends a request with a fixed body and address attributes. An answer that is an error is dropped.
template <typename Body>
void AskKernel(int type, Body body, std::initializer_list<std::pair<int, Gid>> addresses,
               MessageHandler handle) {
  const NetlinkSocket netlink = OpenNetlink();
  const NetlinkMessage request(nlmsg_alloc_simple(type, 0), nlmsg_free);
  if (!netlink || !request) {
    return;
  }
  nlmsg_append(request.get(), &body, sizeof body, NLMSG_ALIGNTO);
  for (const auto& [attribute, address] : addresses) {
    nla_put(request.get(), attribute, static_cast<int>(IpOf(address).size()), IpOf(address).data());
  }
  if (nl_send_auto(netlink.get(), request.get()) >= 0) {
    ReadMessages(*netlink, [&](nlmsghdr& answer) {
      if (answer.nlmsg_type != NLMSG_ERROR) {
        handle(answer);
      }
    });
  }
}

struct Neighbour {
  NextHop hop;
  bool learnt = false;  // By ARP or neighbour discovery, and not set by an operator.
  bool reachable = false;
  bool just_confirmed = false;
};

Neighbour ParseNeighbour(nlmsghdr& message) {
  const auto& body = *static_cast<const ndmsg*>(nlmsg_data(&message));
  const auto find = [&](int type) { return nlmsg_find_attr(&message, sizeof body, type); };
  Neighbour neighbour;
  if (body.ndm_family == AF_BRIDGE || find(NDA_DST) == nullptr) {
    return neighbour;
  }
  neighbour.hop = {.interface = body.ndm_ifindex, .address = GidOf(find(NDA_DST))};
  if (const nlattr* mac = find(NDA_LLADDR)) {
    neighbour.hop.mac.assign(static_cast<const char*>(nla_data(mac)),
                             static_cast<size_t>(nla_len(mac)));
  }
  neighbour.learnt = (body.ndm_state & (NUD_PERMANENT | NUD_NOARP)) == 0 &&
                     (body.ndm_flags & NTF_EXT_LEARNED) == 0 && !neighbour.hop.mac.empty();
  neighbour.reachable = body.ndm_state == NUD_REACHABLE;
  if (const nlattr* ages = find(NDA_CACHEINFO)) {
    neighbour.just_confirmed =
        neighbour.reachable &&
        static_cast<const nda_cacheinfo*>(nla_data(ages))->ndm_confirmed < sysconf(_SC_CLK_TCK);
  }
  return neighbour;
}

// RTM_GETNEIGH or RTM_DELNEIGH.
Neighbour AskAboutNeighbour(int type, const NextHop& hop) {
  ndmsg body{};
  body.ndm_family = FamilyOf(hop.address);
  body.ndm_ifindex = hop.interface;
  Neighbour neighbour;
  AskKernel(type, body, {{NDA_DST, hop.address}},
            [&](nlmsghdr& answer) { neighbour = ParseNeighbour(answer); });
  return neighbour;
}

bool HasNetAdmin() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & (1U << CAP_NET_ADMIN)) != 0;
}

class LinuxHost final : public Host {
 public:
  explicit LinuxHost(NetlinkSocket news) : news_(std::move(news)) {}

  TimePoint now() const override { return Clock::now(); }
  uint64_t Random() override {
    // SplitMix64's finaliser: the C library's generator is a system call.
    uint64_t value = random_.fetch_add(0x9e3779b97f4a7c15, std::memory_order_relaxed);
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 27;
  }
  void Offload(absl::AnyInvocable<void()> work) override { pool_.Run(std::move(work)); }

  void Watch(HostObserver& observer) override {
    watcher_ = std::jthread([&](const std::stop_token& stop) { Listen(observer, stop); });
  }
  void Quiesce() override {
    watcher_ = {};
    pool_.Drain();
  }

  std::optional<Gid> RouteSource(const Gid& destination) override {
    sockaddr_in6 local{};
    socklen_t size = sizeof local;
    if (getsockname(UdpSocketTo(destination).get(), reinterpret_cast<sockaddr*>(&local), &size) <
        0) {
      return std::nullopt;
    }
    sockaddr_in v4{};
    std::memcpy(&v4, &local, sizeof v4);
    return destination.is_ipv4() ? GidOf(&v4.sin_addr, sizeof v4.sin_addr)
                                 : GidOf(&local.sin6_addr, sizeof local.sin6_addr);
  }

  std::optional<NextHop> FindNextHop(const Gid& source, const Gid& destination) override {
    rtmsg body{};
    body.rtm_family = FamilyOf(destination);
    body.rtm_dst_len = body.rtm_src_len = static_cast<uint8_t>(8 * IpOf(destination).size());
    std::optional<NextHop> hop;
    AskKernel(
        RTM_GETROUTE, body, {{RTA_DST, destination}, {RTA_SRC, source}}, [&](nlmsghdr& route) {
          const auto find = [&](int type) { return nlmsg_find_attr(&route, sizeof body, type); };
          if (static_cast<const rtmsg*>(nlmsg_data(&route))->rtm_type != RTN_UNICAST ||
              !find(RTA_OIF)) {
            return;
          }
          hop = {.interface = nla_get_s32(find(RTA_OIF)), .address = destination};
          if (find(RTA_GATEWAY)) {
            hop->address = GidOf(find(RTA_GATEWAY));
          } else if (find(RTA_VIA)) {
            hop->address = GidOf(find(RTA_VIA), sizeof(sa_family_t));
          }
        });
    if (hop) {
      hop->mac = AskAboutNeighbour(RTM_GETNEIGH, *hop).hop.mac;
    }
    return hop;
  }

  void Probe(const NextHop& hop, bool distrust) override {
    const Neighbour known = AskAboutNeighbour(RTM_GETNEIGH, hop);
    if (!known.learnt || known.just_confirmed || (known.reachable && !distrust)) {
      return;
    }
    if (distrust) {
      AskAboutNeighbour(RTM_DELNEIGH, hop);
      if (!HasNetAdmin() && !warned_.exchange(true)) {
        spdlog::warn(
            "without CAP_NET_ADMIN, a peer's unannounced new MAC is found only when the "
            "kernel next checks it, which can take longer than peer.timeout");
      }
    }
    // Any packet through the IP stack makes it check a stale entry, within some seconds.
    send(UdpSocketTo(hop.address, hop.interface).get(), nullptr, 0, MSG_DONTWAIT | MSG_DONTROUTE);
  }

 private:
  void Listen(HostObserver& observer, const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "wharf-netlink");
    const std::stop_callback wake(stop, [this] { stopping_.Signal(); });
    std::array<pollfd, 2> fds{
        {{nl_socket_get_fd(news_.get()), POLLIN, 0}, {stopping_.fd(), POLLIN, 0}}};
    TimePoint check_routes_at = TimePoint::max();
    while (!stop.stop_requested()) {
      AwaitAny(fds, check_routes_at);
      bool routes_changed = false;
      const int length = ReadMessages(*news_, [&](nlmsghdr& message) {
        if (message.nlmsg_type != RTM_NEWNEIGH) {
          routes_changed |= message.nlmsg_type != RTM_DELNEIGH;
        } else if (const NextHop hop = ParseNeighbour(message).hop; !hop.mac.empty()) {
          observer.OnNeighbour(hop);
        }
      });
      if (routes_changed || (length < 0 && length != -NLE_AGAIN)) {
        check_routes_at = std::min(check_routes_at, now() + kRouteCheckPeriod);
      }
      if (now() >= check_routes_at) {
        check_routes_at = TimePoint::max();
        observer.OnRoutesChanged();
      }
    }
  }

  const NetlinkSocket news_;
  std::atomic<uint64_t> random_ = RandomId();
  std::atomic<bool> warned_ = false;
  WorkPool pool_;
  Wakeup stopping_;
  std::jthread watcher_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Host>> CreateHost(ibv_context& /*context*/) {
  NetlinkSocket news = OpenNetlink();
  if (!news || nl_socket_set_nonblocking(news.get()) < 0 ||
      nl_socket_add_memberships(news.get(), RTNLGRP_NEIGH, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE,
                                RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_RULE, 0) < 0) {
    return absl::ErrnoToStatus(errno,
                               "cannot follow routes and neighbours on an AF_NETLINK socket");
  }
  return std::make_unique<LinuxHost>(std::move(news));
}

}  // namespace wharf::verbs
