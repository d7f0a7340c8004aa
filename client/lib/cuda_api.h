// The part of the CUDA driver's ABI that Wharf calls, found at run time. No toolkit is needed.
#ifndef WHARF_CLIENT_LIB_CUDA_API_H_
#define WHARF_CLIENT_LIB_CUDA_API_H_

#include <dlfcn.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace wharf::cuda {

// With unified addressing, a CUdeviceptr is passed as any other pointer is.
using Address = const void*;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using IpcHandle = std::array<std::byte, 64>;

enum class Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kDeinitialized = 4,
  kStubLibrary = 34,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidHandle = 400,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kNotSupported = 801,
};

enum class Attribute : int {
  kContext = 1,
  kMemoryType = 2,
  kSyncMemops = 6,
  kBufferId = 7,
  kIsManaged = 8,
  kDeviceOrdinal = 9,
  kRangeStart = 11,
  kRangeSize = 12,
};

enum class MemoryType : unsigned { kNone = 0, kHost = 1, kDevice = 2, kArray = 3 };

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kHostPortable = 1;
inline constexpr unsigned kIpcLazyEnablePeerAccess = 1;
inline constexpr int kHandleTypeDmaBuf = 1;

inline constexpr const char* kSoname = "libcuda.so.1";

// The library that the environment names in place of the system's, or null.
inline const char* ChosenLibrary() { return secure_getenv("WHARF_CUDA_LIBRARY"); }

// Gives the application's own copy if it has loaded one. It is never closed.
inline void* OpenLibrary() {
  return dlopen(ChosenLibrary() != nullptr ? ChosenLibrary() : kSoname, RTLD_NOW | RTLD_LOCAL);
}

// Answers kNotFound where the driver is too old to have it.
template <typename... Arguments>
class Function {
 public:
  Function(void* library, const char* name)
      : address_(reinterpret_cast<decltype(address_)>(dlsym(library, name))) {}

  Result operator()(Arguments... arguments) const {
    return address_ != nullptr ? address_(arguments...) : Result::kNotFound;
  }

 private:
  Result (*address_)(Arguments...);
};

struct Api {
  explicit Api(void* opened) : library(opened) {}

  std::string Explain(Result result) const {
    const char* text = nullptr;
    get_error_string(result, &text);
    return text != nullptr ? text : "CUDA error " + std::to_string(static_cast<int>(result));
  }

  void* const library;
  const Function<unsigned> init{library, "cuInit"};
  const Function<Result, const char**> get_error_string{library, "cuGetErrorString"};
  const Function<unsigned, const Attribute*, void* const*, Address> pointer_get_attributes{
      library, "cuPointerGetAttributes"};
  const Function<const void*, Attribute, Address> pointer_set_attribute{library,
                                                                        "cuPointerSetAttribute"};
  const Function<int*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};

  const Function<int*, int> device_get{library, "cuDeviceGet"};
  const Function<Context*, int> primary_context_retain{library, "cuDevicePrimaryCtxRetain"};
  const Function<Context*> context_get_current{library, "cuCtxGetCurrent"};
  const Function<int*> context_get_device{library, "cuCtxGetDevice"};
  const Function<Context, uint64_t*> context_get_id{library, "cuCtxGetId"};
  const Function<Context> context_push{library, "cuCtxPushCurrent_v2"};
  const Function<Context*> context_pop{library, "cuCtxPopCurrent_v2"};
  const Function<Context, Event> context_record_event{library, "cuCtxRecordEvent"};
  const Function<> context_synchronize{library, "cuCtxSynchronize"};

  const Function<Stream*, unsigned> stream_create{library, "cuStreamCreate"};
  const Function<Stream, Context*> stream_get_context{library, "cuStreamGetCtx"};
  const Function<Stream> stream_synchronize{library, "cuStreamSynchronize"};
  const Function<Event*, unsigned> event_create{library, "cuEventCreate"};
  const Function<Event> event_destroy{library, "cuEventDestroy_v2"};
  const Function<Event, Stream> event_record{library, "cuEventRecord"};
  const Function<Event> event_query{library, "cuEventQuery"};
  const Function<Event> event_synchronize{library, "cuEventSynchronize"};
  const Function<Address, Address, size_t, Stream> copy_async{library, "cuMemcpyAsync"};

  const Function<void**, size_t> allocate{library, "cuMemAlloc_v2"};
  const Function<Address> free{library, "cuMemFree_v2"};
  const Function<Address, unsigned char, size_t, Stream> fill_async{library, "cuMemsetD8Async"};
  const Function<void*, size_t, unsigned> host_register{library, "cuMemHostRegister_v2"};
  const Function<void*> host_unregister{library, "cuMemHostUnregister"};

  const Function<void**, size_t*, Address> get_address_range{library, "cuMemGetAddressRange_v2"};
  const Function<int*, Address, size_t, int, uint64_t> get_handle_for_range{
      library, "cuMemGetHandleForAddressRange"};
  const Function<IpcHandle*, Address> ipc_get{library, "cuIpcGetMemHandle"};
  const Function<void**, IpcHandle, unsigned> ipc_open{library, "cuIpcOpenMemHandle_v2"};
  const Function<Address> ipc_close{library, "cuIpcCloseMemHandle"};
};

// Outside this, a wait or an allocation would fail, and spoil any graph that a thread is capturing.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Api& api) : api_(api) { api_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { api_.exchange_capture_mode(&mode_); }

 private:
  const Api& api_;
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED, and then what the thread had.
};

// Makes a context the thread's current one, and puts the application's back afterwards.
class ContextScope {
 public:
  ContextScope(const Api& api, void* context)
      : api_(api), pushed_(api.context_push(static_cast<Context>(context)) == Result::kSuccess) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    if (Context popped = nullptr; pushed_) {
      api_.context_pop(&popped);
    }
  }

  bool entered() const { return pushed_; }

 private:
  const Api& api_;
  const RelaxedCapture relaxed_{api_};
  const bool pushed_;
};

}  // namespace wharf::cuda

#endif  // WHARF_CLIENT_LIB_CUDA_API_H_
