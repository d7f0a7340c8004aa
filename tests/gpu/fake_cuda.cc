// A double of libcuda, with two GPUs. It is stricter than hardware, so that mistakes always show:
// the CPU faults on device and managed memory, and queued work runs only when someone waits for it.
// The second GPU exports no dma-buf, and cannot map another process's memory.
#include "tests/gpu/fake_cuda.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "client/lib/cuda_api.h"
#include "transport/os/fd.h"
#include "transport/os/mapping.h"

namespace wharf::cuda {

struct OpaqueStream {
  Context context;
  std::deque<std::function<bool()>> work{};  // Each returns false while it cannot finish.
  uint64_t finished = 0;
};

struct OpaqueContext {
  int device;
  std::list<OpaqueStream> streams{};  // The first is the default one.
};

struct OpaqueEvent {
  Context context;
  std::vector<std::pair<Stream, uint64_t>> awaits{};
};

namespace {

constexpr size_t kPageBytes = 4096;
// As on hardware, a small allocation does not start a page.
constexpr size_t kSmallBytes = size_t{1} << 20;
constexpr size_t kSmallOffset = 512;

struct Allocation {
  size_t size = 0;
  MemoryType type = MemoryType::kDevice;
  bool managed = false;
  Context context = nullptr;
  uint64_t id = 0;
  Mapping addresses{};  // What the application sees.
  Mapping contents{};
  Fd memfd{};
};

struct Ticket {
  uint64_t process, memfd, size;
  std::array<uint64_t, 5> unused;
};

struct Driver {
  std::recursive_mutex mutex;
  bool initialized = false;
  bool copies_fail = false;
  std::array<OpaqueContext, 2> contexts{{{0}, {1}}};
  std::list<OpaqueContext> other_contexts;
  std::map<const std::byte*, Allocation> allocations;
  uint64_t last_id = 0;
  test::FakeCudaCounts counts;
};

Driver& driver = *new Driver;
thread_local std::vector<Context> context_stack;

Context Current() { return context_stack.empty() ? nullptr : context_stack.back(); }

template <typename Body>
Result Started(Body body) {
  const std::scoped_lock lock(driver.mutex);
  ++driver.counts.calls;
  return driver.initialized ? body() : Result::kNotInitialized;
}

template <typename Body>
Result InContext(Body body) {
  return Started([&] { return Current() != nullptr ? body() : Result::kInvalidContext; });
}

std::pair<const std::byte* const, Allocation>* Find(Address address) {
  const auto* byte = static_cast<const std::byte*>(address);
  auto entry = driver.allocations.upper_bound(byte);
  if (entry == driver.allocations.begin()) {
    return nullptr;
  }
  --entry;
  return byte < entry->first + entry->second.size ? &*entry : nullptr;
}

// Where the CPU finds these bytes. Null if they run past their allocation.
std::byte* Contents(Address address, size_t length) {
  auto* const byte = static_cast<std::byte*>(const_cast<void*>(address));
  const auto* entry = Find(address);
  if (entry == nullptr || !entry->second.contents) {
    return byte;
  }
  const Allocation& allocation = entry->second;
  const bool fits = length <= static_cast<size_t>(entry->first + allocation.size - byte);
  return fits ? allocation.contents.bytes().data() + (byte - allocation.addresses.bytes().data())
              : nullptr;
}

size_t OffsetFor(size_t size) { return size < kSmallBytes ? kSmallOffset : 0; }
size_t PagesFor(size_t size) {
  return (OffsetFor(size) + size + kPageBytes - 1) / kPageBytes * kPageBytes;
}

Result Add(void* start, Allocation allocation) {
  allocation.context = Current();
  allocation.id = ++driver.last_id;
  const bool is_new =
      driver.allocations.emplace(static_cast<std::byte*>(start), std::move(allocation)).second;
  return is_new ? Result::kSuccess : Result::kInvalidValue;
}

Result Map(void** start, size_t size, Fd memfd, bool managed) {
  Allocation allocation{.size = size, .managed = managed};
  allocation.addresses = Mapping::WipedOnFork(PagesFor(size));
  allocation.contents = Mapping::Shared(memfd.get(), PagesFor(size), /*populate=*/false);
  allocation.memfd = std::move(memfd);
  if (!allocation.addresses || !allocation.contents ||
      mprotect(allocation.addresses.bytes().data(), PagesFor(size), PROT_NONE) != 0) {
    return Result::kOutOfMemory;
  }
  *start = &allocation.addresses.bytes()[OffsetFor(size)];
  return Add(*start, std::move(allocation));
}

Result Allocate(void** start, size_t size, bool managed) {
  return InContext([&] {
    Fd memfd(memfd_create("fake-gpu", MFD_CLOEXEC));
    if (size > test::kFakeGpuBytes ||
        ftruncate(memfd.get(), static_cast<off_t>(PagesFor(size))) != 0) {
      return Result::kOutOfMemory;
    }
    const Result result = Map(start, size, std::move(memfd), managed);
    if (result == Result::kSuccess) {
      std::memset(Contents(*start, size), 0xcd, std::min(size, kPageBytes));
    }
    return result;
  });
}

Result Remove(Address start) {
  return InContext([&] {
    const bool found = driver.allocations.erase(static_cast<const std::byte*>(start)) != 0;
    return found ? Result::kSuccess : Result::kInvalidValue;
  });
}

Stream OrDefault(Stream stream) { return stream != nullptr ? stream : &Current()->streams.front(); }

Result Enqueue(Stream stream, std::function<bool()> work) {
  return InContext([&] {
    if (OrDefault(stream)->context != Current()) {
      return Result::kInvalidHandle;
    }
    OrDefault(stream)->work.push_back(std::move(work));
    return Result::kSuccess;
  });
}

void AwaitAllOf(Stream stream, OpaqueEvent& event) {
  event.awaits.emplace_back(stream, stream->finished + stream->work.size());
}

Result Query(const OpaqueEvent& event) {
  return Started([&] {
    for (const auto& [stream, count] : event.awaits) {
      for (; stream->finished < count; ++stream->finished, stream->work.pop_front()) {
        if (!stream->work.front()()) {
          return Result::kNotReady;
        }
      }
    }
    return Result::kSuccess;
  });
}

Result Synchronize(const OpaqueEvent& event) {
  Result result = Query(event);
  for (; result == Result::kNotReady; result = Query(event)) {
    std::this_thread::yield();
  }
  return result;
}

void Describe(Attribute attribute, const std::byte* start, const Allocation& allocation, void* to) {
  const auto store = [to](auto value) { std::memcpy(to, &value, sizeof value); };
  switch (attribute) {
    case Attribute::kContext:
      return store(static_cast<void*>(allocation.context));
    case Attribute::kMemoryType:
      return store(allocation.type);
    case Attribute::kSyncMemops:
      return store(0U);
    case Attribute::kBufferId:
      return store(allocation.id);
    case Attribute::kIsManaged:
      return store(unsigned{allocation.managed});
    case Attribute::kDeviceOrdinal:
      return store(allocation.context != nullptr ? allocation.context->device : -2);
    case Attribute::kRangeStart:
      return store(start);
    case Attribute::kRangeSize:
      return store(allocation.size);
  }
}

}  // namespace

extern "C" {

test::FakeCudaCounts FakeCudaGetCounts() {
  const std::scoped_lock lock(driver.mutex);
  return driver.counts;
}

void FakeCudaFailCopies(bool fail) {
  const std::scoped_lock lock(driver.mutex);
  driver.copies_fail = fail;
}

void FakeCudaMakeArray(const void* allocation) {
  const std::scoped_lock lock(driver.mutex);
  Find(allocation)->second.type = MemoryType::kArray;
}

Result cuInit(unsigned /*flags*/) {
  const std::scoped_lock lock(driver.mutex);
  if (!std::exchange(driver.initialized, true)) {
    for (OpaqueContext& context : driver.contexts) {
      context.streams.push_back({&context});
    }
    // Each allocation keeps a descriptor.
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  return Result::kSuccess;
}

Result cuGetErrorString(Result result, const char** text) {
  *text = result == Result::kNotSupported ? "operation not supported" : nullptr;
  return *text != nullptr ? Result::kSuccess : Result::kInvalidValue;
}

Result cuPointerGetAttributes(unsigned count, const Attribute* attributes, void* const* answers,
                              Address address) {
  return Started([&] {
    static const Allocation nothing{.type = MemoryType::kNone};
    const auto* entry = Find(address);
    for (unsigned i = 0; i < count; ++i) {
      driver.counts.type_queries += attributes[i] == Attribute::kMemoryType ? 1 : 0;
      Describe(attributes[i], entry != nullptr ? entry->first : nullptr,
               entry != nullptr ? entry->second : nothing, answers[i]);
    }
    return Result::kSuccess;
  });
}

// ---- Devices and contexts.

Result cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return Started(
      [&] { return ordinal == 0 || ordinal == 1 ? Result::kSuccess : Result::kInvalidDevice; });
}

Result cuDevicePrimaryCtxRetain(Context* context, int device) {
  *context = &driver.contexts.at(static_cast<size_t>(device));
  return Result::kSuccess;
}

Result cuCtxCreate_v2(Context* context, unsigned /*flags*/, int device) {
  return Started([&] {
    *context = &driver.other_contexts.emplace_back(OpaqueContext{device});
    (*context)->streams.push_back({*context});
    context_stack.push_back(*context);
    return Result::kSuccess;
  });
}

Result cuCtxGetCurrent(Context* context) {
  *context = Current();
  return Started([] { return Result::kSuccess; });
}

Result cuCtxGetDevice(int* device) {
  return InContext([&] {
    *device = Current()->device;
    return Result::kSuccess;
  });
}

Result cuCtxPushCurrent_v2(Context context) {
  context_stack.push_back(context);
  return Started([] { return Result::kSuccess; });
}

Result cuCtxPopCurrent_v2(Context* context) {
  *context = Current();
  context_stack.pop_back();
  return Result::kSuccess;
}

// ---- Streams and events.

Result cuStreamCreate(Stream* stream, unsigned /*flags*/) {
  return InContext([&] {
    *stream = &Current()->streams.emplace_back(OpaqueStream{Current()});
    return Result::kSuccess;
  });
}

Result cuStreamGetCtx(Stream stream, Context* context) {
  return InContext([&] {
    *context = OrDefault(stream)->context;
    return Result::kSuccess;
  });
}

Result cuEventCreate(Event* event, unsigned /*flags*/) {
  return InContext([&] {
    *event = new OpaqueEvent{Current()};
    return Result::kSuccess;
  });
}

Result cuEventDestroy_v2(Event event) {
  delete event;
  return Result::kSuccess;
}

Result cuEventRecord(Event event, Stream stream) {
  return InContext([&] {
    event->awaits.clear();
    AwaitAllOf(OrDefault(stream), *event);
    return OrDefault(stream)->context == event->context ? Result::kSuccess : Result::kInvalidHandle;
  });
}

Result cuCtxRecordEvent(Context context, Event event) {
  return Started([&] {
    event->awaits.clear();
    for (OpaqueStream& stream : context->streams) {
      AwaitAllOf(&stream, *event);
    }
    return context == event->context ? Result::kSuccess : Result::kInvalidHandle;
  });
}

Result cuEventQuery(Event event) { return Query(*event); }

Result cuEventSynchronize(Event event) { return Synchronize(*event); }

Result cuStreamSynchronize(Stream stream) {
  OpaqueEvent end{Current()};
  const Result recorded = cuEventRecord(&end, stream);
  return recorded == Result::kSuccess ? Synchronize(end) : recorded;
}

// ---- Work.

Result cuMemcpyAsync(Address to, Address from, size_t length, Stream stream) {
  return InContext([&] {
    std::byte* const into = Contents(to, length);
    const std::byte* const source = Contents(from, length);
    if (driver.copies_fail || into == nullptr || source == nullptr) {
      return driver.copies_fail ? Result::kIllegalAddress : Result::kInvalidValue;
    }
    ++driver.counts.copies;
    return Enqueue(stream, [=] { return std::memmove(into, source, length) != nullptr; });
  });
}

Result cuMemsetD8Async(Address to, unsigned char value, size_t length, Stream stream) {
  return Enqueue(stream,
                 [=] { return std::memset(Contents(to, length), value, length) != nullptr; });
}

// Whatever is loaded, the one kernel is that of tests/support/gpu.cc.
Result cuModuleLoadData(void** /*module*/, const char* /*text*/) { return Result::kSuccess; }

Result cuModuleGetFunction(void** /*function*/, void* /*module*/, const char* /*name*/) {
  return Result::kSuccess;
}

Result cuLaunchKernel(void* /*function*/, unsigned /*grid_x*/, unsigned /*grid_y*/,
                      unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                      unsigned /*block_z*/, unsigned /*shared_bytes*/, Stream stream,
                      void** parameters, void** /*extra*/) {
  const auto* gate = *static_cast<std::atomic<uint32_t>**>(parameters[0]);
  const Address to = *static_cast<Address*>(parameters[1]);
  const Address from = *static_cast<Address*>(parameters[2]);
  const size_t length = *static_cast<size_t*>(parameters[3]);
  return Enqueue(stream, [=] {
    return *gate != 0 &&
           std::memmove(Contents(to, length), Contents(from, length), length) != nullptr;
  });
}

// ---- Memory.

Result cuMemAlloc_v2(void** start, size_t size) { return Allocate(start, size, false); }

Result cuMemAllocManaged(void** start, size_t size, unsigned /*flags*/) {
  return Allocate(start, size, true);
}

Result cuMemFree_v2(Address start) { return Remove(start); }

Result cuMemHostAlloc(void** start, size_t size, unsigned /*flags*/) {
  return InContext([&] {
    Mapping memory = Mapping::WipedOnFork(size);
    *start = memory.bytes().data();
    return Add(*start, {.size = size, .type = MemoryType::kHost, .addresses = std::move(memory)});
  });
}

Result cuMemFreeHost(Address start) { return Remove(start); }

Result cuMemHostRegister_v2(void* start, size_t size, unsigned /*flags*/) {
  return InContext([&] { return Add(start, {.size = size, .type = MemoryType::kHost}); });
}

Result cuMemHostUnregister(void* start) { return Remove(start); }

Result cuMemGetAddressRange_v2(Address* start, size_t* size, Address address) {
  return InContext([&] {
    const auto* entry = Find(address);
    if (entry == nullptr) {
      return Result::kNotFound;
    }
    *start = entry->first;
    *size = entry->second.size;
    return Result::kSuccess;
  });
}

// The software NIC takes a memfd for a dma-buf.
Result cuMemGetHandleForAddressRange(int* fd, Address start, size_t size, int /*type*/,
                                     uint64_t /*flags*/) {
  return InContext([&] {
    const auto* entry = Find(static_cast<const std::byte*>(start) + OffsetFor(size - 1));
    if (entry == nullptr || entry->second.addresses.bytes().data() != start ||
        entry->second.addresses.bytes().size() != size) {
      return Result::kInvalidValue;
    }
    if (entry->second.managed || entry->second.context->device != 0) {
      return Result::kNotSupported;
    }
    *fd = dup(entry->second.memfd.get());
    return Result::kSuccess;
  });
}

Result cuIpcGetMemHandle(IpcHandle* handle, Address start) {
  return InContext([&] {
    const auto* entry = Find(start);
    if (entry == nullptr || entry->second.managed) {
      return Result::kInvalidValue;
    }
    *handle = std::bit_cast<IpcHandle>(Ticket{static_cast<uint64_t>(getpid()),
                                              static_cast<uint64_t>(entry->second.memfd.get()),
                                              entry->second.size,
                                              {}});
    return Result::kSuccess;
  });
}

Result cuIpcOpenMemHandle_v2(void** start, IpcHandle handle, unsigned /*flags*/) {
  return InContext([&] {
    const auto ticket = std::bit_cast<Ticket>(handle);
    if (ticket.process == static_cast<uint64_t>(getpid()) || Current()->device != 0) {
      return Result::kInvalidContext;
    }
    const std::string path =
        "/proc/" + std::to_string(ticket.process) + "/fd/" + std::to_string(ticket.memfd);
    return Map(start, ticket.size, Fd(open(path.c_str(), O_RDWR | O_CLOEXEC)), false);
  });
}

Result cuIpcCloseMemHandle(Address start) { return Remove(start); }

}  // extern "C"

}  // namespace wharf::cuda
