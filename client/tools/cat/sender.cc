#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <span>
#include <string>
#include <system_error>

#include "client/tools/cat/stream.h"

namespace wharf::tools {
namespace {

constexpr const char* kCannotRead = "cannot read the input";

class Sender {
 public:
  Sender(const std::string& address, const std::string& traffic_class)
      : failure_("cannot send to " + address),
        listener_(worker_.Connect(address, {.traffic_class = traffic_class}).Release()) {}

  void Run() {
    while (!connected_) {
      Note(worker_.Wait(events_));
    }
    CheckOperation(listener_.Receive(kChunkTag, {}));
    std::atomic<uint64_t> bytes = 0;
    const std::jthread progress = ShowBytes("sent", bytes, STDIN_FILENO);
    for (bool ended = false; !ended; ring_.Advance()) {
      Chunk& chunk = ring_.current();
      while (chunk.status == WHARF_PENDING) {
        Note(worker_.Wait(events_));
      }
      chunk.length = ReadSome(chunk.buffer);
      ended = chunk.length == 0;
      Send(chunk);
      bytes += chunk.length;
    }
    while (!written_) {
      Note(worker_.Wait(events_));
    }
  }

 private:
  // Takes what input there is, so that a trickle is forwarded at once. Returns 0 at its end.
  size_t ReadSome(MutableBytes buffer) {
    for (;;) {
      if (!AwaitInput()) {
        continue;
      }
      if (const ssize_t length = read(STDIN_FILENO, buffer.data(), buffer.size()); length >= 0) {
        return static_cast<size_t>(length);
      }
      if (errno != EINTR && errno != EAGAIN) {
        FailWithErrno(listener_, kCannotRead);
      }
    }
  }

  // Also returns, with false, when the worker needs attention.
  bool AwaitInput() {
    Note(worker_.Progress(events_));
    std::array<pollfd, 2> sources = {{{STDIN_FILENO, POLLIN, 0}, {worker_.fd(), POLLIN, 0}}};
    const int timeout_ms = worker_.Arm() == WHARF_OK ? -1 : 0;
    return poll(sources.data(), sources.size(), timeout_ms) > 0 && sources[0].revents != 0;
  }

  void Send(Chunk& chunk) {
    const Bytes data = chunk.buffer.first(chunk.length);
    while ((chunk.status = listener_.Send(kChunkTag, data, &chunk)) == WHARF_WOULD_BLOCK) {
      Note(worker_.Wait(events_));
    }
    CheckOperation(chunk.status);
  }

  void Note(std::span<const Event> events) {
    for (const Event& event : events) {
      // An endpoint on this node outlives the daemon, and the listener leaves once it has answered.
      if (event.type == WHARF_EVENT_DAEMON_LOST || written_) {
        continue;
      }
      CheckOperation(event.status);
      if (event.type == WHARF_EVENT_CONNECTED) {
        connected_ = true;
      } else if (event.type == WHARF_EVENT_SEND) {
        static_cast<Chunk*>(event.context)->status = WHARF_OK;
      } else if (event.type == WHARF_EVENT_RECEIVE) {
        written_ = true;
      }
    }
  }

  void CheckOperation(Status status) {
    if (status < 0) {
      Fail(worker_, listener_.id(), status, failure_);
    }
  }

  const std::string failure_;
  Client client_;
  ChunkRing ring_{client_};
  Worker worker_ = client_.CreateWorker();
  EndpointRef listener_;  // Ends with the worker, which still delivers parting words.
  std::array<Event, ChunkRing::kChunks> events_ = {};
  bool connected_ = false;
  bool written_ = false;
};

}  // namespace

void SendStream(const std::string& address, const std::string& traffic_class) {
  // Were it closed, one of the library's descriptors would take its number.
  if (fcntl(STDIN_FILENO, F_GETFD) < 0) {
    throw std::system_error(errno, std::generic_category(), kCannotRead);
  }
  Sender(address, traffic_class).Run();
}

}  // namespace wharf::tools
