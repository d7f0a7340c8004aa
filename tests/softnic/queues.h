#ifndef WHARF_TESTS_SOFTNIC_QUEUES_H_
#define WHARF_TESTS_SOFTNIC_QUEUES_H_

#include <string>

#include "tests/softnic/world.h"

namespace wharf::softnic {

// Entries of ibv_context_ops.
int PollCq(ibv_cq* cq, int capacity, ibv_wc* entries);
int ArmCq(ibv_cq* cq, int solicited_only);
int PostSharedReceive(ibv_srq* srq, ibv_recv_wr* chain, ibv_recv_wr** refused);

// Deletes the object, unless it is in use. Returns an errno.
template <typename Object>
int Destroy(const Nic& nic, Object* object, const char* what) {
  if (object->users != 0) {
    nic.world->Violation(std::string(what) + " is freed while " + std::to_string(object->users) +
                         " objects or work requests use it");
    return EBUSY;
  }
  delete object;
  return 0;
}

}  // namespace wharf::softnic

#endif  // WHARF_TESTS_SOFTNIC_QUEUES_H_
