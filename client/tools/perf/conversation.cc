#include "client/tools/perf/conversation.h"

namespace wharf::tools {

void Conversation::Send(uint64_t tag, Bytes data) {
  Operation send;
  StartSend(peer_, tag, data, send);
  Await(send);
}

void Conversation::Receive(uint64_t tag, MutableBytes buffer) {
  Operation receive;
  StartReceive(tag, buffer, receive);
  Await(receive);
}

void Conversation::NoteNews(const Event& event) {
  if (event.type == WHARF_EVENT_DAEMON_LOST && open_endpoints_ > 0) {
    return;  // An endpoint that needed the daemon has news of its own.
  }
  if (event.status != WHARF_OK) {
    Fail(worker_, event.endpoint, event.status, failure_);
  }
  if (event.type == WHARF_EVENT_CONNECTED || event.type == WHARF_EVENT_ACCEPTED) {
    if (open_endpoints_++ == 0) {
      peer_ = worker_.endpoint(event.endpoint);
    }
  }
}

}  // namespace wharf::tools
