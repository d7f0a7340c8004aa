#ifndef WHARF_TRANSPORT_VERBS_DEVICE_H_
#define WHARF_TRANSPORT_VERBS_DEVICE_H_

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "transport/verbs/ah_cache.h"
#include "transport/verbs/counters.h"
#include "transport/verbs/dispatcher.h"
#include "transport/verbs/handles.h"
#include "transport/verbs/host.h"
#include "transport/verbs/port.h"
#include "transport/verbs/rdma_policy.h"
#include "transport/verbs/shared_queues.h"
#include "transport/verbs/transport.h"

namespace wharf::verbs {

class Endpoint;

// An open device, with all that its lanes share. It outlives them.
class Device {
 public:
  static absl::StatusOr<std::unique_ptr<Device>> Create(OpenedDevice opened);
  ~Device();

  std::string name() const { return context().device->name; }
  ibv_context& context() const { return *opened_.context; }
  const ibv_device_attr& attributes() const { return opened_.attributes; }
  ibv_pd& pd() const { return *pd_; }
  Host& host() const { return *host_; }
  Counters& counters() { return counters_; }
  SharedQueues& queues() { return *queues_; }
  AhCache& ah_cache() { return *ah_cache_; }
  Dispatcher& dispatcher() { return *dispatcher_; }

  bool Supports(Transport transport) const;
  // A DCI can have two to this power of streams. Zero: it has no streams.
  uint8_t log_dci_streams() const { return log_dci_streams_; }
  // What a region is registered for.
  unsigned region_access() const;

  void SetPolicy(const RdmaPolicy& policy);
  DciPolicy dci_policy() const { return dci_policy_.load(std::memory_order_relaxed); }

  // Blocks. Returns the working endpoint of that name, which it creates if there is none. An
  // endpoint is destroyed off the engine once its lanes are gone.
  absl::StatusOr<std::shared_ptr<Endpoint>> ShareEndpoint(
      const std::string& name,
      absl::FunctionRef<absl::StatusOr<std::unique_ptr<Endpoint>>()> create);

 private:
  explicit Device(OpenedDevice opened) : opened_(std::move(opened)) {}

  void ProbeDc();

  // Destroyed bottom-up.
  OpenedDevice opened_;
  Owned<ibv_pd> pd_;
  std::unique_ptr<Host> host_;
  Counters counters_;
  std::unique_ptr<SharedQueues> queues_;
  std::optional<AhCache> ah_cache_;
  std::optional<Dispatcher> dispatcher_;

  bool has_dc_ = false;
  uint8_t log_dci_streams_ = 0;
  std::atomic<DciPolicy> dci_policy_;
  std::atomic<bool> told_of_streams_ = false;

  std::mutex endpoints_mutex_;
  std::map<std::string, std::weak_ptr<Endpoint>> endpoints_;
  // EFA has no SRQ, so its one QP holds the receive buffers, and stays.
  std::shared_ptr<Endpoint> efa_endpoint_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DEVICE_H_
