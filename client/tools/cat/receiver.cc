#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <iostream>
#include <string>
#include <system_error>

#include "client/tools/cat/stream.h"

namespace wharf::tools {
namespace {

constexpr const char* kCannotWrite = "cannot write the output";

class Receiver {
 public:
  explicit Receiver(const std::string& name) : listener_(worker_.Listen(name)) {
    std::cerr << "listening on " + listener_.address() + "\n";
  }

  void Run() {
    while (sender_.id() == 0) {
      AwaitEvents();
    }
    for (size_t i = 0; i < ChunkRing::kChunks; ++i) {
      PostReceive();
    }
    std::atomic<uint64_t> bytes = 0;
    const std::jthread progress = ShowBytes("received", bytes, STDOUT_FILENO);
    // Receives match in order, but a short chunk may complete before a long one.
    for (;; PostReceive()) {
      const Chunk& chunk = ring_.current();
      while (chunk.status == WHARF_PENDING) {
        AwaitEvents();
      }
      if (chunk.status != WHARF_OK) {
        Fail(worker_, sender_.id(), chunk.status, "the stream was cut short");
      }
      if (chunk.length == 0) {
        break;
      }
      Write(chunk.buffer.first(chunk.length));
      bytes += chunk.length;
    }
    // Some file systems report a failed write only now.
    if (close(STDOUT_FILENO) != 0) {
      FailWithErrno(sender_, kCannotWrite);
    }
    // The output is whole, whether or not the sender is still there to hear it.
    while (sender_.Send(kChunkTag, {}) == WHARF_WOULD_BLOCK) {
      AwaitEvents();
    }
  }

 private:
  void PostReceive() {
    Chunk& chunk = ring_.current();
    chunk.status = sender_.Receive(kChunkTag, chunk.buffer, &chunk);
    ring_.Advance();
  }

  void AwaitEvents() {
    std::array<Event, ChunkRing::kChunks> events = {};
    for (const Event& event : worker_.Wait(events)) {
      if (event.type == WHARF_EVENT_RECEIVE) {
        Chunk& chunk = *static_cast<Chunk*>(event.context);
        chunk.length = event.length;
        chunk.status = event.status;
      } else if (event.type == WHARF_EVENT_CONNECT_REQUEST && sender_.id() == 0) {
        sender_ = worker_.Accept(event).Release();
      } else if (event.type == WHARF_EVENT_CONNECT_REQUEST) {
        worker_.Reject(event);
      } else if (event.type == WHARF_EVENT_DAEMON_LOST && sender_.id() == 0) {
        throw Error(WHARF_ERR_DAEMON_LOST, wharf_status_string(WHARF_ERR_DAEMON_LOST));
      }
    }
  }

  void Write(Bytes data) {
    while (!data.empty()) {
      if (const ssize_t length = write(STDOUT_FILENO, data.data(), data.size()); length >= 0) {
        data = data.subspan(static_cast<size_t>(length));
      } else if (errno != EINTR) {
        FailWithErrno(sender_, kCannotWrite);
      }
    }
  }

  Client client_;
  ChunkRing ring_{client_};
  Worker worker_ = client_.CreateWorker();
  Listener listener_;
  EndpointRef sender_;  // Ends with the worker, which still delivers the answer.
};

}  // namespace

void ReceiveStream(const std::string& name) {
  // Were it closed, one of the library's descriptors would take its number.
  if (fcntl(STDOUT_FILENO, F_GETFD) < 0) {
    throw std::system_error(errno, std::generic_category(), kCannotWrite);
  }
  Receiver(name).Run();
}

}  // namespace wharf::tools
