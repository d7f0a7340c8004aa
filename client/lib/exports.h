#ifndef WHARF_CLIENT_LIB_EXPORTS_H_
#define WHARF_CLIENT_LIB_EXPORTS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "client/lib/channel.h"
#include "client/lib/peer_memory.h"
#include "client/lib/registrations.h"
#include "client/lib/slab.h"
#include "transport/shm/exposed_memory.h"
#include "wharf/wharf.h"

namespace wharf::client {

// The memory that this worker opens to its peers. The daemon keeps the windows onto regions; those
// onto other memory are kept, and served, here. Both keep one onto registered device memory.
class Exports {
 public:
  explicit Exports(Worker& worker) : worker_(worker) {}

  size_t revocations_pending() const { return revocations_.size(); }

  static wharf_handle_t NumberedHandle(uint64_t number);

  // These three throw Failure.
  wharf_status_t ExportNumbered(std::span<std::byte> bytes, uint32_t rights, uint64_t number);
  wharf_handle_t Export(std::span<std::byte> bytes, uint32_t rights);
  wharf_status_t Revoke(const wharf_handle_t& handle, void* context);

  // For a worker that is ending. Returns once nothing can touch its exports of device memory.
  void WithdrawFromDaemon() noexcept;

  void Serve(Channel& channel, const Record& request);
  void OnRevoked(uint64_t operation, wharf_status_t status);
  void OnDaemonLost();

 private:
  struct Window {
    ExposedMemory memory;
    Location where;
    UseOf<Registration> registration{};
  };
  struct Revocation {
    void* context;
    UseOf<Registration> registration;
  };

  // Waits for the GPU's earlier work.
  Window Prepare(std::span<std::byte> bytes, uint32_t rights);
  void ServeFromGpu(Channel& channel, const Record& request, const Window& window);

  Worker& worker_;
  std::unordered_map<wire::WindowKey, Window, WindowKeyHash> own_windows_;
  Slab<Revocation> revocations_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_EXPORTS_H_
