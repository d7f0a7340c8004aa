// GpuDriver for NVIDIA's driver API.
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "client/lib/cuda_api.h"
#include "client/lib/gpu.h"
#include "proto/status.h"
#include "transport/shm/exposed_memory.h"

namespace wharf::client {
namespace {

using cuda::Attribute;
using cuda::ContextScope;
using cuda::Result;

// Linux, WSL and Jetson; and the program with which libcuda loads the kernel driver on demand.
constexpr const char* kSignsOfKernelDriver[] = {"/dev/nvidiactl", "/dev/dxg", "/dev/nvmap",
                                                "/usr/bin/nvidia-modprobe"};

void Insist(const cuda::Api& api, Result result, const char* doing) {
  if (result == Result::kSuccess) {
    return;
  }
  wharf_status_t status = WHARF_ERR_GPU;
  if (result == Result::kOutOfMemory) {
    status = WHARF_ERR_NO_MEMORY;
  } else if (result == Result::kInvalidDevice || result == Result::kInvalidHandle) {
    status = WHARF_ERR_INVALID_ARGUMENT;
  }
  throw Failure(status, std::string(doing) + ": " + api.Explain(result));
}

// Rises whenever the process loads a library.
uint64_t LibrariesLoaded() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* result) {
        *static_cast<uint64_t*>(result) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

class CudaWork final : public GpuWork {
 public:
  explicit CudaWork(const cuda::Api& api) : api_(api) {}
  ~CudaWork() override {
    for (size_t i = 0; i < owned_; ++i) {
      api_.event_destroy(events_[i]);
    }
  }

  void AddEvent(cuda::Event event) { events_[count_++] = event; }

  void AddStream(cuda::Stream stream) {
    // The default streams are those of the current context.
    cuda::Context context = nullptr;
    Insist(api_, api_.stream_get_context(stream, &context), "finding the stream's context");
    const ContextScope scope(api_, context);
    Insist(api_, api_.event_record(NewEvent(), stream), "recording the stream's work");
  }

  // Unlike an event on the default stream, this covers non-blocking streams.
  void AddContext(cuda::Context context) {
    const ContextScope scope(api_, context);
    const Result recorded = api_.context_record_event(context, NewEvent());
    // Drivers before CUDA 12.5 can only wait.
    Insist(api_, recorded == Result::kNotFound ? api_.context_synchronize() : recorded,
           "recording the GPU's earlier work");
  }

  wharf_status_t Check(bool wait) override {
    const cuda::RelaxedCapture relaxed(api_);
    for (; done_ < count_; ++done_) {
      const Result result =
          wait ? api_.event_synchronize(events_[done_]) : api_.event_query(events_[done_]);
      if (result != Result::kSuccess) {
        return result == Result::kNotReady ? WHARF_PENDING : WHARF_ERR_GPU;
      }
    }
    return WHARF_OK;
  }

 private:
  cuda::Event NewEvent() {
    cuda::Event event = nullptr;
    Insist(api_, api_.event_create(&event, cuda::kEventDisableTiming), "creating a CUDA event");
    AddEvent(event);
    ++owned_;
    return event;
  }

  const cuda::Api& api_;
  std::array<cuda::Event, 2> events_{};
  size_t count_ = 0;
  size_t owned_ = 0;
  size_t done_ = 0;
};

class CudaDriver final : public GpuDriver {
 public:
  Location Locate(Bytes bytes) override {
    const cuda::Api* api = Load();
    if (api == nullptr) {
      return {};
    }
    // One attribute first, since the driver takes time for each.
    cuda::MemoryType type = cuda::MemoryType::kNone;
    const Result result = Ask(*api, bytes.data(), {Attribute::kMemoryType}, {&type});
    // Nothing can have come from a driver that is not running. The first is documented for an
    // address that is not the driver's.
    if (result == Result::kInvalidContext || result == Result::kNotInitialized ||
        result == Result::kDeinitialized || result == Result::kStubLibrary ||
        result == Result::kNoDevice) {
      return {};
    }
    Insist(*api, result, "asking the CUDA driver about a buffer");
    return type == cuda::MemoryType::kNone ? Location() : Examine(*api, bytes, type);
  }

  Location Assume(wharf_memory_type_t type, int device) override {
    const cuda::Api* api = Load();
    if (api == nullptr) {
      throw Failure(WHARF_ERR_UNSUPPORTED_MEMORY,
                    "the CUDA driver's library cannot be loaded; is libcuda.so.1 installed?");
    }
    if (int current = 0; api->context_get_device(&current) == Result::kSuccess &&
                         (device == current || device == WHARF_UNKNOWN_DEVICE)) {
      return {type, current, this, CurrentContext()};
    }
    device = std::max(device, 0);
    return {type, device, this, PrimaryContext(device)};
  }

  std::unique_ptr<GpuWork> Capture(const Location& where, const Order& order) override {
    if (order.after == WHARF_AFTER_NOTHING) {
      return nullptr;
    }
    auto work = std::make_unique<CudaWork>(api());
    auto* const own = static_cast<cuda::Context>(where.context);
    const cuda::Context current = CurrentContext();
    if (order.after == WHARF_AFTER_EVENT) {
      work->AddEvent(static_cast<cuda::Event>(order.handle));
    } else if (order.after == WHARF_AFTER_STREAM) {
      const ContextScope scope(api(), current != nullptr ? current : own);
      work->AddStream(static_cast<cuda::Stream>(order.handle));
    } else {
      work->AddContext(own);
      // A kernel on one GPU may be writing to another's memory.
      if (current != nullptr && current != own) {
        work->AddContext(current);
      }
    }
    return work;
  }

  bool Copy(const Location& where, std::span<const Move> moves) noexcept override {
    return OnOwnStream(where, [&](cuda::Stream stream) {
      return std::ranges::all_of(moves, [&](const Move& move) {
        return api().copy_async(move.to, move.from.data(), move.from.size(), stream) ==
               Result::kSuccess;
      });
    });
  }

  GpuHold Allocate(const Location& where, size_t length) override {
    const ContextScope scope(api(), where.context);
    void* data = nullptr;
    Insist(api(), api().allocate(&data, length), "allocating GPU memory");
    GpuHold memory = Hold(where, data, api().free);
    if (!OnOwnStream(where, [&](cuda::Stream stream) {
          return api().fill_async(data, 0, length, stream) == Result::kSuccess;
        })) {
      throw Failure(WHARF_ERR_GPU, "the GPU failed to zero a region");
    }
    return memory;
  }

  GpuHold Pin(const Location& where, std::span<std::byte> host) override {
    const ContextScope scope(api(), where.context);
    return api().host_register(host.data(), host.size(), cuda::kHostPortable) == Result::kSuccess
               ? Hold(where, host.data(), api().host_unregister)
               : nullptr;
  }

  std::optional<GpuAllocation> Identify(const Location& where, const std::byte* byte) override {
    // Of a reserved address range, this gives one mapping, which is what the id stands for.
    const ContextScope scope(api(), where.context);
    uint64_t id = 0;
    void* start = nullptr;
    size_t size = 0;
    if (Ask(api(), byte, {Attribute::kBufferId}, {&id}) != Result::kSuccess || id == 0 ||
        api().get_address_range(&start, &size, byte) != Result::kSuccess) {
      return std::nullopt;
    }
    return GpuAllocation{id, {static_cast<std::byte*>(start), size}};
  }

  Fd ExportDmaBuf(const Location& where, Bytes pages) override {
    const ContextScope scope(api(), where.context);
    int fd = -1;
    Insist(api(),
           api().get_handle_for_range(&fd, pages.data(), pages.size(), cuda::kHandleTypeDmaBuf, 0),
           "the GPU does not export it as a dma-buf");
    // A child that kept it would keep the memory.
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return Fd(fd);
  }

  std::optional<wire::GpuTicket> Share(const Location& where, Bytes allocation) override {
    const ContextScope scope(api(), where.context);
    // Else cudaMemcpy() and cudaMemset() may return before a peer or a NIC would see their bytes.
    // Memory from cuMemMap() refuses this.
    const unsigned on = 1;
    api().pointer_set_attribute(&on, Attribute::kSyncMemops, allocation.data());
    cuda::IpcHandle handle{};
    return api().ipc_get(&handle, allocation.data()) == Result::kSuccess ? std::optional(handle)
                                                                         : std::nullopt;
  }

  GpuHold Open(const Location& where, const wire::GpuTicket& ticket) override {
    const ContextScope scope(api(), where.context);
    void* data = nullptr;
    Insist(api(), api().ipc_open(&data, ticket, cuda::kIpcLazyEnablePeerAccess),
           "mapping a peer's GPU memory");
    return Hold(where, data, api().ipc_close);
  }

 private:
  // Only after a Location has been made.
  const cuda::Api& api() const { return *api_.load(std::memory_order_acquire); }

  // Where the library is not on the search path, the application may yet load it by its own.
  const cuda::Api* Load() {
    if (const cuda::Api* api = api_.load(std::memory_order_acquire)) [[likely]] {
      return api;
    }
    const uint64_t loaded = LibrariesLoaded();
    if (loaded != missing_at_.load()) {
      if (void* library = cuda::OpenLibrary()) {
        static const cuda::Api found(library);
        api_.store(&found, std::memory_order_release);
        return &found;
      }
      missing_at_.store(loaded);
    }
    return nullptr;
  }

  template <size_t kCount>
  static Result Ask(const cuda::Api& api, const std::byte* byte,
                    const Attribute (&attributes)[kCount], void* const (&answers)[kCount]) {
    return api.pointer_get_attributes(kCount, attributes, answers, byte);
  }

  Location Examine(const cuda::Api& api, Bytes bytes, cuda::MemoryType type) {
    cuda::Context context = nullptr;
    unsigned managed = 0;
    int device = 0;
    const std::byte* start = nullptr;
    size_t size = 0;
    Insist(api,
           Ask(api, bytes.data(),
               {Attribute::kContext, Attribute::kIsManaged, Attribute::kDeviceOrdinal,
                Attribute::kRangeStart, Attribute::kRangeSize},
               {&context, &managed, &device, &start, &size}),
           "asking the CUDA driver about a buffer");
    wharf_memory_type_t kind = WHARF_MEMORY_DEVICE;
    if (managed != 0) {
      kind = WHARF_MEMORY_MANAGED;
    } else if (type == cuda::MemoryType::kHost) {
      kind = WHARF_MEMORY_PINNED;
    } else if (type != cuda::MemoryType::kDevice) {
      throw Failure(WHARF_ERR_UNSUPPORTED_MEMORY, "the buffer is not linear memory of the GPU");
    }
    if (kind != WHARF_MEMORY_PINNED &&
        !Contains(size, static_cast<uint64_t>(bytes.data() - start), bytes.size())) {
      throw Failure(WHARF_ERR_OUT_OF_BOUNDS, "the buffer runs past the end of its GPU allocation");
    }
    // Memory from a pool or from cuMemMap() belongs to no context.
    return context != nullptr ? Location{kind, device, this, context} : Assume(kind, device);
  }

  cuda::Context CurrentContext() const {
    cuda::Context context = nullptr;
    api().context_get_current(&context);
    return context;
  }

  // Retained for the life of the process, as the CUDA runtime does.
  cuda::Context PrimaryContext(int ordinal) {
    const std::scoped_lock lock(mutex_);
    if (!primary_contexts_.contains(ordinal)) {
      int device = 0;
      cuda::Context context = nullptr;
      Insist(api(), api().init(0), "starting the CUDA driver");
      Insist(api(), api().device_get(&device, ordinal), "finding the GPU");
      Insist(api(), api().primary_context_retain(&context, device), "opening the GPU");
      primary_contexts_[ordinal] = context;
    }
    return primary_contexts_[ordinal];
  }

  // Calls `enqueue` with a stream that waits for none of the application's, and drains that.
  template <typename Enqueue>
  bool OnOwnStream(const Location& where, Enqueue enqueue) noexcept {
    const ContextScope scope(api(), where.context);
    if (!scope.entered()) {
      return false;
    }
    // A context that is reset keeps its address, but loses its streams.
    auto id = reinterpret_cast<uint64_t>(where.context);
    api().context_get_id(static_cast<cuda::Context>(where.context), &id);
    std::unique_lock lock(mutex_);
    auto taken = idle_streams_.extract(id);
    lock.unlock();
    cuda::Stream stream = taken ? taken.mapped() : nullptr;
    if (!taken && api().stream_create(&stream, cuda::kStreamNonBlocking) != Result::kSuccess) {
      return false;
    }
    const bool enqueued = enqueue(stream);
    const bool drained = api().stream_synchronize(stream) == Result::kSuccess;
    lock.lock();
    if (taken) {
      idle_streams_.insert(std::move(taken));
    } else {
      idle_streams_.emplace(id, stream);
    }
    return enqueued && drained;
  }

  template <typename Release>
  GpuHold Hold(const Location& where, void* data, const Release& release) const {
    return {static_cast<std::byte*>(data), [this, context = where.context, &release](void* held) {
              const ContextScope scope(api(), context);
              release(held);
            }};
  }

  std::atomic<const cuda::Api*> api_ = nullptr;
  std::atomic<uint64_t> missing_at_ = 0;  // LibrariesLoaded(), when it was last looked for.

  std::mutex mutex_;
  std::map<int, cuda::Context> primary_contexts_;
  std::multimap<uint64_t, cuda::Stream> idle_streams_;  // By context.
};

}  // namespace

GpuDriver* FindCudaDriver() {
  const auto exists = [](const char* path) { return access(path, F_OK) == 0; };
  if (cuda::ChosenLibrary() == nullptr && std::ranges::none_of(kSignsOfKernelDriver, exists)) {
    return nullptr;
  }
  // Never destroyed: a client may outlive the process's static objects.
  static auto* const driver = new CudaDriver;
  return driver;
}

}  // namespace wharf::client
