#include "client/tools/common/failure.h"

#include <cerrno>
#include <string>
#include <system_error>
#include <tuple>

namespace wharf::tools {
namespace {

constexpr size_t kMaxReasonBytes = 1024;

std::string ReceivePartingWords(Worker& worker) {
  Event event = {};
  Check(worker.Borrow(Tag(kPartingWordsTag), &event));
  while (event.context != &event) {
    worker.Wait({&event, 1});
  }
  if (event.status != WHARF_OK) {
    return wharf_status_string(event.status);
  }
  const Message words = worker.Hold(event);
  return {reinterpret_cast<const char*>(words.data().data()), words.data().size()};
}

std::string FindCause(Worker& worker, wharf_endpoint_t endpoint, Status status) {
  if (worker.Probe(Tag(kPartingWordsTag))) {
    return "the peer reports: " + ReceivePartingWords(worker);
  }
  wharf_endpoint_info_t info = {};
  info.size = sizeof info;
  const bool ended =
      wharf_endpoint_query(worker.get(), endpoint, &info) == WHARF_OK && info.status < 0;
  return ended ? info.error : wharf_status_string(status);
}

}  // namespace

void SendPartingWords(EndpointRef peer, std::string_view reason) {
  std::ignore = peer.Send(kPartingWordsTag, AsBytes(reason.substr(0, kMaxReasonBytes)));
}

void FailWithErrno(EndpointRef peer, std::string_view what) {
  const std::string cause = std::generic_category().message(errno);
  const std::string reason = std::string(what) + ": " + cause;
  SendPartingWords(peer, reason);
  throw Error(WHARF_ERR_SYSTEM, reason);
}

void Fail(Worker& worker, wharf_endpoint_t endpoint, Status status, std::string_view what) {
  throw Error(status, std::string(what) + ": " + FindCause(worker, endpoint, status));
}

}  // namespace wharf::tools
