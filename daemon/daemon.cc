#include "daemon/daemon.h"

#include <grp.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <systemd/sd-daemon.h>

#include <array>
#include <csignal>
#include <functional>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/config/config_file.h"
#include "daemon/config/listen.h"
#include "daemon/config/validate.h"
#include "daemon/control/control_server.h"
#include "daemon/control/live_policy.h"
#include "daemon/credentials/credentials.h"
#include "daemon/data_plane/data_plane.h"
#include "daemon/directories.h"
#include "daemon/handover/held_dialer.h"
#include "daemon/handover/succession.h"
#include "daemon/logging.h"
#include "daemon/peers/peer_service.h"
#include "proto/version.h"
#include "transport/os/random.h"
#include "transport/os/wakeup.h"

namespace wharf::daemon {
namespace {

absl::StatusOr<v1::Config> ReadConfig(const Flags& flags) {
  return flags.config_file.empty() ? v1::Config() : LoadConfig(flags.config_file);
}

std::string HostName() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

// Each client costs descriptors, and each region locked memory.
void RaiseSoftLimits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      limit.rlim_cur = limit.rlim_max;
      setrlimit(resource, &limit);
    }
  }
}

template <typename T>
absl::Status MoveInto(T& target, absl::StatusOr<T> result) {
  if (!result.ok()) {
    return result.status();
  }
  target = *std::move(result);
  return absl::OkStatus();
}

// Owns the daemon's parts, and connects them.
class Daemon {
 public:
  explicit Daemon(Flags flags) : flags_(std::move(flags)) {}

  ~Daemon() {
    control_.reset();
    if (peers_) {
      peers_->Shutdown();
    }
  }

  absl::Status Start() {
    const absl::Status status = TakeSteps();
    if (!status.ok()) {
      if (inheritance_.exists()) {
        inheritance_.Abandon(std::string(status.message()));
      }
      return status;
    }
    spdlog::info("wharfd {} is ready in {}, {}", kRelease, directories_.runtime.native(),
                 peers_ ? "listening on " + address_ : "with no network port");
    return absl::OkStatus();
  }

  void Reload() {
    const absl::StatusOr<v1::Config> config = ReadConfig(flags_);
    const absl::Status status = config.ok() ? policy_->Reload(config->policy()) : config.status();
    if (!status.ok()) {
      spdlog::error("keeping the policy in force: {}", std::string(status.message()));
    } else if (config->node().SerializeAsString() != config_.node().SerializeAsString()) {
      spdlog::warn("reread the config; its changes to [node] need a restart");
    } else {
      spdlog::info("reread the config");
    }
  }

  Bequest& bequest() { return *bequest_; }

 private:
  // The control sockets come late: once they answer, clients can attach and peers can dial. Only
  // then, when little else can fail, is a running daemon stopped.
  absl::Status TakeSteps() {
    try {
      inheritance_.CollectFromSystemd();
      for (const auto step : {&Daemon::Configure, &Daemon::CreatePeerService, &Daemon::OpenPolicy,
                              &Daemon::StartDataPlane, &Daemon::OpenPorts, &Daemon::TakeCharge}) {
        if (absl::Status status = (this->*step)(); !status.ok()) {
          return status;
        }
      }
    } catch (const std::runtime_error& error) {
      return absl::UnavailableError(error.what());
    }
    return absl::OkStatus();
  }

  absl::Status Configure() {
    if (absl::Status read = MoveInto(config_, ReadConfig(flags_)); !read.ok()) {
      return read;
    }
    name_ = config_.node().has_name() ? config_.node().name() : HostName();
    if (config_.node().has_admin_group()) {
      const group* admins = getgrnam(config_.node().admin_group().c_str());
      if (admins == nullptr) {
        return absl::NotFoundError(absl::StrCat("node.admin_group: this machine has no group \"",
                                                config_.node().admin_group(), "\""));
      }
      admin_group_ = admins->gr_gid;
    }
    absl::Status status =
        MoveInto(directories_, Directories::Find(flags_.runtime_dir, flags_.state_dir));
    if (status.ok()) {
      status = directories_.Claim();
    }
    if (absl::IsAlreadyExists(status) && flags_.take_over) {
      inheritance_.AskRunningDaemon(directories_);
      return absl::OkStatus();
    }
    return status;
  }

  absl::Status OpenPolicy() {
    // Until its ports are closed, a running daemon can still change the stored policy.
    if (inheritance_.exists()) {
      const uint32_t epoch = inheritance_.Prepare(peers_ ? peers_->registrar() : nullptr);
      if (peers_) {
        peers_->ObserveEpoch(epoch);
      }
    }
    LivePolicy::Hooks hooks{
        .in_use = [this] { return KeysInUse(); },
        .check =
            [this](const v1::Policy& policy) { return data_plane_->Check(ToEnginePolicy(policy)); },
        .publish = std::bind_front(&Daemon::Publish, this),
    };
    if (absl::Status opened = MoveInto(
            policy_, LivePolicy::Open(directories_.state, config_.policy(), std::move(hooks)));
        !opened.ok()) {
      return opened;
    }
    const v1::PolicyState state = policy_->Get();
    SetLogLevel(state.policy().log().level());
    first_policy_ = std::make_shared<const Policy>(ToEnginePolicy(state.policy()));
    if (peers_) {
      peers_->SetPolicy(first_policy_);
      dialer_.emplace(*peers_);
    }
    if (!state.overrides().empty()) {
      spdlog::info("live changes from {} override the config; see `wharfctl policy diff`",
                   directories_.state.native());
    }
    return absl::OkStatus();
  }

  struct Port {
    NodeAddress address;
    Credentials credentials;
  };

  // `prefix` completes the keys "listen" and "credentials".
  absl::StatusOr<Port> PreparePort(const char* prefix, const std::string& listen,
                                   const std::string& directory) const {
    const auto blame = [prefix](const char* key, const absl::Status& status) {
      return absl::Status(status.code(), absl::StrCat(prefix, key, ": ", status.message()));
    };
    const absl::StatusOr<NodeAddress> address = ListenSpec::Parse(listen)->Resolve();
    if (!address.ok()) {
      return blame("listen", address.status());
    }
    const absl::StatusOr<Credentials> credentials =
        LoadCredentials(std::filesystem::path(flags_.config_file).parent_path() / directory);
    if (!credentials.ok()) {
      return blame("credentials", credentials.status());
    }
    return Port{*address, *credentials};
  }

  void SetAddress(std::string address) {
    address_ = std::move(address);
    inheritance_.CheckAddress(address_);
    node_id_ = inheritance_.exists() ? inheritance_.node_id() : RandomId();
  }

  absl::Status CreatePeerService() {
    const v1::Node& node = config_.node();
    if (!node.has_listen()) {
      SetAddress("");
      return absl::OkStatus();
    }
    const absl::StatusOr<Port> port = PreparePort("node.", node.listen(), node.credentials());
    if (!port.ok()) {
      return port.status();
    }
    const auto& [address, credentials] = *port;
    SetAddress(address.ToString());
    const uint32_t tcp_port = node.has_tcp_port() ? node.tcp_port() : address.port + 1U;
    return MoveInto(peers_,
                    PeerService::Create({
                        .node_id = node_id_,
                        .node_name = name_,
                        .listen_host = address.host,
                        .listen_port = address.port,
                        .tcp_lane_port = static_cast<uint16_t>(tcp_port),
                        .ca_pem = credentials.ca_pem,
                        .certificate_pem = credentials.certificate_pem,
                        .private_key_pem = credentials.private_key_pem,
                        .transports = {node.transports().begin(), node.transports().end()},
                        .devices = {node.devices().begin(), node.devices().end()},
                        .policy = std::make_shared<const Policy>(ToEnginePolicy(config_.policy())),
                    }));
  }

  absl::Status StartDataPlane() {
    return MoveInto(data_plane_, DataPlane::Start({
                                     .runtime_dir = directories_.runtime,
                                     .node_id = node_id_,
                                     .address = address_,
                                     .policy = first_policy_,
                                     .dialer = dialer_ ? &*dialer_ : nullptr,
                                     .registrar = peers_ ? peers_->registrar() : nullptr,
                                     .inherits = inheritance_.exists(),
                                 }));
  }

  absl::Status OpenPorts() {
    const auto accept = [this](EstablishedLane lane) { data_plane_->AcceptLane(std::move(lane)); };
    const absl::Status serving = peers_ ? peers_->Serve(accept) : absl::OkStatus();
    return serving.ok() ? StartControl() : serving;
  }

  // Returns the last epoch.
  uint32_t ClosePorts() {
    control_.reset();
    if (!peers_) {
      return 0;
    }
    dialer_->Hold();
    peers_->Shutdown();
    return peers_->epoch();
  }

  void ResumeDials() {
    if (peers_) {
      peers_->Resume();
      dialer_->Release();
    }
  }

  absl::Status TakeCharge() {
    bequest_.emplace(Bequest::Parts{.directories = &directories_,
                                    .data_plane = data_plane_.get(),
                                    .node_id = node_id_,
                                    .address = address_,
                                    .close_ports = [this] { return ClosePorts(); },
                                    .resume_dials = [this] { ResumeDials(); },
                                    .reopen_ports = [this] { return OpenPorts(); }},
                     inheritance_.exists() ? inheritance_.TakeOver(*data_plane_) : Fd());
    return absl::OkStatus();
  }

  absl::Status StartControl() {
    const v1::Node& node = config_.node();
    Port remote;
    if (node.has_admin_listen()) {
      if (absl::Status prepared = MoveInto(
              remote, PreparePort("node.admin_", node.admin_listen(), node.admin_credentials()));
          !prepared.ok()) {
        return prepared;
      }
    }
    return MoveInto(control_,
                    ControlServer::Start({
                        .runtime_dir = directories_.runtime,
                        .admin_group = admin_group_,
                        .node_id = node_id_,
                        .node_name = name_,
                        .address = address_,
                        .config_file = flags_.config_file,
                        .policy = policy_.get(),
                        .report = [this] { return GetReport(); },
                        .devices = ListDevices,
                        .address_handles =
                            [this] { return peers_ ? peers_->ListAhs() : std::vector<AhReport>(); },
                        .flush_address_handles = [this] { return peers_ ? peers_->FlushAhs() : 0; },
                        .administration = data_plane_.get(),
                        .remote_address = node.has_admin_listen() ? remote.address.ToString() : "",
                        .remote_credentials = remote.credentials,
                    }));
  }

  Report GetReport() {
    Report report = data_plane_->GetReport();
    if (peers_) {
      report.counters.merge(peers_->Counters());
    }
    return report;
  }

  std::set<Key> KeysInUse() {
    const Report report = data_plane_->GetReport();
    std::set<Key> keys;
    for (const std::string& name : report.classes_in_use) {
      keys.insert({"qos", "classes", name});
    }
    for (const ClientReport& client : report.clients) {
      // Without its entry, a user's own tenant only returns to the defaults.
      if (client.tenant != absl::StrCat("uid:", client.uid)) {
        keys.insert({"tenants", client.tenant});
      }
    }
    return keys;
  }

  // The peer service first: the data plane dials again at once, and that lane needs the new marks.
  void Publish(const v1::Policy& policy, uint64_t revision) {
    SetLogLevel(policy.log().level());
    const auto snapshot = std::make_shared<const Policy>(ToEnginePolicy(policy));
    if (peers_) {
      peers_->SetPolicy(snapshot);
    }
    data_plane_->SetPolicy(snapshot);
    data_plane_->journal().Add(
        {JournalEntry::Topic::kPolicy, "changed", absl::StrCat(revision), "", revision});
  }

  const Flags flags_;
  Inheritance inheritance_;
  uint64_t node_id_ = 0;
  v1::Config config_;  // As at the start.
  std::string name_;
  std::string address_;
  std::optional<gid_t> admin_group_;
  std::shared_ptr<const Policy> first_policy_;

  // Destroyed bottom-up: the lanes go before the service that built them, and the locks last.
  Directories directories_;
  std::unique_ptr<LivePolicy> policy_;
  std::unique_ptr<PeerService> peers_;  // Null without a network port.
  std::optional<HeldDialer> dialer_;
  std::unique_ptr<DataPlane> data_plane_;
  std::unique_ptr<ControlServer> control_;
  std::optional<Bequest> bequest_;
};

}  // namespace

absl::Status CheckConfig(const Flags& flags) { return ReadConfig(flags).status(); }

absl::Status Run(const Flags& flags) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP, SIGUSR2}) {
    sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGPIPE, SIG_IGN);
  RaiseSoftLimits();
  StartLogging();

  const Fd pending(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!pending) {
    return absl::ErrnoToStatus(errno, "cannot watch for signals");
  }
  Daemon daemon(flags);
  if (absl::Status started = daemon.Start(); !started.ok()) {
    return started;
  }
  sd_notify(0, "READY=1");

  int received = 0;
  for (;;) {
    std::array<pollfd, 2> fds{{{pending.get(), POLLIN, 0}, {daemon.bequest().fd(), POLLIN, 0}}};
    AwaitAny(fds, TimePoint::max());
    if (fds[0].revents == 0) {
      daemon.bequest().ServeSuccessor(pending.get());
    } else if (sigwait(&signals, &received) == 0 && received == SIGHUP) {
      daemon.Reload();
    } else if (received == SIGUSR2) {
      daemon.bequest().LeaveWithSystemd();
    } else {
      break;
    }
  }
  spdlog::info("stopping on SIG{}", sigabbrev_np(received));
  sd_notify(0, "STOPPING=1");
  return absl::OkStatus();
}

}  // namespace wharf::daemon
