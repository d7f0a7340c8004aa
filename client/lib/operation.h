// Whatever an application asked for that could not be done within its call.
#ifndef WHARF_CLIENT_LIB_OPERATION_H_
#define WHARF_CLIENT_LIB_OPERATION_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "client/lib/buffer.h"
#include "client/lib/channel.h"
#include "client/lib/endpoint_table.h"
#include "client/lib/intrusive_list.h"
#include "client/lib/region.h"
#include "client/lib/slab.h"

namespace wharf::client {

// A state machine. News only changes its fields and wakes it; Step() then does all that those
// allow, and is the one place that decides that it is done. So it has exactly one result.
class Operation : public Hook<InEndpoint>,
                  public Hook<InAccessOrder>,
                  public Hook<InChannel>,
                  public Hook<InQueue> {
 public:
  enum class Direction : uint8_t { kOutbound, kInbound };

  Operation(Worker& worker, wharf_endpoint_t endpoint, Direction direction, wharf_event_type_t type,
            void* context);
  virtual ~Operation() = default;

  uint64_t id() const { return id_; }
  // Has Step() called soon, unless it is queued behind an obstacle.
  void Wake();
  // Its endpoint is ending: it starts nothing new, and finishes when its buffers are free.
  void End(wharf_status_t status);

 protected:
  enum class State : uint8_t { kDone, kWaiting };
  using Outcome = std::variant<State, Obstacle>;

  // Bytes of a buffer that a daemon is to move.
  struct Piece {
    wire::LocalRange range;
    StagingPool::Slot slot;
  };

  virtual Outcome Step() = 0;
  // For a request that succeeded. Returns false if the answer does not fit it.
  virtual bool OnAnswer(const Request& /*request*/, Bytes /*payload*/) { return true; }
  virtual void Report();

  // The first error is the one that counts.
  void Fail(wharf_status_t status) { status_ = status_ == WHARF_OK ? status : status_; }
  // Takes the result of a copy, and fails unless it is true.
  bool Copied(bool succeeded) {
    Fail(succeeded ? WHARF_OK : WHARF_ERR_GPU);
    return succeeded;
  }
  // Takes the state of EarlierWork, and fails if that has. Returns whether to wait for it.
  bool Awaits(wharf_status_t earlier_work) {
    Fail(std::min(earlier_work, WHARF_OK));
    return earlier_work == WHARF_PENDING;
  }
  Extension& extension() const;
  bool IsOldest() const { return extension().outbound.front() == this; }
  // Whether the peer can no longer touch a buffer that it was lent.
  bool peer_is_gone() const { return channel_closed_; }
  // Whether answers are still due. Those of a peer that may never send them are given up.
  bool AwaitsAnswers();

  // Whether a request of this length can go out now. If so, Ask() must follow at once.
  bool CanAsk(Server server, size_t payload_length = 0);
  // Sends `body` with its request id filled in, and returns the id.
  template <typename Body>
  wire::RequestId Ask(Request request, Body body, Bytes payload = {},
                      RecordType type = Body::kType) {
    const Server server = request.server;
    body.request = Register(std::move(request));
    Submit(server, MakeRecord(channel_.id(), body, payload, type));
    return body.request;
  }
  // As much of these bytes as a daemon can be given now: all, in place, if they lie in `region`;
  // else a staging slot's worth. Nothing if there is no slot.
  static std::optional<Piece> PieceOf(const Region* region, const std::byte* data, uint64_t length,
                                      StagingPool& pool, size_t& share);
  // Has the daemon push as much as it can take now. Returns how much that was. `data` counts only
  // in a region; else `stage` fills a slot, and returns whether it could.
  template <typename Stage>
  uint64_t Push(const Region* region, const std::byte* data, uint64_t length,
                const wire::Target& target, bool to_sink, Stage stage) {
    std::optional<Piece> piece = OutgoingPiece(region, data, length);
    if (!piece || (piece->slot && !Copied(stage(piece->slot, piece->range.length)))) {
      return 0;
    }
    Ask({.slot = std::move(piece->slot)}, wire::Push{0, piece->range, target, to_sink});
    return piece->range.length;
  }
  // PieceOf(), if the daemon can be asked now.
  std::optional<Piece> OutgoingPiece(const Region* region, const std::byte* data, uint64_t length);
  // The registration through which this channel's NIC reaches device memory, or null.
  RegionUse UseNic(const Location& where, Bytes bytes);
  // Whether what UseNic() gave has become useless, and staging can take over.
  bool MustStageAfterAll();

  Worker& worker_;
  Channel& channel_;
  const wharf_endpoint_t endpoint_;
  void* context_;
  wharf_status_t status_ = WHARF_OK;
  wharf_status_t ending_ = WHARF_OK;
  bool had_effect_ = false;  // Or may have had, at the peer.

 private:
  friend class Operations;

  wire::RequestId Register(Request request);
  void Submit(Server server, const OutgoingRecord& record);

  uint64_t id_ = 0;
  const Direction direction_;
  const wharf_event_type_t type_;
  std::optional<Obstacle> queued_for_;
  std::array<uint32_t, 2> asked_{};  // By Server.
  bool channel_closed_ = false;
};

// Owns a worker's operations, and runs them.
class Operations {
 public:
  explicit Operations(Worker& worker) : worker_(worker) {}

  size_t size() const { return all_.size(); }

  template <typename Kind>
  Kind& Add(std::unique_ptr<Kind> operation) {
    Kind& added = *operation;
    Adopt(std::move(operation));
    return added;
  }
  // By an id that a peer sent. Null unless it is of this kind, and on this channel.
  template <typename Kind>
  Kind* Find(uint64_t id, const Channel& channel) {
    const std::unique_ptr<Operation>* found = all_.Find(id);
    const bool matches =
        found != nullptr && &(*found)->channel_ == &channel && (*found)->type_ == Kind::kEventType;
    return matches ? static_cast<Kind*>(found->get()) : nullptr;
  }

  // Steps all that are awake.
  void Run();
  // Steps one that is first in its queue. Returns whether it has left the queue.
  bool Retry(Operation& operation);
  // The same for one of those behind the first. `turn` is the caller's, and keeps the place.
  bool RetryInTurn(List<Operation, InQueue>& queue, uint64_t& turn);
  void Answer(const Request& request, const wire::Result& result, Bytes payload);
  // None is left afterwards.
  void EndAllOn(Channel& channel);
  // Those that have an operation of this type on the channel.
  static std::vector<wharf_endpoint_t> EndpointsWith(Channel& channel, wharf_event_type_t type);

 private:
  friend class Operation;

  void Adopt(std::unique_ptr<Operation> operation);
  void Finish(Operation& operation);

  Worker& worker_;
  List<Operation, InQueue> awake_;
  Slab<std::unique_ptr<Operation>> all_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_OPERATION_H_
