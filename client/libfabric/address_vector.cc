#include "client/libfabric/address_vector.h"

#include <cstdio>
#include <span>

#include "client/libfabric/peers.h"

namespace wharf::libfabric {
namespace {

AddressVector& Self(fid_av* self) { return static_cast<AddressVector&>(*self); }

const char* Print(fid_av* /*self*/, const void* bytes, char* buffer, size_t* length) {
  const int printed = Guarded([&] {
    const std::optional<Name> name = Name::Read(bytes);
    return name ? std::snprintf(buffer, *length, "wharf://%s?class=%s",
                                name->worker_address().c_str(), name->traffic_class().c_str())
                : -FI_EINVAL;
  });
  if (printed < 0) {
    return nullptr;
  }
  *length = static_cast<size_t>(printed) + 1;
  return buffer;
}

fi_ops_av address_table = {
    .size = sizeof address_table,
    .insert = [](fid_av* self, auto... rest) { return Self(self).Insert(rest...); },
    .insertsvc = Unsupported,
    .insertsym = Unsupported,
    .remove = [](fid_av* self, auto... rest) { return Self(self).Remove(rest...); },
    .lookup = [](fid_av* self, fi_addr_t address, void* name,
                 size_t* length) { return Self(self).Lookup(address, name, *length); },
    .straddr = Print,
    .av_set = Unsupported,
};

}  // namespace

int AddressVector::Open(fid_domain* domain, fi_av_attr* attributes, fid_av** out, void* context) {
  if ((attributes->flags & ~FI_SYMMETRIC) != 0 || attributes->name != nullptr ||
      attributes->rx_ctx_bits != 0) {
    return -FI_ENOSYS;
  }
  if (attributes->type == FI_AV_UNSPEC) {
    attributes->type = FI_AV_TABLE;
  }
  auto& owner = static_cast<Domain&>(*domain);
  return owner.Enter([&] {
    *out = new AddressVector(owner, context);
    ++owner.users;
    return 0;
  });
}

AddressVector::AddressVector(Domain& domain, void* context)
    : fid_av{MakeDescriptor<AddressVector>(FI_CLASS_AV, context), &address_table}, domain(domain) {}

int AddressVector::Close() {
  return domain.Enter([&] {
    if (!users.empty()) {
      return -FI_EBUSY;
    }
    --domain.users;
    return 0;
  });
}

int AddressVector::Insert(const void* names, size_t count, fi_addr_t* addresses, uint64_t flags,
                          void* context) {
  if ((flags & ~(FI_MORE | FI_SYNC_ERR)) != 0) {
    return -FI_EBADFLAGS;
  }
  return domain.Enter([&] {
    int inserted = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto name = Name::Read(static_cast<const std::byte*>(names) + i * sizeof(Name));
      const fi_addr_t address = name ? Add(*name) : FI_ADDR_NOTAVAIL;
      inserted += name ? 1 : 0;
      if (addresses != nullptr) {
        addresses[i] = address;
      }
      if ((flags & FI_SYNC_ERR) != 0) {
        static_cast<int*>(context)[i] = name ? 0 : FI_EINVAL;
      }
    }
    return inserted;
  });
}

fi_addr_t AddressVector::Add(const Name& name) {
  if (unused_.empty()) {
    names_.emplace_back();
    unused_.insert(names_.size() - 1);
  }
  const fi_addr_t address = *unused_.begin();
  by_worker_.emplace(name.worker(), address);
  names_[address] = name;
  unused_.erase(address);
  return address;
}

int AddressVector::Remove(const fi_addr_t* addresses, size_t count, uint64_t flags) {
  if (flags != 0) {
    return -FI_EBADFLAGS;
  }
  return domain.Enter([&] {
    for (const fi_addr_t address : std::span(addresses, count)) {
      const Name* name = Find(address);
      if (name == nullptr) {
        return -FI_EINVAL;
      }
      unused_.insert(address);
      by_worker_.erase({name->worker(), address});
      names_[address].reset();
      for (Peers* peers : users) {
        peers->Forget(address);
      }
    }
    return 0;
  });
}

int AddressVector::Lookup(fi_addr_t address, void* name, size_t& length) {
  return domain.Enter([&] {
    const Name* found = Find(address);
    if (found == nullptr) {
      return -FI_EINVAL;
    }
    found->CopyTo(name, length);
    return 0;
  });
}

fi_addr_t AddressVector::AddressOf(uint64_t worker) const {
  const auto entry = by_worker_.lower_bound({worker, 0});
  return entry != by_worker_.end() && entry->first == worker ? entry->second : FI_ADDR_NOTAVAIL;
}

}  // namespace wharf::libfabric
