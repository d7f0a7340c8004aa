#ifndef WHARF_CLIENT_LIBFABRIC_ADDRESS_VECTOR_H_
#define WHARF_CLIENT_LIBFABRIC_ADDRESS_VECTOR_H_

#include <rdma/fi_domain.h>

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "client/libfabric/domain.h"
#include "client/libfabric/name.h"

namespace wharf::libfabric {

class Peers;

// Names by index, which serves for a map as for a table. Inserting a name contacts nobody.
class AddressVector final : public fid_av {
 public:
  using Base = fid_av;

  static int Open(fid_domain* domain, fi_av_attr* attributes, fid_av** out, void* context);
  int Close();

  int Insert(const void* names, size_t count, fi_addr_t* addresses, uint64_t flags, void* context);
  int Remove(const fi_addr_t* addresses, size_t count, uint64_t flags);
  int Lookup(fi_addr_t address, void* name, size_t& length);

  // ---- Inside Domain::Enter().

  const Name* Find(fi_addr_t address) const {
    return address < names_.size() && names_[address] ? &*names_[address] : nullptr;
  }
  // The lowest, or FI_ADDR_NOTAVAIL.
  fi_addr_t AddressOf(uint64_t worker) const;

  Domain& domain;
  std::vector<Peers*> users;

 private:
  AddressVector(Domain& domain, void* context);
  fi_addr_t Add(const Name& name);

  std::vector<std::optional<Name>> names_;
  std::set<fi_addr_t> unused_;
  std::set<std::pair<uint64_t, fi_addr_t>> by_worker_;
};

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_ADDRESS_VECTOR_H_
