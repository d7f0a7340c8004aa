#include "daemon/handover/conversation.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <vector>

#include "daemon/handover/encoding.h"
#include "proto/status.h"
#include "transport/os/unix_socket.h"
#include "transport/os/wakeup.h"

namespace wharf::daemon {
namespace {

constexpr const char* kHandoverSocket = "handover.sock";
constexpr Duration kAnswerPatience = std::chrono::seconds(30);

struct PacketHeader {
  Conversation::Step step;
  uint32_t number;
};

}  // namespace

Fd Conversation::Listen(const std::filesystem::path& runtime_dir) {
  StopListening(runtime_dir);
  const mode_t old_mask = umask(0177);
  Fd listener = ListenForPackets(runtime_dir / kHandoverSocket);
  umask(old_mask);
  if (!listener) {
    throw Failure::FromErrno("listening on " + (runtime_dir / kHandoverSocket).string());
  }
  return listener;
}

void Conversation::StopListening(const std::filesystem::path& runtime_dir) {
  unlink((runtime_dir / kHandoverSocket).c_str());
}

Conversation Conversation::Connect(const std::filesystem::path& runtime_dir) {
  Fd socket = ConnectForPackets(runtime_dir / kHandoverSocket);
  if (!socket) {
    throw Failure::FromErrno("connecting to " + (runtime_dir / kHandoverSocket).string());
  }
  return Conversation(std::move(socket));
}

void Conversation::Say(Step step, const Message& message) const {
  const int parcel = message.parcel.get();
  if (!SendPacket(socket(), BytesOf(PacketHeader{step, message.number}),
                  {&parcel, message.parcel ? 1U : 0U})) {
    throw Failure(WHARF_ERR_DAEMON_LOST, "the other wharfd has gone, or has given up on this one");
  }
}

Conversation::Message Conversation::Hear(Step step, Duration patience) const {
  std::array<pollfd, 2> fds{{{socket(), POLLIN, 0}, {interrupt_, POLLIN, 0}}};
  if (!AwaitAny(fds, After(Clock::now(), patience))) {
    throw Failure(WHARF_ERR_PEER_TIMEOUT, "the other wharfd does not answer");
  }
  if (fds[0].revents == 0) {
    throw Failure(WHARF_ERR_CANCELLED, "the running wharfd got a signal");
  }
  std::array<std::byte, 2048> packet{};
  std::vector<Fd> parcel;
  const ssize_t length = ReceivePacket(socket(), packet, parcel);
  if (length < static_cast<ssize_t>(sizeof(PacketHeader))) {
    throw Failure(WHARF_ERR_DAEMON_LOST, "the other wharfd has gone");
  }
  const Bytes received = Bytes(packet).first(static_cast<size_t>(length));
  const auto header = CopyOut<PacketHeader>(received);
  if (header.step == Step::kRefusal) {
    throw Failure(WHARF_ERR_REJECTED,
                  "the other wharfd says: " + saved::TextOf(received.subspan(sizeof header)));
  }
  if (header.step != step) {
    throw Failure(WHARF_ERR_PROTOCOL, "the other wharfd is out of step");
  }
  return {header.number, parcel.empty() ? Fd() : std::move(parcel[0])};
}

Conversation::Message Conversation::Ask(Step step) const {
  Say(step, {});
  // Whoever gave up on a commit that then came would leave the node with no daemon.
  return Hear(step, step == Step::kCommit ? Duration::max() : kAnswerPatience);
}

void Conversation::Refuse(const std::string& cause) const {
  const std::string packet =
      saved::TextOf(BytesOf(PacketHeader{Step::kRefusal, 0})) + saved::TextOf(ErrorText(cause));
  SendPacket(socket(), BytesOf(packet), {});
  shutdown(socket(), SHUT_RDWR);
}

}  // namespace wharf::daemon
