#ifndef WHARF_PROTO_STATUS_H_
#define WHARF_PROTO_STATUS_H_

#include <cstdint>
#include <stdexcept>
#include <string>

#include "wharf/status.h"

namespace wharf {

const char* StatusString(wharf_status_t status);
bool IsRetryable(wharf_status_t status);

// A result as another process reported it: WHARF_OK or a known error. Anything else becomes
// WHARF_ERR_PROTOCOL.
wharf_status_t StatusFromWire(int64_t value);

// A set-up step that failed. The library's entry points turn it into a status and a last error,
// and the attach server into a Refusal. The data path returns plain statuses.
class Failure : public std::runtime_error {
 public:
  Failure(wharf_status_t status, const std::string& cause)
      : std::runtime_error(cause), status_(status) {}

  // What errno says went wrong while `doing` something.
  static Failure FromErrno(const std::string& doing);

  wharf_status_t status() const { return status_; }

 private:
  wharf_status_t status_;
};

}  // namespace wharf

#endif  // WHARF_PROTO_STATUS_H_
