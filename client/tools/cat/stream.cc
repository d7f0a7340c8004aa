#include "client/tools/cat/stream.h"

#include <unistd.h>

#include <utility>

#include "client/tools/common/progress.h"
#include "proto/text/human.h"

namespace wharf::tools {

std::jthread ShowBytes(const char* verb, const std::atomic<uint64_t>& bytes, int data_fd) {
  if (isatty(data_fd) != 0) {
    return {};
  }
  return ShowProgress([verb, &bytes, before = uint64_t{0}, then = 0.0](double seconds) mutable {
    const uint64_t now = bytes;
    const double rate = static_cast<double>(now - std::exchange(before, now)) /
                        (seconds - std::exchange(then, seconds));
    return verb + (" " + HumanBytes(now)) + " in " + Fixed(seconds, 0) + " s, " +
           HumanBytes(static_cast<uint64_t>(rate)) + "/s";
  });
}

}  // namespace wharf::tools
