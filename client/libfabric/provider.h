// What all parts of the provider share. Each libfabric object is a class that derives from its
// fid_* struct, and whose tables of C functions call its methods. Errors are negative FI_E* codes.
#ifndef WHARF_CLIENT_LIBFABRIC_PROVIDER_H_
#define WHARF_CLIENT_LIBFABRIC_PROVIDER_H_

#include <rdma/fabric.h>

#include <new>
#include <type_traits>

#include "wharf/wharf.h"

namespace wharf::libfabric {

// Of the provider, and of its one fabric and domain.
inline constexpr const char* kName = "wharf";

// $FI_WHARF_CLASS, or null.
const char* ConfiguredClass();

// These print only where $FI_LOG_LEVEL asks for it.
[[gnu::cold]] void LogInfo(const char* what, const char* cause);
[[gnu::cold]] void LogWarning(const char* what, const char* cause);

// A positive FI_E* code.
int ErrorOf(wharf_status_t status);
// Logs the cause of libwharf's last error, and returns the negative code.
[[gnu::cold, gnu::noinline]] int Failed(const char* what, wharf_status_t status);
// fi_cq_strerror() and fi_eq_strerror(). A provider's error number is a wharf_status_t.
const char* DescribeError(int status, char* buffer, size_t capacity);

// For an id that is none, the status is WHARF_ERR_BAD_ENDPOINT and the rest is empty.
wharf_endpoint_info_t Query(wharf_worker_t* worker, wharf_endpoint_t endpoint);

// libfabric calls through its tables unchecked, so this fills each slot that has no function.
template <typename Result, typename... Arguments>
Result Unsupported(Arguments... /*arguments*/) {
  return -FI_ENOSYS;
}

// The object behind a descriptor, which is the first member of every fid_* struct.
template <typename Object>
Object& As(fid* descriptor) {
  return static_cast<Object&>(*reinterpret_cast<typename Object::Base*>(descriptor));
}

// An object's basic table, from those of Close(), Bind() and Control() that it has. Close()
// returns 0 if the object may be deleted.
template <typename Object>
constexpr fi_ops BasicOps() {
  fi_ops ops = {sizeof ops,  Unsupported, Unsupported, Unsupported,
                Unsupported, nullptr,     Unsupported};
  ops.close = [](fid* self) {
    const int result = As<Object>(self).Close();
    if (result == 0) {
      delete &As<Object>(self);
    }
    return result;
  };
  if constexpr (requires { &Object::Bind; }) {
    ops.bind = [](fid* self, fid* other, uint64_t flags) {
      return As<Object>(self).Bind(other, flags);
    };
  }
  if constexpr (requires { &Object::Control; }) {
    ops.control = [](fid* self, int command, void* argument) {
      return As<Object>(self).Control(command, argument);
    };
  }
  return ops;
}

template <typename Object>
fid MakeDescriptor(size_t kind, void* context) {
  static constinit fi_ops ops = BasicOps<Object>();
  return {kind, context, &ops};
}

// The provider throws nothing itself, but its containers can.
template <typename Body>
[[gnu::always_inline]] inline std::invoke_result_t<Body> Guarded(Body body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
  }
}

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_PROVIDER_H_
