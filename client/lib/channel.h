#ifndef WHARF_CLIENT_LIB_CHANNEL_H_
#define WHARF_CLIENT_LIB_CHANNEL_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>

#include "client/lib/endpoint_table.h"
#include "client/lib/intrusive_list.h"
#include "client/lib/peer_memory.h"
#include "client/lib/port.h"
#include "client/lib/slab.h"
#include "client/lib/staging.h"
#include "proto/credit.h"
#include "proto/peer_records.h"
#include "transport/shm/backlog.h"
#include "transport/shm/ring_filler.h"

namespace wharf::client {

struct InChannel {};
struct InQueue {};
struct Stalled {};

enum class Server : uint8_t { kDaemon, kPeer };

// A question that awaits its Result.
struct Request {
  uint64_t operation = 0;
  Server server = Server::kDaemon;
  // The part of the operation that it is for.
  uint64_t offset = 0;
  uint64_t length = 0;
  std::byte* into = nullptr;  // Where fetched bytes belong.
  size_t block = 0;
  StagingPool::Slot slot{};
};

// Why an operation cannot go on. Each has its own queue, since each ends independently: a paused
// peer must not hold up what its daemon could serve.
enum class Obstacle : uint8_t { kPeer, kDaemon, kSink, kGpu };

// All that the endpoints between two workers in one class share: the way out, credit and queues.
class Channel : public Hook<Stalled> {
 public:
  // What an application's call can be refused for.
  enum class Shortage : uint8_t { kRoom, kOperations };

  Channel(Worker& worker, ChannelId id, uint32_t index, std::shared_ptr<const PeerInfo> peer);
  ~Channel();
  // From now on peer records bypass the daemon. Throws Failure.
  void TakeRings();

  ChannelId id() const { return id_; }
  uint32_t index() const { return index_; }
  const std::shared_ptr<const PeerInfo>& peer() const { return peer_; }
  DirectPort* direct() const { return direct_.get(); }
  PeerMemory* peer_memory() const { return peer_memory_.get(); }  // Null unless it is shared.

  // ---- Peer records. Reserve() returns null if there is no room or credit.

  std::byte* Reserve(size_t length) {
    return backlog_.empty() ? ReserveAheadOfBacklog(length) : nullptr;
  }
  void Publish(RecordType type, size_t length) {
    relay_credit_ -= Footprint(length);
    out_->Publish({static_cast<uint16_t>(length), type, 0, id_});
    out_->Notify();
  }
  // The same for a Message or an Announce.
  std::byte* ReserveMessage(size_t length) {
    return Footprint(length) <= message_credit_ ? Reserve(length) : nullptr;
  }
  void PublishMessage(RecordType type, size_t length) {
    message_credit_ -= Footprint(length);
    Publish(type, length);
  }
  bool TrySend(const OutgoingRecord& record) { return backlog_.empty() && Write(record); }
  // Waits its turn if it must. Nothing sent later overtakes it.
  void Send(const OutgoingRecord& record);
  template <typename Body>
  void Send(const Body& body) {
    Send(MakeRecord(id_, body));
  }
  // Returns whether any of it went.
  bool SendBacklog();
  void AddRelayCredit(uint32_t bytes) { relay_credit_ += broken_ == WHARF_OK ? bytes : 0; }
  void AddMessageCredit(uint32_t bytes) { message_credit_ += bytes; }
  void ReturnCreditIfDue() {
    if (message_window.ReturnIsDue()) [[unlikely]] {
      ReturnCredit();
    }
  }
  // Throws ProtocolViolation if the peer keeps asking without reading the answers.
  void CheckBacklog() const;

  // ---- Requests.

  bool MayAsk(Server server) const { return asked(server) < wire::kMaxRequests; }
  uint32_t asked(Server server) const { return asked_[static_cast<size_t>(server)]; }
  bool IsUnanswered(wire::RequestId id) { return requests_.Find(id) != nullptr; }
  wire::RequestId AddRequest(Request request);
  std::optional<Request> TakeRequest(wire::RequestId id, Server server);
  // Hands each of the server's requests back to its operation, with an unknown outcome.
  void FailRequests(Server server, wharf_status_t status);

  // ---- Waiting.

  bool has_room_for_operation() const { return outbound_count < kMaxOutbound; }
  // Promises the endpoint a WHARF_EVENT_WRITABLE, and returns WHARF_WOULD_BLOCK.
  wharf_status_t Block(wharf_endpoint_t endpoint, Shortage shortage, size_t record_length = 0);
  void Queue(Operation& operation, Obstacle obstacle);
  bool awaits_gpu() const { return !queues_[static_cast<size_t>(Obstacle::kGpu)].empty(); }
  // Retries all that waits. Returns whether any of it moved.
  bool Pump();

  // ---- Ending. The first cause given is the one that counts.

  // Neither sends nor receives any more peer records.
  void Stop(wharf_status_t status, const std::string& cause);
  // Stops, and has the daemon close the channel, which it does once it holds none of its buffers.
  void Break(wharf_status_t status, const std::string& cause);
  wharf_status_t broken() const { return broken_; }
  // The daemon that opened it is gone, and no later one will know of it.
  void Orphan();
  bool orphaned() const { return orphaned_; }

  // Tells the daemon whether the class is in use.
  void CountClassUse(int change) const {
    class_uses->store(class_uses->load(std::memory_order_relaxed) + static_cast<uint32_t>(change),
                      std::memory_order_relaxed);
  }

  std::atomic<uint32_t>* class_uses = nullptr;
  CreditWindow message_window;
  uint32_t first_endpoint = 0;
  uint32_t paired_endpoint = 0;
  size_t endpoint_count = 0;
  List<Operation, InChannel> operations;
  size_t outbound_count = 0;
  size_t outgoing_slots = 0;
  size_t sink_slots = 0;
  size_t stream_slots = 0;  // Between a GPU and the ring.
  bool nic_reads = false;
  RingFiller filler;

 private:
  static constexpr size_t kMaxOutbound = 65536;

  std::byte* ReserveAheadOfBacklog(size_t length) {
    return Footprint(length) <= relay_credit_ ? out_->Reserve(length) : nullptr;
  }
  bool Write(const OutgoingRecord& record);
  [[gnu::noinline]] void ReturnCredit();
  void Stall();
  bool Unblock(Shortage shortage);

  Port* out_;
  uint64_t relay_credit_ = kInitialCredit;  // Never runs out on a direct channel.
  uint64_t message_credit_ = kInitialCredit;
  Backlog backlog_;
  ChannelId id_;
  uint32_t index_;

  Worker& worker_;
  std::shared_ptr<const PeerInfo> peer_;
  std::unique_ptr<DirectPort> direct_;
  std::unique_ptr<PeerMemory> peer_memory_;
  wharf_status_t broken_ = WHARF_OK;
  bool orphaned_ = false;
  std::atomic<uint32_t> orphan_class_uses_ = 0;

  Slab<Request> requests_;
  std::array<uint32_t, 2> asked_{};
  std::array<List<Operation, InQueue>, 4> queues_;
  uint64_t gpu_turn_ = 0;
  std::array<std::list<wharf_endpoint_t>, 2> blocked_;
  size_t longest_refused_ = 0;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_CHANNEL_H_
