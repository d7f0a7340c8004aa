#ifndef WHARF_TRANSPORT_VERBS_ENDPOINT_H_
#define WHARF_TRANSPORT_VERBS_ENDPOINT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "transport/verbs/rdma_lane.h"

namespace wharf::verbs {

class EndpointLane;

// A QP that receives for many lanes: UD, SRD or a DCT. Each message names its lane by a random tag.
class Endpoint : protected QpHandler, public std::enable_shared_from_this<Endpoint> {
 public:
  virtual ~Endpoint() = default;

  // Any thread. A broken endpoint takes no more lanes.
  bool broken() const { return broken_; }

 protected:
  // `prefix_bytes` come before the lane's tag.
  Endpoint(Device& device, size_t prefix_bytes) : device_(device), prefix_bytes_(prefix_bytes) {}

  virtual uint32_t qp_number() const = 0;

  Device& device() const { return device_; }
  // Null unless it is running.
  EndpointLane* FindLane(uint64_t tag) const;
  void OnFailure(absl::Status error) override;

 private:
  friend EndpointLane;

  using Message = std::vector<std::byte>;

  void OnReceived(std::span<const std::byte> message) final;

  Device& device_;
  const size_t prefix_bytes_;
  std::atomic<bool> broken_ = false;

  // The engine's.
  bool attached_ = false;
  absl::Status error_;
  absl::flat_hash_map<uint64_t, EndpointLane*> lanes_;

  // What has come for lanes that have not started.
  std::mutex early_mutex_;
  absl::flat_hash_map<uint64_t, std::vector<Message>> early_;
};

// A lane on an Endpoint.
class EndpointLane : public RdmaLane {
 public:
  ~EndpointLane() override;

  using RdmaLane::Fail;
  using RdmaLane::FailWithCompletion;

 protected:
  EndpointLane(LaneSetup setup, std::shared_ptr<Endpoint> endpoint);

  // From the lane's tag on.
  virtual void OnMessage(std::span<const std::byte> message) = 0;

  uint64_t tag() const { return tag_; }
  void OnStart() override;
  void OnStop() override;
  void Attend(TimePoint now) override;

 private:
  friend Endpoint;

  const std::shared_ptr<Endpoint> endpoint_;
  const uint64_t tag_;
  bool joined_ = false;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_ENDPOINT_H_
