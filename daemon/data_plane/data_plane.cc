#include "daemon/data_plane/data_plane.h"

#include <chrono>
#include <ctime>
#include <future>
#include <utility>

#include "absl/strings/str_cat.h"
#include "daemon/data_plane/attach_server.h"
#include "daemon/engine/engine.h"
#include "proto/status.h"

namespace wharf::daemon {
namespace {

Duration ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataPlane>> DataPlane::Start(const Options& options) {
  // Going on without a name would put its user in a tenant with the default grants.
  if (const Members members(*options.policy); !members.problem().ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        members.problem().message(), ". If that was set live, set the key in the config file"));
  }
  const uint64_t memory =
      Ledger::MachineCapacity(/*pins=*/false)[static_cast<size_t>(Resource::kPinnedMemory)];
  const uint64_t buffer_bytes = options.buffer_bytes != 0 ? options.buffer_bytes : memory / 8;
  std::unique_ptr<DataPlane> plane(new DataPlane());
  try {
    plane->engine_ = std::make_unique<Engine>(
        options.policy, PeerIdentity{options.node_id, "", options.address}, options.dialer);
    Ledger& ledger = *plane->engine_->Call([&](Node& node) {
      plane->journal_ = &node.journal();
      plane->meters_ = &node.meters();
      node.buffers().set_node_limit(buffer_bytes);
      return &node.ledger();
    });
    ledger.SetCapacity(Ledger::MachineCapacity(/*pins=*/options.registrar != nullptr));
    plane->attach_server_ = std::make_unique<AttachServer>(
        options.runtime_dir, SessionServices{plane->engine_.get(), options.registrar,
                                             options.address, nullptr, &ledger});
    if (options.inherits) {
      plane->engine_->Pause();
    } else {
      plane->attach_server_->OpenDoors(*options.policy);
      plane->attach_server_->Resume();
    }
  } catch (const Failure& failure) {
    return absl::UnavailableError(failure.what());
  }
  return plane;
}

DataPlane::~DataPlane() = default;

void DataPlane::AcceptLane(EstablishedLane established) {
  engine_->Call([&](Node& node) { node.router().Install(std::move(established)); });
}

absl::Status DataPlane::Check(const Policy& policy) const { return attach_server_->Check(policy); }

void DataPlane::SetPolicy(std::shared_ptr<const Policy> policy) {
  engine_->Call([&](Node& node) { node.SetPolicy(policy); });
  attach_server_->SetPolicy(*policy);
}

void DataPlane::Ping() {
  engine_->Call([](Node&) {});
}

TrafficReport DataPlane::GetTraffic() { return meters_->Read(); }

ProbeReport DataPlane::Probe(const std::string& address, const std::string& traffic_class,
                             const std::function<bool()>& cancelled) {
  const auto result = std::make_shared<std::promise<ProbeReport>>();
  std::future<ProbeReport> report = result->get_future();
  engine_->Call([&](Node& node) {
    node.prober().Start(address, traffic_class,
                        [result](const ProbeReport& found) { result->set_value(found); });
  });
  while (report.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (cancelled()) {
      return {.status = WHARF_ERR_CANCELLED, .error = "the probe was cancelled"};
    }
  }
  return report.get();
}

Report DataPlane::GetReport() {
  return reports_.Get([this] {
    return engine_->Call([](Node& node) {
      const Duration before = ThreadCpuTime();
      Report report = node.GetReport();
      return std::pair(std::move(report), ThreadCpuTime() - before);
    });
  });
}

}  // namespace wharf::daemon
