// How both ends of a tool learn why a transfer failed.
#ifndef WHARF_CLIENT_TOOLS_COMMON_FAILURE_H_
#define WHARF_CLIENT_TOOLS_COMMON_FAILURE_H_

#include <cstdint>
#include <string_view>

#include "wharf/wharf.hpp"

namespace wharf::tools {

// The tools' own tags start above this one.
inline constexpr uint64_t kPartingWordsTag = 0;

// Tells the peer, if there is room, why this side is about to leave.
void SendPartingWords(EndpointRef peer, std::string_view reason);

// Throws `what` with errno's text, and sends the same as parting words.
[[noreturn]] void FailWithErrno(EndpointRef peer, std::string_view what);

// Throws `what` with the best cause at hand: the peer's parting words, else how the endpoint
// ended, else `status`. Other events are lost on the way.
[[noreturn]] void Fail(Worker& worker, wharf_endpoint_t endpoint, Status status,
                       std::string_view what);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_COMMON_FAILURE_H_
