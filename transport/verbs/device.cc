#include "transport/verbs/device.h"

#include <fcntl.h>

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
  auto queues = SharedQueues::Create(device->pd(), device->attributes().max_cqe, device->counters_);
  if (!queues.ok()) {
    return queues.status();
  }
  device->queues_ = *std::move(queues);
  device->dispatcher_.emplace(device->context(), device->queues(), device->counters_);
  return device;
}

}  // namespace wharf::verbs
