#ifndef WHARF_TESTS_SUPPORT_SANITIZERS_H_
#define WHARF_TESTS_SUPPORT_SANITIZERS_H_

namespace wharf::test {

// .bazelrc says why __SANITIZE_THREAD__ is not the one to ask.
#if defined(__SANITIZE_ADDRESS__) || defined(_GLIBCXX_TSAN)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_SANITIZERS_H_
