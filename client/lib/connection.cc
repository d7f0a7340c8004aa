#include "client/lib/connection.h"

#include <sys/socket.h>

#include "proto/attach_records.h"
#include "proto/status.h"
#include "transport/os/unix_socket.h"
#include "transport/os/wakeup.h"

namespace wharf::client {
namespace {

constexpr size_t kMaxAnswerBytes = 2048;

[[noreturn]] void DaemonLost() {
  throw Failure(WHARF_ERR_DAEMON_LOST, StatusString(WHARF_ERR_DAEMON_LOST));
}

}  // namespace

void Connection::Close() { shutdown(socket_.get(), SHUT_RDWR); }

bool Connection::is_closed() const { return Await(socket_.get(), POLLRDHUP, TimePoint()); }

Record Connection::Exchange(const OutgoingRecord& request, const Extras& extras,
                            std::vector<Fd>& fds) {
  packet_.resize(request.header.length);
  request.WriteTo(packet_.data());
  if (!SendPacket(socket_.get(), packet_, {&extras.fd, extras.fd < 0 ? 0U : 1U})) {
    if (errno == EPIPE || errno == ECONNRESET) {
      DaemonLost();
    }
    throw Failure::FromErrno("sending a request to wharfd");
  }
  if (!Await(socket_.get(), POLLIN, extras.deadline)) {
    throw Failure(WHARF_ERR_NO_DAEMON, "wharfd does not answer; it may be stopped or overloaded");
  }
  packet_.resize(kMaxAnswerBytes);
  const ssize_t length = ReceivePacket(socket_.get(), packet_, fds);
  if (length <= 0) {
    DaemonLost();
  }
  const Record reply = Record::First(Bytes(packet_).first(static_cast<size_t>(length)));
  if (reply.type() == RecordType::kRefusal) {
    const auto refusal = reply.As<wire::Refusal>();
    throw Failure(StatusFromWire(refusal.status), reply.TextAfter(refusal));
  }
  if (fds.size() != extras.fds_expected) {
    throw Failure(WHARF_ERR_LIMIT, "this process is out of descriptors; raise `ulimit -n`");
  }
  return reply;
}

}  // namespace wharf::client
