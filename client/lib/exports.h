#ifndef WHARF_CLIENT_LIB_EXPORTS_H_
#define WHARF_CLIENT_LIB_EXPORTS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "client/lib/channel.h"
#include "client/lib/peer_memory.h"
#include "client/lib/slab.h"
#include "transport/shm/exposed_memory.h"
#include "wharf/wharf.h"

namespace wharf::client {

// The memory that this worker opens to its peers. The daemon keeps the windows onto regions; those
// onto heap memory are kept, and served, here.
class Exports {
 public:
  explicit Exports(Worker& worker) : worker_(worker) {}

  size_t revocations_pending() const { return revocations_.size(); }

  static wharf_handle_t NumberedHandle(uint64_t number);

  // These three throw Failure.
  wharf_status_t ExportNumbered(std::span<std::byte> bytes, uint32_t rights, uint64_t number);
  wharf_handle_t Export(std::span<std::byte> bytes, uint32_t rights);
  wharf_status_t Revoke(const wharf_handle_t& handle, void* context);

  void Serve(Channel& channel, const Record& request);
  void OnRevoked(uint64_t operation, wharf_status_t status);
  void OnDaemonLost();

 private:
  Worker& worker_;
  std::unordered_map<wire::WindowKey, ExposedMemory, WindowKeyHash> heap_windows_;
  Slab<void*> revocations_;  // Their contexts.
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_EXPORTS_H_
