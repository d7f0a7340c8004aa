#ifndef WHARF_TRANSPORT_VERBS_DATAGRAM_ENDPOINT_H_
#define WHARF_TRANSPORT_VERBS_DATAGRAM_ENDPOINT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "transport/verbs/endpoint.h"
#include "transport/verbs/memory.h"

namespace wharf::verbs {

// A UD or SRD QP and its send buffers. But for Share(), it is the engine's.
class DatagramEndpoint final : public Endpoint {
 public:
  static constexpr size_t kMaxDatagramBytes = 4096;

  class Sender {
   public:
    virtual void OnRoom() = 0;

   protected:
    ~Sender() = default;

   private:
    friend DatagramEndpoint;
    bool waiting_ = false;
  };

  struct Destination {
    const std::shared_ptr<AddressHandle>& address;
    const QpAddress& qp;
    uint64_t sender_tag;  // Of the lane that hears of an error.
  };

  // Blocks. With UD each class has a QP on each port; EFA has no classes.
  static absl::StatusOr<std::shared_ptr<DatagramEndpoint>> Share(const LaneSetup& setup);

  uint32_t qp_number() const override { return member_->qp()->qp_num; }
  uint32_t qkey() const { return qkey_; }

  // Returns whether Queue() has room, or else promises OnRoom(), in turn.
  bool AwaitRoom(Sender& sender);
  void StopWaiting(Sender& sender) { std::erase(waiting_, &sender); }
  // SRD keeps a dead peer's datagrams for long, so past this point no lane may have many.
  bool crowded() const { return reliable_ && free_.size() < kDepth / 2; }

  void Queue(const Destination& to, std::span<const std::byte> header,
             std::span<const std::byte> payload);
  void Flush();

 private:
  static constexpr uint32_t kDepth = 256;
  static constexpr size_t kGrhBytes = 40;

  struct Slot {
    ibv_send_wr request;
    ibv_sge memory;
    std::shared_ptr<AddressHandle> address;
    uint64_t sender_tag;
  };

  DatagramEndpoint(Device& device, bool reliable);

  absl::Status Open(uint8_t port);
  void Free(uint64_t slot);
  void OnSendCompleted(uint64_t work_request_id) override;
  void OnCompletionError(const ibv_wc& completion) override;

  const bool reliable_;
  const uint32_t qkey_;
  std::array<Slot, kDepth> slots_{};
  std::vector<uint16_t> free_;
  std::deque<uint16_t> posted_;  // UD's, which complete in order.
  Slot* first_queued_ = nullptr;
  Slot* last_queued_ = nullptr;
  std::deque<Sender*> waiting_;
  // Destroyed bottom-up, so the QP is gone before its buffers and AHs.
  RegisteredBuffer buffers_;
  std::optional<SharedQueues::Member> member_;
};

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_DATAGRAM_ENDPOINT_H_
