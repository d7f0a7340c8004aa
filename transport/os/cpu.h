// Hints to the processor. None changes what a program does.
#ifndef WHARF_TRANSPORT_OS_CPU_H_
#define WHARF_TRANSPORT_OS_CPU_H_

#include <cstddef>

namespace wharf {

// Between polls. Otherwise the core runs far ahead, keeps taking the line back from the core that
// is writing it, and has to undo all those loads when it changes.
inline void FinishLoads() {
#if defined(__x86_64__)
  __builtin_ia32_lfence();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// The same, but it takes longer, and leaves the core to its other hardware thread.
inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  FinishLoads();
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
