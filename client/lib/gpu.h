// All that the library asks of a GPU's driver. Each vendor implements it in one file.
#ifndef WHARF_CLIENT_LIB_GPU_H_
#define WHARF_CLIENT_LIB_GPU_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "proto/attach_records.h"
#include "proto/record.h"
#include "transport/os/fd.h"
#include "wharf/wharf.h"

namespace wharf::client {

class GpuDriver;
struct Region;

// Where some bytes are. The device, driver and context are set for all but plain host memory.
struct Location {
  bool is_host() const { return type == WHARF_MEMORY_HOST; }
  // Whether only the driver may touch them.
  bool on_gpu() const { return type == WHARF_MEMORY_DEVICE || type == WHARF_MEMORY_MANAGED; }

  wharf_memory_type_t type = WHARF_MEMORY_HOST;
  int device = WHARF_UNKNOWN_DEVICE;
  GpuDriver* driver = nullptr;
  void* context = nullptr;   // The driver's own.
  Region* region = nullptr;  // If they lie in a device region.
};

// Which of the application's work an operation waits for.
struct Order {
  wharf_order_t after = WHARF_AFTER_ALL_WORK;
  void* handle = nullptr;
};

// Work that had been given to a GPU when this was made.
class GpuWork {
 public:
  virtual ~GpuWork() = default;
  // WHARF_OK once it is done, WHARF_PENDING before that unless told to wait, or WHARF_ERR_GPU.
  virtual wharf_status_t Check(bool wait) = 0;
};

struct GpuAllocation {
  uint64_t id;  // Never reused, unlike the address.
  std::span<std::byte> bytes;
};

struct Move {
  std::byte* to;
  Bytes from;
};

// Memory that the driver has allocated, mapped or pinned, until the last copy goes.
using GpuHold = std::shared_ptr<std::byte>;

// Safe from any thread, whose current device it leaves as it was. Failures throw Failure.
class GpuDriver {
 public:
  // Asks. Starts no driver that the application has not started.
  virtual Location Locate(Bytes bytes) = 0;
  // Takes the caller's word. An unknown device is the thread's current one.
  virtual Location Assume(wharf_memory_type_t type, int device) = 0;
  // Null if there is nothing to wait for.
  virtual std::unique_ptr<GpuWork> Capture(const Location& where, const Order& order) = 0;
  // Waits for these alone. Returns false if any failed.
  virtual bool Copy(const Location& where, std::span<const Move> moves) noexcept = 0;

  // Zeroed.
  virtual GpuHold Allocate(const Location& where, size_t length) = 0;
  // Makes copies from and to host memory faster. Null if it cannot.
  virtual GpuHold Pin(const Location& where, std::span<std::byte> host) = 0;

  virtual std::optional<GpuAllocation> Identify(const Location& where, const std::byte* byte) = 0;
  virtual Fd ExportDmaBuf(const Location& where, Bytes pages) = 0;
  // With a ticket, another process can open the allocation.
  virtual std::optional<wire::GpuTicket> Share(const Location& where, Bytes allocation) = 0;
  virtual GpuHold Open(const Location& where, const wire::GpuTicket& ticket) = 0;

 protected:
  ~GpuDriver() = default;
};

// Null on a machine without that vendor's kernel driver. Loads nothing yet.
GpuDriver* FindCudaDriver();

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_GPU_H_
