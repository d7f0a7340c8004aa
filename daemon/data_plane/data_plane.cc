#include "daemon/data_plane/data_plane.h"

#include <chrono>
#include <future>
#include <utility>

#include "daemon/data_plane/attach_server.h"
#include "daemon/engine/engine.h"
#include "proto/status.h"

namespace wharf::daemon {

absl::StatusOr<std::unique_ptr<DataPlane>> DataPlane::Start(const Options& options) {
  std::unique_ptr<DataPlane> plane(new DataPlane());
  try {
    plane->engine_ = std::make_unique<Engine>(
        options.policy, PeerIdentity{options.node_id, "", options.address}, options.dialer);
    Ledger& ledger = *plane->engine_->Call([&](Node& node) {
      plane->journal_ = &node.journal();
      plane->meters_ = &node.meters();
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
  return engine_->Call([](Node& node) { return node.GetReport(); });
}

}  // namespace wharf::daemon
