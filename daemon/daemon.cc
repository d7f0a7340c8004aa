#include "daemon/daemon.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include <array>
#include <csignal>
#include <functional>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/config/config_file.h"
#include "daemon/config/validate.h"
#include "daemon/control/control_server.h"
#include "daemon/control/live_policy.h"
#include "daemon/data_plane/data_plane.h"
#include "daemon/directories.h"
#include "daemon/handover/held_dialer.h"
#include "daemon/handover/succession.h"
#include "daemon/logging.h"
#include "daemon/metrics/metrics_server.h"
#include "daemon/peers/peer_service.h"
#include "daemon/site.h"
#include "daemon/watchdog.h"
#include "proto/version.h"
#include "transport/os/files/files.h"
#include "transport/os/random.h"
#include "transport/os/wakeup.h"

namespace wharf::daemon {
namespace {

absl::StatusOr<v1::Config> ReadConfig(const Flags& flags) {
  return flags.config_file.empty() ? v1::Config() : LoadConfig(flags.config_file);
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
    absl::Status status = TakeSteps();
    if (!status.ok()) {
      if (inheritance_.exists()) {
        inheritance_.Abandon(std::string(status.message()));
      }
      return status;
    }
    watchdog_ = StartWatchdog([this] { data_plane_->Ping(); });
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
    if (absl::Status resolved = MoveInto(site_, Site::Resolve(config_.node(), flags_.config_file));
        !resolved.ok()) {
      return resolved;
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

  absl::Status CreatePeerService() {
    address_ = site_.peers ? site_.peers->address.ToString() : "";
    inheritance_.CheckAddress(address_);
    node_id_ = inheritance_.exists() ? inheritance_.node_id() : RandomId();
    if (!site_.peers) {
      return absl::OkStatus();
    }
    const auto policy = std::make_shared<const Policy>(ToEnginePolicy(config_.policy()));
    return MoveInto(peers_, PeerService::Create(site_.PeerOptions(node_id_, policy)));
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
    absl::Status serving = peers_ ? peers_->Serve(accept) : absl::OkStatus();
    serving = serving.ok() ? StartMetrics() : serving;
    serving = serving.ok() ? ListPorts() : serving;
    return serving.ok() ? StartControl() : serving;
  }

  absl::Status ListPorts() const {
    std::string lines;
    for (const auto& [key, address] : site_.Ports()) {
      absl::StrAppend(&lines, address.ToString(), "\n");
    }
    return ReplaceFile(directories_.runtime / kPortsFile, lines, 0644);
  }

  // Returns the last epoch.
  uint32_t ClosePorts() {
    metrics_.reset();  // First, since it takes a while.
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

  absl::Status StartMetrics() {
    if (!site_.metrics) {
      return absl::OkStatus();
    }
    const MetricsServer::Sources sources{
        .report = [this] { return GetReport(); },
        .traffic = [this] { return data_plane_->GetTraffic(); },
        .credentials = [this] { return site_.ReportCredentials(); },
    };
    const absl::Status status = MoveInto(metrics_, MetricsServer::Start(*site_.metrics, sources));
    return {status.code(), absl::StrCat("node.metrics_listen: ", status.message())};
  }

  absl::Status StartControl() {
    return MoveInto(control_,
                    ControlServer::Start({
                        .runtime_dir = directories_.runtime,
                        .admin_group = site_.admin_group,
                        .node_id = node_id_,
                        .node_name = site_.name,
                        .address = address_,
                        .config_file = flags_.config_file,
                        .policy = policy_.get(),
                        .report = [this] { return GetReport(); },
                        .devices = ListDevices,
                        .address_handles =
                            [this] { return peers_ ? peers_->ListAhs() : std::vector<AhReport>(); },
                        .flush_address_handles = [this] { return peers_ ? peers_->FlushAhs() : 0; },
                        .administration = data_plane_.get(),
                        .remote_address = site_.admin ? site_.admin->address.ToString() : "",
                        .remote_credentials = site_.admin ? site_.admin->source() : nullptr,
                        .chosen_transports = site_.transports,
                        .chosen_devices = site_.devices,
                        .credentials = [this] { return site_.ReportCredentials(); },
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
  Site site_;
  std::string address_;
  std::shared_ptr<const Policy> first_policy_;

  // Destroyed bottom-up: the lanes go before the service that built them, and the locks last.
  Directories directories_;
  std::unique_ptr<LivePolicy> policy_;
  std::unique_ptr<PeerService> peers_;  // Null without a network port.
  std::optional<HeldDialer> dialer_;
  std::unique_ptr<DataPlane> data_plane_;
  std::unique_ptr<MetricsServer> metrics_;
  std::unique_ptr<ControlServer> control_;
  std::optional<Bequest> bequest_;
  std::jthread watchdog_;
};

}  // namespace

void RaiseSoftLimits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      limit.rlim_cur = limit.rlim_max;
      setrlimit(resource, &limit);
    }
  }
}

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
