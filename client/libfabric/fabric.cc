#include "client/libfabric/fabric.h"

#include <poll.h>
#include <rdma/fi_eq.h>

#include <cstring>
#include <span>

#include "client/libfabric/completion_queue.h"
#include "client/libfabric/domain.h"
#include "client/libfabric/provider.h"

namespace wharf::libfabric {
namespace {

// Control operations finish within their calls, so it stays empty. Programs open one all the same.
class EventQueue final : public fid_eq {
 public:
  using Base = fid_eq;

  static int Open(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** out, void* context) {
    if ((attributes->flags & FI_WRITE) != 0 ||
        (attributes->wait_obj != FI_WAIT_NONE && attributes->wait_obj != FI_WAIT_UNSPEC)) {
      return -FI_ENOSYS;
    }
    return Guarded([&] {
      *out = new EventQueue(static_cast<Fabric&>(*fabric), context);
      return 0;
    });
  }

  int Close() {
    --fabric_.users;
    return 0;
  }

 private:
  EventQueue(Fabric& fabric, void* context) : fabric_(fabric) {
    static fi_ops_eq table = {
        .size = sizeof table,
        .read = [](auto...) -> ssize_t { return -FI_EAGAIN; },
        .readerr = [](auto...) -> ssize_t { return -FI_EAGAIN; },
        .write = Unsupported,
        .sread = [](fid_eq*, uint32_t*, void*, size_t, int timeout_ms, uint64_t) -> ssize_t {
          poll(nullptr, 0, timeout_ms);
          return -FI_EAGAIN;
        },
        .strerror = [](fid_eq*, int status, const void*, char* buffer,
                       size_t capacity) { return DescribeError(status, buffer, capacity); },
    };
    fid = MakeDescriptor<EventQueue>(FI_CLASS_EQ, context);
    ops = &table;
    ++fabric_.users;
  }

  Fabric& fabric_;
};

int TryWait(fid_fabric* /*fabric*/, fid** descriptors, int count) {
  for (fid* descriptor : std::span(descriptors, static_cast<size_t>(count))) {
    if (descriptor->fclass != FI_CLASS_CQ) {
      return -FI_EINVAL;
    }
    if (const int result = As<CompletionQueue>(descriptor).TryWait(); result != 0) {
      return result;
    }
  }
  return 0;
}

fi_ops_fabric fabric_table = {
    .size = sizeof fabric_table,
    .domain = Domain::Open,
    .passive_ep = Unsupported,
    .eq_open = EventQueue::Open,
    .wait_open = Unsupported,
    .trywait = TryWait,
    .domain2 = Unsupported,
};

}  // namespace

int Fabric::Open(fi_fabric_attr* attributes, fid_fabric** out, void* context) {
  if (std::strcmp(attributes->name, kName) != 0) {
    return -FI_ENODATA;
  }
  return Guarded([&] {
    *out = new Fabric(context);
    return 0;
  });
}

Fabric::Fabric(void* context)
    : fid_fabric{MakeDescriptor<Fabric>(FI_CLASS_FABRIC, context), &fabric_table, 0} {}

}  // namespace wharf::libfabric
