#include "client/lib/entry.h"

#include <array>
#include <new>
#include <string_view>

namespace wharf::client {
namespace {

// Plain storage, so that a thread's exit runs no code of a library that may have been unloaded.
thread_local std::array<char, 1280> error_text;
thread_local const char* last_error = "";

}  // namespace

wharf_status_t NoteError(wharf_status_t status, const char* cause) noexcept {
  last_error = StatusString(status);
  if (cause != nullptr) {
    error_text[std::string_view(cause).copy(error_text.data(), error_text.size() - 1)] = 0;
    last_error = error_text.data();
  }
  return status;
}

wharf_status_t NoteException() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return NoteError(failure.status(), failure.what());
  } catch (const ProtocolViolation& violation) {
    return NoteError(WHARF_ERR_PROTOCOL, violation.what());
  } catch (const std::bad_alloc&) {
    return NoteError(WHARF_ERR_NO_MEMORY);
  } catch (const std::exception& other) {
    return NoteError(WHARF_ERR_SYSTEM, other.what());
  }
}

void ThrowInvalid(const char* cause) { throw Failure(WHARF_ERR_INVALID_ARGUMENT, cause); }

}  // namespace wharf::client

const char* wharf_status_string(wharf_status_t status) { return wharf::StatusString(status); }

int wharf_status_is_retryable(wharf_status_t status) { return wharf::IsRetryable(status) ? 1 : 0; }

const char* wharf_last_error() { return wharf::client::last_error; }
