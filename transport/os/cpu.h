// Hints to the processor. Neither changes what a program does.
#ifndef WHARF_TRANSPORT_OS_CPU_H_
#define WHARF_TRANSPORT_OS_CPU_H_

#include <cstddef>

namespace wharf {

// Between polls. Polling flat out keeps taking a cache line back from the core that is writing it.
inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

inline void PrefetchForWrite(const std::byte* address) {
#if defined(__x86_64__)
  // For baseline x86-64 the builtin would ask for a read-only copy.
  asm volatile("prefetchw %0" : : "m"(*address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace wharf

#endif  // WHARF_TRANSPORT_OS_CPU_H_
