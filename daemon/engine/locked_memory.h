#ifndef WHARF_DAEMON_ENGINE_LOCKED_MEMORY_H_
#define WHARF_DAEMON_ENGINE_LOCKED_MEMORY_H_

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>

namespace wharf::daemon {

// How many bytes this process may pin. UINT64_MAX for any amount.
inline uint64_t LockedMemoryLimit() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  const bool exempt = syscall(SYS_capget, &header, sets.data()) == 0 &&
                      (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0;
  rlimit limit{};
  return exempt || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ? UINT64_MAX : limit.rlim_cur;
}

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_LOCKED_MEMORY_H_
