#include "client/lib/access.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "client/lib/operation.h"
#include "client/lib/worker.h"

namespace wharf::client {
namespace {

static_assert(WHARF_READ == wire::kMayRead && WHARF_WRITE == wire::kMayWrite &&
              WHARF_ATOMIC == wire::kMayAtomic);

// A GPU is waited for once for so many blocks. A revocation waits for them all.
constexpr size_t kMaxBlocksPerCopy = 1024;

struct Block {
  // Throws Failure.
  Block(const wharf_block_t& block, Locator& locator)
      : local(static_cast<std::byte*>(block.local)),
        length(block.length),
        target{{block.handle->key[0], block.handle->key[1]}, block.offset},
        flags(block.handle->flags),
        where(locator.Locate(local, length)) {}

  bool target_on_gpu() const { return (flags & WHARF_ON_GPU) != 0; }

  std::byte* local;
  uint64_t length;
  wire::Target target;
  uint32_t flags;                  // The handle's.
  Location where;                  // Of `local`.
  const Region* region = nullptr;  // Through which the daemon reaches `local`.
};

// Who touches the target's memory.
enum class Way : uint8_t { kMapping, kDaemon, kOwner };

Way WayTo(const Block& block, const Channel& channel) {
  const bool shared = channel.peer_memory() != nullptr;
  if ((block.flags & WHARF_NEEDS_PROGRESS) == 0) {
    return shared ? Way::kMapping : Way::kDaemon;
  }
  if (shared && (block.flags & WHARF_GPU_IPC) != 0 && block.where.type == WHARF_MEMORY_DEVICE) {
    return Way::kMapping;
  }
  const bool by_nic = channel.nic_reads && (block.flags & WHARF_GPU_NIC) != 0 && block.length != 0;
  return by_nic ? Way::kDaemon : Way::kOwner;
}

uint32_t RightFor(wharf_event_type_t type) {
  if (type == WHARF_EVENT_ATOMIC) {
    return wire::kMayAtomic;
  }
  return type == WHARF_EVENT_PUT ? wire::kMayWrite : wire::kMayRead;
}

// What the handle itself shows to be wrong. The target checks again, by its own records.
wharf_status_t Precheck(const wharf_block_t& block, wharf_event_type_t type) {
  if (block.handle == nullptr ||
      (block.local == nullptr && block.length != 0 && type != WHARF_EVENT_ATOMIC)) {
    return WHARF_ERR_INVALID_ARGUMENT;
  }
  if (type == WHARF_EVENT_ATOMIC && (block.handle->flags & WHARF_ON_GPU) != 0) {
    return WHARF_ERR_UNSUPPORTED_MEMORY;
  }
  if ((block.handle->flags & RightFor(type)) == 0) {
    return WHARF_ERR_ACCESS_DENIED;
  }
  return Contains(block.handle->length, block.offset, block.length) ? WHARF_OK
                                                                    : WHARF_ERR_OUT_OF_BOUNDS;
}

wharf_status_t AccessMapped(Worker& worker, PeerMemory& peer, wharf_event_type_t type,
                            const Block& block, const wire::AtomicOperation& atomic) {
  return peer.WithWindow(block.target.key, nullptr, [&](const ExposedMemory& memory) {
    if (type == WHARF_EVENT_ATOMIC) {
      uint64_t previous = 0;
      const wharf_status_t status = memory.Apply(block.target.offset, atomic, previous);
      if (status == WHARF_OK && block.local != nullptr &&
          !worker.copier.Copy(block.where, block.local, BytesOf(previous).first(block.length))) {
        return WHARF_ERR_GPU;
      }
      return status;
    }
    const wharf_status_t status = memory.Check(RightFor(type), block.target.offset, block.length);
    if (status == WHARF_OK && block.length != 0) {
      std::byte* remote = &memory.bytes[block.target.offset];
      const bool put = type == WHARF_EVENT_PUT;
      std::memcpy(put ? remote : block.local, put ? block.local : remote, block.length);
      worker.bulk_bytes_copied += block.length;
    }
    return status;
  });
}

// Puts or gets from a GPU, through one handle. `done` counts the blocks that were begun.
wharf_status_t CopyMapped(Copier& copier, PeerMemory& peer, wharf_event_type_t type,
                          std::span<const Block> blocks, size_t& done) {
  return peer.WithWindow(blocks[0].target.key, &blocks[0].where, [&](const ExposedMemory& memory) {
    wharf_status_t status = WHARF_OK;
    for (const Block& block : blocks) {
      status = memory.CheckRange(RightFor(type), block.target.offset, block.length);
      if (status != WHARF_OK) {
        break;
      }
      std::byte* remote = memory.bytes.data() + block.target.offset;
      const bool put = type == WHARF_EVENT_PUT;
      copier.Add(block.where, put ? remote : block.local,
                 {put ? block.local : remote, block.length});
      copier.gpu_bytes_ipc += memory.on_gpu ? block.length : 0;
      ++done;
    }
    return copier.Finish() ? status : WHARF_ERR_GPU;
  });
}

class AccessOperation final : public Operation {
 public:
  AccessOperation(Worker& worker, wharf_endpoint_t endpoint, const Access& access,
                  std::vector<Block> blocks, void* context)
      : Operation(worker, endpoint, Direction::kOutbound, access.type, context),
        type_(access.type),
        atomic_(access.atomic),
        notification_(access.notification),
        notifies_alone_(access.notifies_alone),
        blocks_(std::move(blocks)) {
    for (Block& block : blocks_) {
      earlier_.Include(block.where, worker.copier.order);
      block.region = UseRegionOf(block);
    }
  }

  void TakeTurn() {
    fenced_ = std::exchange(extension().fence_is_next, false);
    if (const AccessOperation* before = AsAccess(extension().accesses.back())) {
      turn_ = before->turn_ + 1;
    }
    if (notification_ && !notifies_alone_ && worker_.events.HoldsFailedPut(endpoint_)) {
      spoiled_until_ = turn_;
    }
    extension().accesses.PushBack(*this);
    Wake();
  }

 private:
  static AccessOperation* AsAccess(Operation* access) {
    return static_cast<AccessOperation*>(access);
  }

  const Region* UseRegionOf(const Block& block) {
    if (block.where.is_host()) {
      return Hold(Use(worker_.locator.FindRegion(block.local, block.length)));
    }
    Hold(Use(block.where.region));
    return WayTo(block, channel_) == Way::kDaemon
               ? Hold(UseNic(block.where, {block.local, block.length}))
               : nullptr;
  }

  const Region* Hold(RegionUse use) {
    const Region* region = use.get();
    if (use && (uses_.empty() || uses_.back() != use)) {
      uses_.push_back(std::move(use));
    }
    return region;
  }

  // A notification vouches for the puts before it. So a failed put spoils all that were issued
  // before the application could know, and each hands that on to the next as it ends.
  void Report() override {
    const auto& accesses = extension().accesses;
    if (type_ == WHARF_EVENT_PUT && status_ != WHARF_OK) {
      spoiled_until_ = AsAccess(accesses.back())->turn_;
    }
    if (AccessOperation* after = AsAccess(accesses.After(*this))) {
      after->spoiled_until_ = std::max(after->spoiled_until_, spoiled_until_);
    }
    Operation::Report();
  }

  Outcome Step() override {
    if (ending_ != WHARF_OK && (next_ < blocks_.size() || notification_)) {
      Fail(ending_);
    }
    if (status_ == WHARF_OK && !PassFence()) {
      return State::kWaiting;
    }
    if (status_ == WHARF_OK && Awaits(earlier_.Poll())) {
      return Obstacle::kGpu;
    }
    while (status_ == WHARF_OK && next_ < blocks_.size()) {
      Block& block = blocks_[next_];
      const Way way = WayTo(block, channel_);
      if (way == Way::kMapping) {
        IssueMapped(block);
      } else if (!IssuePiece(block, way)) {
        if (status_ == WHARF_OK) {
          return WayTo(block, channel_) == Way::kOwner ? Obstacle::kPeer : Obstacle::kDaemon;
        }
      } else if (issued_ == block.length) {
        ++next_;
        issued_ = 0;
      }
    }
    if (AwaitsAnswers()) {
      return State::kWaiting;
    }
    return status_ == WHARF_OK && notification_ ? Notify() : State::kDone;
  }

  // Those behind a fence start when all before it have ended, and in their order.
  bool PassFence() {
    if (started_) {
      return true;
    }
    const auto& accesses = extension().accesses;
    const AccessOperation* before = AsAccess(accesses.Before(*this));
    started_ = before == nullptr || (!fenced_ && before->started_);
    if (Operation* after = accesses.After(*this); started_ && after != nullptr) {
      after->Wake();
    }
    return started_;
  }

  Outcome Notify() {
    if (!notifies_alone_ && !IsOldest()) {
      return State::kWaiting;
    }
    if (!notifies_alone_ && turn_ <= spoiled_until_) {
      Fail(WHARF_ERR_CANCELLED);
      return State::kDone;
    }
    const Endpoint& endpoint = *worker_.endpoints.Find(endpoint_);
    wire::Notify notify{.immediate = *notification_, .length = 0, .endpoint = endpoint.peer_index};
    for (const Block& block : blocks_) {
      notify.length += block.length;
    }
    if (!channel_.TrySend(MakeRecord(0, notify))) {
      return Obstacle::kPeer;
    }
    return State::kDone;
  }

  void IssueMapped(Block& first) {
    if (!first.where.on_gpu() || type_ == WHARF_EVENT_ATOMIC) {
      const wharf_status_t status =
          AccessMapped(worker_, *channel_.peer_memory(), type_, first, atomic_);
      had_effect_ |= status == WHARF_OK || status == WHARF_ERR_GPU;
      Fail(status);
      ++next_;
      return;
    }
    std::span<Block> run = std::span(blocks_).subspan(next_);
    run = run.first(std::min(run.size(), kMaxBlocksPerCopy));
    run = {run.begin(), std::ranges::find_if(run, [&](const Block& block) {
             return block.target.key != first.target.key || block.where.type != first.where.type;
           })};
    size_t done = 0;
    const wharf_status_t status =
        CopyMapped(worker_.copier, *channel_.peer_memory(), type_, run, done);
    had_effect_ |= done != 0;
    next_ += done;
    if (status == WHARF_ERR_UNSUPPORTED_MEMORY && (first.flags & WHARF_GPU_IPC) != 0) {
      // This GPU cannot reach that one, so its owner must.
      for (Block& block : run) {
        block.flags &= ~uint32_t{WHARF_GPU_IPC};
      }
    } else {
      Fail(status);
    }
  }

  // Returns false if nothing could be issued.
  bool IssuePiece(Block& block, Way way) {
    const uint64_t rest = block.length - issued_;
    const wire::Target target{block.target.key, block.target.offset + issued_};
    // A daemon cannot copy between a frame and a GPU.
    if (way == Way::kOwner || (rest <= wire::kMaxServedBytes && !block.target_on_gpu())) {
      return IssueInline(block, target, way);
    }
    if (block.region != nullptr && block.where.on_gpu() && MustStageAfterAll()) {
      block.region = nullptr;
    }
    // With no memory that the daemon can reach, frames carry it all.
    if (block.region == nullptr && !worker_.outgoing_staging.Prepare()) {
      block.flags &= ~uint32_t{WHARF_GPU_NIC};
      return IssueInline(block, target, WayTo(block, channel_));
    }
    std::byte* local = block.local + issued_;
    const auto stage = [&](const StagingPool::Slot& slot, size_t length) {
      return worker_.copier.Copy(block.where, slot.DataFor(block.where), {local, length});
    };
    const uint64_t issued = type_ == WHARF_EVENT_PUT
                                ? Push(block.region, local, rest, target, false, stage)
                                : Pull(block, target);
    worker_.copier.gpu_bytes_nic += block.region != nullptr && block.where.on_gpu() ? issued : 0;
    issued_ += issued;
    return issued != 0;
  }

  bool IssueInline(const Block& block, const wire::Target& target, Way way) {
    const bool heap = way == Way::kOwner;
    const Server server = heap ? Server::kPeer : Server::kDaemon;
    const size_t length =
        std::min(block.length - issued_, heap ? kMaxPayloadBytes : wire::kMaxServedBytes);
    if (!CanAsk(server, type_ == WHARF_EVENT_PUT ? length : 0)) {
      return false;
    }
    std::byte* local = block.local + issued_;
    if (type_ == WHARF_EVENT_PUT) {
      std::array<std::byte, kMaxPayloadBytes> copy;
      if (block.where.on_gpu()) {
        if (!Copied(worker_.copier.Copy(block.where, copy.data(), {local, length}))) {
          return false;
        }
        local = copy.data();
      }
      Ask({.server = server}, wire::Put{0, target}, {local, length},
          heap ? RecordType::kHeapPut : RecordType::kPut);
    } else if (type_ == WHARF_EVENT_GET) {
      Ask({.server = server, .length = length, .into = local, .block = next_},
          wire::Get{0, target, length}, {}, heap ? RecordType::kHeapGet : RecordType::kGet);
    } else {
      Ask({.server = server, .length = length, .into = local, .block = next_},
          wire::Atomic{0, target, atomic_}, {},
          heap ? RecordType::kHeapAtomic : RecordType::kAtomic);
    }
    worker_.bulk_bytes_copied += length;
    issued_ += length;
    return true;
  }

  uint64_t Pull(const Block& block, const wire::Target& target) {
    std::byte* local = block.local + issued_;
    std::optional<Piece> piece = OutgoingPiece(block.region, local, block.length - issued_);
    if (!piece) {
      return 0;
    }
    const uint64_t staged = piece->slot ? piece->range.length : 0;
    Ask({.length = staged, .into = local, .block = next_, .slot = std::move(piece->slot)},
        wire::Pull{0, piece->range, target});
    return piece->range.length;
  }

  bool OnAnswer(const Request& request, Bytes payload) override {
    const Bytes fetched =
        request.slot ? Bytes(request.slot.DataFor(blocks_[request.block].where), request.length)
                     : payload;
    if (fetched.size() != request.length) {
      return false;
    }
    if (request.into != nullptr) {
      Copied(worker_.copier.Copy(blocks_[request.block].where, request.into, fetched));
    }
    return true;
  }

  const wharf_event_type_t type_;
  const wire::AtomicOperation atomic_;
  const std::optional<uint64_t> notification_;
  const bool notifies_alone_;
  std::vector<Block> blocks_;
  std::vector<RegionUse> uses_;
  EarlierWork earlier_;
  size_t next_ = 0;      // The block being issued.
  uint64_t issued_ = 0;  // Of that block.
  uint64_t turn_ = 1;    // Rises along the endpoint's pending accesses.
  uint64_t spoiled_until_ = 0;
  bool fenced_ = false;
  bool started_ = false;
};

class FlushOperation final : public Operation {
 public:
  FlushOperation(Worker& worker, wharf_endpoint_t endpoint, bool must_ask, void* context)
      : Operation(worker, endpoint, Direction::kOutbound, WHARF_EVENT_FLUSH, context),
        must_ask_(must_ask) {}

 private:
  Outcome Step() override {
    if (ending_ != WHARF_OK && !passed_) {
      had_effect_ = true;
      Fail(ending_);
    }
    if (!IsOldest()) {
      return State::kWaiting;
    }
    if (status_ == WHARF_OK && !passed_) {
      if (must_ask_) {
        if (!CanAsk(Server::kPeer)) {
          return Obstacle::kPeer;
        }
        Ask({.server = Server::kPeer}, wire::Flush{0});
      }
      passed_ = true;
    }
    return AwaitsAnswers() ? State::kWaiting : State::kDone;
  }

  const bool must_ask_;
  bool passed_ = false;  // All before it has left this worker.
};

}  // namespace

wharf_status_t StartAccess(Worker& worker, wharf_endpoint_t id, Endpoint& endpoint,
                           const Access& access, void* context) {
  for (const wharf_block_t& block : access.blocks) {
    if (const wharf_status_t status = Precheck(block, access.type); status != WHARF_OK) {
      return status;
    }
  }
  Channel& channel = worker.channels.Of(endpoint);
  const Extension* extension = worker.endpoints.FindExtension(endpoint);
  std::vector<Block> blocks;
  if (channel.peer_memory() != nullptr && access.blocks.size() == 1 && !access.notification &&
      (extension == nullptr || extension->accesses.empty())) {
    const Block block(access.blocks[0], worker.locator);
    if ((block.flags & WHARF_NEEDS_PROGRESS) == 0 && block.where.is_host()) {
      return AccessMapped(worker, *channel.peer_memory(), access.type, block, access.atomic);
    }
    blocks.push_back(block);
  }
  if (!channel.has_room_for_operation()) {
    return channel.Block(id, Channel::Shortage::kOperations);
  }
  blocks.reserve(access.blocks.size());
  for (const wharf_block_t& block : access.blocks.subspan(blocks.size())) {
    blocks.emplace_back(block, worker.locator);
  }
  worker.operations
      .Add(std::make_unique<AccessOperation>(worker, id, access, std::move(blocks), context))
      .TakeTurn();
  if (access.notification) {
    endpoint.unflushed = 1;
  }
  worker.operations.Run();
  return WHARF_PENDING;
}

wharf_status_t StartFlush(Worker& worker, wharf_endpoint_t id, Endpoint& endpoint, void* context) {
  const Extension* extension = worker.endpoints.FindExtension(endpoint);
  if (endpoint.unflushed == 0 && (extension == nullptr || extension->outbound.empty())) {
    return WHARF_OK;
  }
  Channel& channel = worker.channels.Of(endpoint);
  if (!channel.has_room_for_operation()) {
    return channel.Block(id, Channel::Shortage::kOperations);
  }
  const bool must_ask = endpoint.unflushed != 0;
  worker.operations.Add(std::make_unique<FlushOperation>(worker, id, must_ask, context)).Wake();
  endpoint.unflushed = 0;
  worker.operations.Run();
  return WHARF_PENDING;
}

void Fence(Worker& worker, Endpoint& endpoint) {
  Extension* extension = worker.endpoints.FindExtension(endpoint);
  if (extension != nullptr && !extension->accesses.empty()) {
    extension->fence_is_next = true;
  }
}

}  // namespace wharf::client
