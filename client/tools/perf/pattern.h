// Contents that differ by message and by offset, so that stale, swapped and shifted bytes show.
#ifndef WHARF_CLIENT_TOOLS_PERF_PATTERN_H_
#define WHARF_CLIENT_TOOLS_PERF_PATTERN_H_

#include <cstdint>

#include "wharf/wharf.hpp"

namespace wharf::tools {

void WritePattern(uint64_t message, MutableBytes buffer);

// Throws, naming the first wrong byte.
void VerifyPattern(uint64_t message, Bytes buffer);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_PATTERN_H_
