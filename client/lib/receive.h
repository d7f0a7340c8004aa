#ifndef WHARF_CLIENT_LIB_RECEIVE_H_
#define WHARF_CLIENT_LIB_RECEIVE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "client/lib/inbox.h"
#include "client/lib/matching.h"
#include "client/lib/operation.h"
#include "proto/peer_records.h"

namespace wharf::client {

// The receiver's side of a rendezvous, from the Announce on. It chooses how the data moves.
class ReceiveOperation final : public Operation {
 public:
  static constexpr wharf_event_type_t kEventType = WHARF_EVENT_RECEIVE;

  static void OnChunk(Worker& worker, Channel& channel, const Record& record);
  static void OnWritten(Worker& worker, Channel& channel, const wire::Written& written);

  ReceiveOperation(Worker& worker, const Envelope& envelope, const wire::Announce& announce);
  // Of an inline message whose buffer a GPU is still using.
  ReceiveOperation(Worker& worker, const Envelope& envelope, Bytes data);

  // It waits in the inbox as this message.
  void StandFor(Message& message) { message_ = &message; }
  void Match(Destination destination);
  // Completes the send without taking the data, and without an event.
  void Discard();
  // Fails the send, without an event. Its message is being destroyed.
  void Refuse(wharf_status_t status);
  // Fails the send if no receive has matched yet.
  void RefuseIfUnmatched(wharf_status_t status);

 private:
  Outcome Step() override;
  bool OnAnswer(const Request& request, Bytes payload) override;
  void Report() override;

  bool may_release_early() const { return announce_.confirm == wire::Confirm::kNothing; }
  // Whether the buffer is still the GPU's.
  bool AwaitsGpu();
  void Begin();
  void UseRegion();
  void TakeChunk(uint64_t offset, Bytes data);
  void WriteGathered();
  void BeginBorrowing(const PeerMemory::Range& source);
  void ReadMapped(const PeerMemory::Range& source);
  void GrantRest(uint64_t offset, bool last);
  bool GrantSinks();
  void Release(wharf_status_t status);
  void GiveUp();

  const Envelope envelope_;
  const wire::Announce announce_;
  Message* message_ = nullptr;
  std::optional<Destination> destination_;  // Set once matched.
  bool discarded_ = false;
  bool begun_ = false;
  std::byte* start_ = nullptr;  // Of the buffer, if it is in a region.
  RegionUse region_;
  RegionUse device_region_;
  std::optional<std::vector<std::byte>> arrived_inline_;
  // Chunks on their way to a GPU, which takes them faster together.
  StagingPool::Slot gathered_;
  uint64_t gathered_offset_ = 0;
  size_t gathered_bytes_ = 0;
  std::optional<Borrowed> borrowed_;

  uint64_t wanted_ = 0;
  uint64_t granted_ = 0;
  uint64_t arrived_ = 0;
  bool streamed_ = false;  // Chunks and Written are expected.
  bool lent_ = false;      // The sender may write to the buffer until all has arrived.
  bool released_ = false;
  std::vector<wire::RequestId> sinks_;  // All that are open, and some that no longer are.
  bool sinks_cancelled_ = false;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_RECEIVE_H_
