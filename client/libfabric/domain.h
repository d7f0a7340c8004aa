#ifndef WHARF_CLIENT_LIBFABRIC_DOMAIN_H_
#define WHARF_CLIENT_LIBFABRIC_DOMAIN_H_

#include <rdma/fi_domain.h>
#include <sys/single_threaded.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "client/libfabric/fabric.h"
#include "client/libfabric/provider.h"
#include "wharf/wharf.h"

namespace wharf::libfabric {

class CompletionQueue;

// A client of the daemon, with the registered memory that each of its workers serves.
class Domain final : public fid_domain {
 public:
  using Base = fid_domain;

  static int Open(fid_fabric* fabric, fi_info* info, fid_domain** out, void* context);
  int Close();

  // Every call on one of the domain's objects runs inside this. It takes the domain's one lock,
  // unless the application has promised to serialise its calls, or has never had a second thread.
  template <typename Body>
  [[gnu::always_inline]] auto Enter(Body body) noexcept {
    const bool locked = locks();
    if (locked) {
      mutex_.lock();
    }
    const auto result = Guarded(body);
    if (!awaited.empty()) [[unlikely]] {
      RearmAwaited();
    }
    if (locked) {
      mutex_.unlock();
    }
    return result;
  }

  bool locks() const { return thread_safe_ && __libc_single_threaded == 0; }

  int Register(const fi_mr_attr& attributes, uint64_t flags, fid_mr** out);
  int Deregister(uint64_t key);

  // ---- Inside Enter().

  int CreateWorker(size_t max_unexpected_bytes, wharf_worker_t*& worker);
  void DestroyWorker(wharf_worker_t* worker);
  uint32_t tclass() const { return tclass_; }

  int users = 0;  // Address vectors and completion queues.
  // One element for each thread that may be asleep on a queue.
  std::vector<CompletionQueue*> awaited;

 private:
  using Client = std::unique_ptr<wharf_client_t, decltype(&wharf_detach)>;

  struct Window {
    iovec bytes;
    uint32_t rights;
  };

  Domain(Fabric& fabric, Client client, const fi_domain_attr& attributes, void* context);
  static wharf_status_t Export(wharf_worker_t* worker, uint64_t key, const Window& window);
  void Revoke(uint64_t key);
  void RearmAwaited();

  const bool thread_safe_;
  std::mutex mutex_;
  Fabric& fabric_;
  const Client client_;
  const bool chooses_keys_;
  const uint32_t tclass_;
  std::vector<wharf_worker_t*> workers_;
  std::unordered_map<uint64_t, Window> windows_;  // By key.
};

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_DOMAIN_H_
