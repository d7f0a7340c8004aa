#include "daemon/data_plane/data_plane.h"

#include <utility>

#include "daemon/data_plane/attach_server.h"
#include "daemon/engine/engine.h"
#include "proto/runtime_dir.h"
#include "proto/status.h"

namespace wharf::daemon {

absl::StatusOr<std::unique_ptr<DataPlane>> DataPlane::Start(Options options) {
  std::unique_ptr<DataPlane> plane(new DataPlane());
  try {
    plane->engine_ = std::make_unique<Engine>(std::move(options.policy),
                                              PeerIdentity{options.node_id, "", options.address},
                                              options.dialer);
    plane->attach_server_ = std::make_unique<AttachServer>(
        options.runtime_dir / kAttachSocket,
        SessionServices{plane->engine_.get(), options.registrar, options.address, nullptr});
  } catch (const Failure& failure) {
    return absl::UnavailableError(failure.what());
  }
  return plane;
}

DataPlane::~DataPlane() = default;

void DataPlane::AcceptLane(EstablishedLane established) {
  engine_->Call([&](Node& node) { node.router().Install(std::move(established)); });
}

void DataPlane::SetPolicy(std::shared_ptr<const Policy> policy) {
  engine_->Call([&](Node& node) { node.SetPolicy(std::move(policy)); });
}

Report DataPlane::GetReport() {
  return engine_->Call([](Node& node) { return node.GetReport(); });
}

}  // namespace wharf::daemon
