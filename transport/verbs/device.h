#ifndef WHARF_TRANSPORT_VERBS_DEVICE_H_
#define WHARF_TRANSPORT_VERBS_DEVICE_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "transport/verbs/counters.h"
#include "transport/verbs/dispatcher.h"
#include "transport/verbs/handles.h"
#include "transport/verbs/port.h"
#include "transport/verbs/shared_queues.h"

namespace wharf::verbs {

// An open device, with all that its lanes share. It outlives them.
class Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Create(OpenedDevice opened);

  std::string name() const { return context().device->name; }
  ibv_context& context() const { return *opened_.context; }
  const ibv_device_attr& attributes() const { return opened_.attributes; }
  ibv_pd& pd() const { return *pd_; }
  Counters& counters() { return counters_; }
  SharedQueues& queues() { return *queues_; }
  Dispatcher& dispatcher() { return *dispatcher_; }

 private:
  explicit Device(OpenedDevice opened) : opened_(std::move(opened)) {}

  // Destroyed bottom-up.
  OpenedDevice opened_;
  Owned<ibv_pd> pd_;
  Counters counters_;
  std::unique_ptr<SharedQueues> queues_;
  std::optional<Dispatcher> dispatcher_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DEVICE_H_
