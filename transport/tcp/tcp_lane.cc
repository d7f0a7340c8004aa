#include "transport/tcp/tcp_lane.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "transport/tcp/send_queue.h"
#include "transport/tcp/socket.h"
#include "transport/tcp/stream_parser.h"
#include "transport/tcp/wire.h"

namespace wharf::tcp {
namespace {

// Work is refused once this much waits. Chunks have their own bound, so that they never keep a
// frame out.
constexpr size_t kMaxQueuedFrameBytes = size_t{512} << 10;
constexpr size_t kMaxQueuedChunkBytes = size_t{4} << 20;
constexpr size_t kMaxQueuedItems = 256;
// An item is two pieces, and whatever is queued fits one sendmsg().
constexpr size_t kMaxPieces = 2 * kMaxQueuedItems;

// Between items, a read takes this much, and may find many small frames in it.
constexpr size_t kStagingBytes = size_t{32} << 10;
// Behind the rest of a large item, another is likely, so a read takes little more than its header.
constexpr size_t kLookaheadBytes = 512;
constexpr size_t kLargeItemBytes = size_t{16} << 10;
// One callback starts no further read after this much.
constexpr size_t kReceiveBudgetBytes = size_t{1} << 20;

bool WouldBlock(int cause) { return cause == EAGAIN || cause == EINTR; }

class TcpLane final : public Lane, Watcher {
 public:
  TcpLane(Fd socket, uint8_t dscp)
      : socket_(std::move(socket)),
        description_{.transport = "tcp",
                     .device = "",
                     .local = LocalAddress(socket_),
                     .remote = RemoteAddress(socket_),
                     .dscp = dscp} {}

  LaneDescription Describe() const override { return description_; }
  LaneTraits traits() const override { return {.max_frame_bytes = kMaxFrameBytes}; }

  absl::Status Start(EventLoop& loop, LaneReceiver& receiver) override {
    if (!loop.Watch(socket_.get(), EPOLLIN, *this)) {
      return absl::ErrnoToStatus(errno, "cannot watch a TCP lane's socket");
    }
    loop_ = &loop;
    receiver_ = &receiver;
    parser_.set_receiver(receiver_);
    return absl::OkStatus();
  }

  void Stop() override {
    if (running()) {
      loop_->Unwatch(socket_.get(), *this);
      receiver_ = nullptr;
      parser_.set_receiver(nullptr);
    }
  }

  bool SendFrame(std::span<const std::byte> header, std::span<const std::byte> payload) override {
    if (!Admit(batch_.frame_bytes() + backlog_.frame_bytes() < kMaxQueuedFrameBytes)) {
      return false;
    }
    const Prefix prefix{ItemKind::kFrame, static_cast<uint32_t>(header.size() + payload.size())};
    batch_.AppendCopy(BytesOf(prefix));
    batch_.AppendCopy(header);
    batch_.AppendBorrowed(payload);
    return true;
  }

  bool SendChunk(uint64_t ordinal, std::span<const std::byte> data) override {
    if (!Admit(batch_.chunk_bytes() + backlog_.chunk_bytes() < kMaxQueuedChunkBytes)) {
      return false;
    }
    const ChunkHeader header{{ItemKind::kChunk, static_cast<uint32_t>(data.size())}, ordinal};
    batch_.AppendCopy(BytesOf(header));
    batch_.AppendChunk(data);
    return true;
  }

  bool ReadChunk(uint64_t, std::span<std::byte>, uint32_t, uint64_t, uint32_t) override {
    std::abort();  // traits() says that this lane does not pull.
  }

  void Flush() override {
    if (!running() || batch_.empty()) {
      return;
    }
    // With a backlog, the socket is full, and says when it no longer is.
    if (backlog_.empty()) {
      Send(batch_);
    }
    batch_.MoveTo(backlog_);
    UpdateWatch();
  }

 private:
  bool running() const { return receiver_ != nullptr; }

  bool Admit(bool has_room) {
    if (has_room && batch_.pieces() + backlog_.pieces() + 2 <= kMaxPieces) {
      return true;
    }
    owes_writable_ = true;
    UpdateWatch();
    return false;
  }

  void OnReady(uint32_t epoll_events) override {
    if ((epoll_events & (EPOLLIN | EPOLLERR | EPOLLHUP)) != 0) {
      Receive();
    }
    if (running() && (epoll_events & EPOLLOUT) != 0) {
      if (!backlog_.empty()) {
        Send(backlog_);
      }
      if (std::exchange(owes_writable_, false)) {
        receiver_->OnLaneWritable();
      }
      UpdateWatch();
    }
  }

  void Send(SendQueue& queue) {
    std::array<iovec, kMaxPieces> storage;
    const std::span<iovec> vectors = queue.Gather(storage);
    msghdr message{};
    message.msg_iov = vectors.data();
    message.msg_iovlen = vectors.size();
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      queue.Consume(static_cast<size_t>(sent));
    } else if (!WouldBlock(errno)) {
      Break(errno);
    }
  }

  void UpdateWatch() {
    const bool wanted = owes_writable_ || !backlog_.empty();
    if (running() && std::exchange(watching_writable_, wanted) != wanted &&
        !loop_->Watch(socket_.get(), wanted ? EPOLLIN | EPOLLOUT : EPOLLIN, *this)) {
      Break(errno);
    }
  }

  // Ends the stream, so that Receive() delivers what has arrived and then reports `cause`.
  void Break(int cause) {
    if (broken_by_ == 0) {
      broken_by_ = cause;
      shutdown(socket_.get(), SHUT_RDWR);
    }
  }

  void Receive() {
    // On the stack, since nothing stays in it: an idle lane has no buffer.
    std::array<std::byte, kStagingBytes> staging;
    for (size_t total = 0; running() && total < kReceiveBudgetBytes;) {
      const std::span<std::byte> gap = parser_.gap();
      const size_t staging_bytes = gap.size() >= kLargeItemBytes ? kLookaheadBytes : staging.size();
      std::array<iovec, 2> vectors{{{gap.data(), gap.size()}, {staging.data(), staging_bytes}}};
      msghdr message{};
      message.msg_iov = vectors.data();
      message.msg_iovlen = vectors.size();
      const ssize_t result = recvmsg(socket_.get(), &message, MSG_DONTWAIT);
      if (result == 0 || (result < 0 && !WouldBlock(errno))) {
        FailConnection(result == 0 ? broken_by_ : errno);
        return;
      }
      const size_t received = static_cast<size_t>(std::max<ssize_t>(result, 0));
      const size_t direct = std::min(received, gap.size());
      if (direct > 0) {
        parser_.Filled(direct);
      }
      if (absl::Status parsed = parser_.Parse({staging.data(), received - direct}); !parsed.ok()) {
        Fail(std::move(parsed));
        return;
      }
      // A short read has emptied the socket.
      if (received < gap.size() + staging_bytes) {
        parser_.Trim();
        return;
      }
      total += received;
    }
  }

  void FailConnection(int cause) {
    const std::string connection = "the TCP connection to " + description_.remote;
    Fail(absl::UnavailableError(
        cause == 0 ? connection + " was closed by the peer"
                   : connection + " failed: " + std::generic_category().message(cause)));
  }

  void Fail(absl::Status error) {
    LaneReceiver& receiver = *receiver_;
    Stop();
    receiver.OnLaneError(std::move(error));
  }

  const Fd socket_;
  const LaneDescription description_;
  EventLoop* loop_ = nullptr;
  LaneReceiver* receiver_ = nullptr;  // Null unless running.
  StreamParser parser_;
  SendQueue batch_;    // Queued since the last Flush().
  SendQueue backlog_;  // Flushed, but not yet taken by the socket.
  bool owes_writable_ = false;
  bool watching_writable_ = false;
  int broken_by_ = 0;  // An errno.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Lane>> CreateLane(Fd socket, uint8_t dscp) {
  const int on = 1;
  if (setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) {
    return absl::ErrnoToStatus(errno, "cannot set TCP_NODELAY");
  }
  if (absl::Status marked = SetDscp(socket, dscp); !marked.ok()) {
    return marked;
  }
  return std::make_unique<TcpLane>(std::move(socket), dscp);
}

}  // namespace wharf::tcp
