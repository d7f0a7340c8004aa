// Move-only owners of libibverbs objects.
#ifndef WHARF_TRANSPORT_VERBS_HANDLES_H_
#define WHARF_TRANSPORT_VERBS_HANDLES_H_

#include <infiniband/verbs.h>

#include <memory>

namespace wharf::verbs {

struct Release {
  void operator()(ibv_device** list) const { ibv_free_device_list(list); }
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_srq* srq) const { ibv_destroy_srq(srq); }
  void operator()(ibv_ah* ah) const { ibv_destroy_ah(ah); }
  void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
};

template <typename Object>
using Owned = std::unique_ptr<Object, Release>;

}  // namespace wharf::verbs

#endif  // WHARF_TRANSPORT_VERBS_HANDLES_H_
