#ifndef WHARF_TRANSPORT_VERBS_TRANSPORT_H_
#define WHARF_TRANSPORT_VERBS_TRANSPORT_H_

#include <array>
#include <cstddef>

namespace wharf::verbs {

enum class Transport { kRc, kDc, kSrd, kUd };
// Best first.
inline constexpr std::array kTransports{Transport::kRc, Transport::kDc, Transport::kSrd,
                                        Transport::kUd};

inline const char* NameOf(Transport transport) {
  return std::array{"rc", "dc", "srd", "ud"}[static_cast<size_t>(transport)];
}

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_TRANSPORT_H_
