#ifndef WHARF_CLIENT_LIBFABRIC_FABRIC_H_
#define WHARF_CLIENT_LIBFABRIC_FABRIC_H_

#include <rdma/fabric.h>

#include <atomic>

namespace wharf::libfabric {

class Fabric final : public fid_fabric {
 public:
  using Base = fid_fabric;

  static int Open(fi_fabric_attr* attributes, fid_fabric** out, void* context);
  int Close() const { return users == 0 ? 0 : -FI_EBUSY; }

  std::atomic<int> users = 0;  // Domains and event queues.

 private:
  explicit Fabric(void* context);
};

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_FABRIC_H_
