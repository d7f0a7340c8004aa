#include "client/libfabric/domain.h"

#include <utility>

#include "client/libfabric/address_vector.h"
#include "client/libfabric/completion_queue.h"
#include "client/libfabric/endpoint.h"
#include "client/libfabric/info.h"
#include "client/libfabric/transfers.h"
#include "transport/os/random.h"

namespace wharf::libfabric {
namespace {

class MemoryRegion final : public fid_mr {
 public:
  using Base = fid_mr;

  MemoryRegion(Domain& domain, uint64_t key, void* context)
      : fid_mr{MakeDescriptor<MemoryRegion>(FI_CLASS_MR, context), nullptr, key}, domain_(domain) {}

  int Close() { return domain_.Deregister(key); }

 private:
  Domain& domain_;
};

uint32_t RightsFor(uint64_t access) {
  return ((access & FI_REMOTE_READ) != 0 ? uint32_t{WHARF_READ} : 0) |
         ((access & FI_REMOTE_WRITE) != 0 ? uint32_t{WHARF_WRITE | WHARF_ATOMIC} : 0);
}

int RegisterParts(fid* domain, const iovec* parts, size_t count, uint64_t access, uint64_t offset,
                  uint64_t key, uint64_t flags, fid_mr** out, void* context) {
  fi_mr_attr attributes{};
  attributes.mr_iov = parts;
  attributes.iov_count = count;
  attributes.access = access;
  attributes.offset = offset;
  attributes.requested_key = key;
  attributes.context = context;
  return As<Domain>(domain).Register(attributes, flags, out);
}

fi_ops_mr memory_table = {
    .size = sizeof memory_table,
    .reg =
        [](fid* domain, const void* data, size_t length, auto... rest) {
          const iovec whole{const_cast<void*>(data), length};
          return RegisterParts(domain, &whole, 1, rest...);
        },
    .regv = RegisterParts,
    .regattr = [](fid* domain, const fi_mr_attr* attributes, uint64_t flags,
                  fid_mr** out) { return As<Domain>(domain).Register(*attributes, flags, out); },
};

fi_ops_domain domain_table = {
    .size = sizeof domain_table,
    .av_open = AddressVector::Open,
    .cq_open = CompletionQueue::Open,
    .endpoint = Endpoint::Open,
    .scalable_ep = Unsupported,
    .cntr_open = Unsupported,
    .poll_open = Unsupported,
    .stx_ctx = Unsupported,
    .srx_ctx = Unsupported,
    .query_atomic = QueryAtomic,
    .query_collective = Unsupported,
    .endpoint2 = Unsupported,
};

}  // namespace

int Domain::Open(fid_fabric* fabric, fi_info* info, fid_domain** out, void* context) {
  if (const char* unmet = FindUnmet(*info)) {
    LogWarning("not offered", unmet);
    return -FI_EINVAL;
  }
  wharf_client_t* client = nullptr;
  if (const wharf_status_t status = wharf_attach(nullptr, &client); status != WHARF_OK) {
    return Failed("opening a domain", status);
  }
  Client owner(client, wharf_detach);
  return Guarded([&] {
    *out = new Domain(static_cast<Fabric&>(*fabric), std::move(owner), *info->domain_attr, context);
    return 0;
  });
}

Domain::Domain(Fabric& fabric, Client client, const fi_domain_attr& attributes, void* context)
    : fid_domain{MakeDescriptor<Domain>(FI_CLASS_DOMAIN, context), &domain_table, &memory_table},
      thread_safe_(attributes.threading != FI_THREAD_DOMAIN),
      fabric_(fabric),
      client_(std::move(client)),
      chooses_keys_((attributes.mr_mode & FI_MR_PROV_KEY) != 0),
      tclass_(attributes.tclass) {
  ++fabric_.users;
}

int Domain::Close() {
  if (users != 0 || !workers_.empty() || !windows_.empty()) {
    return -FI_EBUSY;
  }
  --fabric_.users;
  return 0;
}

// Any call on a worker undoes wharf_arm(), on which another thread's sleep relies.
[[gnu::noinline]] void Domain::RearmAwaited() {
  for (CompletionQueue* queue : awaited) {
    queue->ArmOrWake();
  }
}

int Domain::CreateWorker(size_t max_unexpected_bytes, wharf_worker_t*& worker) {
  workers_.reserve(workers_.size() + 1);
  const wharf_worker_options_t options = {
      .size = sizeof options, .spin_ns = 0, .max_unexpected_bytes = max_unexpected_bytes};
  wharf_status_t status = wharf_worker_create(client_.get(), &options, &worker);
  for (auto entry = windows_.begin(); status == WHARF_OK && entry != windows_.end(); ++entry) {
    status = Export(worker, entry->first, entry->second);
  }
  if (status != WHARF_OK) {
    wharf_worker_destroy(std::exchange(worker, nullptr));
    return Failed("opening an endpoint", status);
  }
  workers_.push_back(worker);
  return 0;
}

void Domain::DestroyWorker(wharf_worker_t* worker) {
  std::erase(workers_, worker);
  wharf_worker_destroy(worker);
}

wharf_status_t Domain::Export(wharf_worker_t* worker, uint64_t key, const Window& window) {
  return window.rights == 0 ? WHARF_OK
                            : wharf_export_numbered(worker, window.bytes.iov_base,
                                                    window.bytes.iov_len, window.rights, key);
}

int Domain::Register(const fi_mr_attr& attributes, uint64_t flags, fid_mr** out) {
  if (flags != 0) {
    return -FI_EBADFLAGS;
  }
  // The fields after these are missing from the structs of older programs, and need FI_HMEM.
  if (attributes.iov_count != 1 || attributes.offset != 0 || attributes.auth_key_size != 0) {
    return -FI_EINVAL;
  }
  return Enter([&] {
    const Window window{attributes.mr_iov[0], RightsFor(attributes.access)};
    // Memory for local use takes no key from the application.
    const bool is_named = !chooses_keys_ && window.rights != 0;
    const uint64_t key = is_named ? attributes.requested_key : RandomId();
    auto region = std::make_unique<MemoryRegion>(*this, key, attributes.context);
    if (!windows_.emplace(key, window).second) {
      return -FI_ENOKEY;
    }
    for (wharf_worker_t* worker : workers_) {
      if (const wharf_status_t status = Export(worker, key, window); status != WHARF_OK) {
        const int error = Failed("registering memory", status);
        Revoke(key);
        return error;
      }
    }
    *out = region.release();
    return 0;
  });
}

int Domain::Deregister(uint64_t key) {
  return Enter([&] {
    Revoke(key);
    return 0;
  });
}

// Never pending: only the workers themselves touch the memory.
void Domain::Revoke(uint64_t key) {
  const wharf_handle_t handle = wharf_numbered_handle(key);
  for (wharf_worker_t* worker : workers_) {
    wharf_revoke(worker, &handle, nullptr);
  }
  windows_.erase(key);
}

}  // namespace wharf::libfabric
