#include "transport/verbs/device.h"

#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <spdlog/spdlog.h>

#include "transport/verbs/dci.h"
#include "transport/verbs/endpoint.h"

namespace wharf::verbs {

absl::StatusOr<std::unique_ptr<Device>> Device::Create(OpenedDevice opened) {
  std::unique_ptr<Device> device(new Device(std::move(opened)));
  if (fcntl(device->context().async_fd, F_SETFL, O_NONBLOCK) != 0) {
    return absl::ErrnoToStatus(errno, "cannot set up asynchronous events");
  }
  device->pd_.reset(ibv_alloc_pd(&device->context()));
  if (!device->pd_) {
    return absl::ErrnoToStatus(errno, "cannot allocate a protection domain");
  }
  auto host = CreateHost(device->context());
  if (!host.ok()) {
    return host.status();
  }
  auto queues = SharedQueues::Create(device->pd(), device->attributes().max_cqe, device->counters_);
  if (!queues.ok()) {
    return queues.status();
  }
  device->host_ = *std::move(host);
  device->queues_ = *std::move(queues);
  device->ah_cache_.emplace(device->pd(), device->host(),
                            [self = device.get()] { self->dispatcher().WakeAll(); });
  device->dispatcher_.emplace(device->context(), device->queues(), device->host(),
                              device->ah_cache(), device->counters_);
  device->host().Watch(device->ah_cache());
  device->ProbeDc();
  return device;
}

Device::~Device() {
  if (host_) {
    efa_endpoint_.reset();
    host_->Quiesce();
    ah_cache_->Clear();
    host_->Quiesce();
  }
}

// No attribute says that a device has DC.
void Device::ProbeDc() {
  if (!mlx5dv_is_supported(context().device)) {
    return;
  }
  ibv_qp_init_attr attributes = queues_->QpAttributes(0);
  has_dc_ = Owned<ibv_qp>(CreateDct(pd(), attributes, /*key=*/0)) != nullptr;
  mlx5dv_context features{};
  features.comp_mask = MLX5DV_CONTEXT_MASK_DCI_STREAMS;
  if (mlx5dv_query_device(&context(), &features) == 0 &&
      (features.comp_mask & MLX5DV_CONTEXT_MASK_DCI_STREAMS) != 0) {
    log_dci_streams_ = features.dci_streams_caps.max_log_num_concurent;
  }
}

bool Device::Supports(Transport transport) const {
  return transport == Transport::kDc ? has_dc_ : IsEfa(context()) == (transport == Transport::kSrd);
}

unsigned Device::region_access() const {
  return IBV_ACCESS_LOCAL_WRITE | (IsEfa(context()) ? 0 : IBV_ACCESS_REMOTE_READ);
}

void Device::SetPolicy(const RdmaPolicy& policy) {
  ah_cache_->SetPolicy(policy.ah_cache);
  const DciSharing sharing = policy.dci.sharing;
  const bool lacks_streams = has_dc_ && log_dci_streams_ == 0 &&
                             (sharing == DciSharing::kDcsHybrid || sharing == DciSharing::kHwDcs);
  if (!told_of_streams_.exchange(lacks_streams) && lacks_streams) {
    spdlog::warn("{} has no DCI streams, so dci.policy = \"{}\" acts as \"dcs_quota\"", name(),
                 kDciSharingNames[static_cast<size_t>(sharing)]);
  }
  if (dci_policy_.exchange(policy.dci) != policy.dci) {
    dispatcher_->WakeAll();
  }
}

absl::StatusOr<std::shared_ptr<Endpoint>> Device::ShareEndpoint(
    const std::string& name,
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<Endpoint>>()> create) {
  const std::lock_guard lock(endpoints_mutex_);
  if (std::shared_ptr<Endpoint> found = endpoints_[name].lock(); found && !found->broken()) {
    return found;
  }
  efa_endpoint_.reset();
  std::erase_if(endpoints_, [](const auto& entry) { return entry.second.expired(); });
  absl::StatusOr<std::unique_ptr<Endpoint>> created = create();
  if (!created.ok()) {
    return created.status();
  }
  std::shared_ptr<Endpoint> endpoint(created->release(), [this](Endpoint* unused) {
    host_->Offload([unused] { delete unused; });
  });
  endpoints_[name] = endpoint;
  if (IsEfa(context())) {
    efa_endpoint_ = endpoint;
  }
  return endpoint;
}

}  // namespace wharf::verbs
