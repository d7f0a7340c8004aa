#ifndef WHARF_TESTS_SUPPORT_SYSTEM_CALL_H_
#define WHARF_TESTS_SUPPORT_SYSTEM_CALL_H_

#include <cerrno>
#include <system_error>

namespace wharf::test {

// Passes a system call's result on, or throws errno if it is negative.
template <typename Result>
Result CheckCall(Result result, const char* call) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  return result;
}

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_SYSTEM_CALL_H_
