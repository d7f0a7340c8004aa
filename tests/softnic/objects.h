// What stands behind each verbs object. All of it is guarded by its World's mutex.
#ifndef WHARF_TESTS_SOFTNIC_OBJECTS_H_
#define WHARF_TESTS_SOFTNIC_OBJECTS_H_

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "tests/softnic/packet.h"
#include "tests/softnic/softnic.h"
#include "transport/os/mapping.h"
#include "transport/os/wakeup.h"
#include "transport/verbs/host.h"

namespace wharf::softnic {

inline constexpr uint32_t kMaxQueueEntries = 16384;
inline constexpr int kMaxCqEntries = 65535;
inline constexpr uint8_t kMaxReads = 16;
inline constexpr uint8_t kMaxLogStreams = 8;

struct Nic;
struct Qp;

// Counts the objects and work requests that depend on this.
struct Used {
  size_t users = 0;
};

// One user of a Used.
class Use {
 public:
  Use() = default;
  explicit Use(Used* used) : used_(used) {
    if (used_) {
      ++used_->users;
    }
  }

 private:
  struct Leave {
    void operator()(Used* used) const { --used->users; }
  };
  std::unique_ptr<Used, Leave> used_;
};

// A queue behind a descriptor, which is readable while it has items.
template <typename Item>
struct Mailbox {
  void Push(Item item) {
    items.push_back(item);
    ready.Signal();
  }
  template <typename Predicate>
  void EraseIf(Predicate predicate) {
    std::erase_if(items, predicate);
    ClearIfEmpty();
  }
  // Returns as ibv_get_async_event() does, on a descriptor that does not block.
  int Pop(Item& item) {
    if (items.empty()) {
      errno = EAGAIN;
      return -1;
    }
    item = items.front();
    items.pop_front();
    ClearIfEmpty();
    return 0;
  }
  void ClearIfEmpty() const {
    if (items.empty()) {
      ready.Clear();
    }
  }

  std::deque<Item> items;
  Wakeup ready;
};

struct Context : ibv_context, Used {
  Mailbox<ibv_async_event> events;
};

struct Pd : ibv_pd, Used {
  Use of_context;
};

struct Mr : ibv_mr, Used {
  Use of_pd;
  std::byte* memory = nullptr;
  uint64_t iova = 0;
  unsigned access = 0;
  Mapping dmabuf;
};

struct Ah : ibv_ah, Used {
  Use of_pd;
  Route route;
};

struct Channel : ibv_comp_channel, Used {
  Use of_context;
  Mailbox<ibv_cq*> events;
};

// What work requests hold until a completion of their stream has been polled.
struct Held {
  uint32_t slots = 0;
  std::vector<Use> uses;
};

struct Completion {
  ibv_wc entry;
  Held held;
};

struct Cq : ibv_cq, Used {
  Use of_context;
  Use of_channel;
  std::deque<Completion> completions;
  bool armed = false;
  unsigned unacknowledged_events = 0;
};

struct Receive {
  uint64_t id = 0;
  std::span<std::byte> memory;  // Null if its key or range is wrong.
  Use of_mr;
};

struct ReceiveQueue {
  size_t capacity = 0;
  std::deque<Receive> posted;
};

struct Srq : ibv_srq, Used {
  Use of_pd;
  ReceiveQueue queue;
};

// One packet of a work request.
struct Request {
  Header header;
  uint64_t id = 0;
  bool last = true;
  bool signalled = false;
  ibv_wc_status fault = IBV_WC_SUCCESS;  // Found when it was posted; reported in its turn.
  std::span<std::byte> memory;
  std::vector<std::byte> inline_data;
  Use of_mr;
  Use of_ah;
};

// Requests that are carried out in order. Only a DCI can have several streams.
struct Stream {
  std::deque<Request> requests;
  size_t sent = 0;  // From the front.
  uint64_t front_psn = 0;
  Header target;  // To which a DCI's stream is connected.
  uint64_t connection = 0;
  bool scheduled = false;
  bool paused = false;  // After an RNR NAK.
  int retries = 0;
  int rnr_retries = 0;
  TimePoint deadline = TimePoint::max();
  TimePoint timer = TimePoint::max();
  Held unsignalled;
};

// What a responder remembers of one sender.
struct Responder {
  uint64_t connection = 0;
  uint64_t expected_psn = 0;
};

// A work request, as either posting API gives it.
struct Work {
  uint64_t id = 0;
  ibv_wr_opcode opcode = IBV_WR_SEND;
  unsigned flags = 0;
  ibv_sge memory{};
  uint64_t remote_address = 0;
  uint32_t remote_key = 0;
  ibv_ah* ah = nullptr;
  uint32_t remote_qp = 0;
  uint64_t key = 0;
  uint16_t stream = 0;
  std::vector<std::byte> inline_data{};
};

struct Qp : ibv_qp_ex, mlx5dv_qp_ex {
  ibv_qp_state state() const { return qp_base.state; }

  Nic* nic = nullptr;
  uint32_t number = 0;
  Service service = Service::kRc;
  std::vector<Use> uses;
  ibv_qp_cap cap{};
  bool signal_all = false;
  uint64_t send_ops = 0;
  ibv_qp_attr attributes{};
  Route route;
  uint64_t dc_key = 0;

  uint32_t slots_used = 0;
  std::vector<Stream> streams{1};
  std::optional<std::vector<Work>> batch;  // Between ibv_wr_start() and ibv_wr_complete().
  ReceiveQueue receives;
  std::map<std::tuple<Ip, uint32_t, uint16_t>, Responder> responders;
  std::map<uint64_t, Request> unanswered;  // These two are SRD's.
  std::set<std::tuple<Ip, uint32_t, uint64_t>> delivered;
  unsigned unacknowledged_events = 0;
};

struct Nic : ibv_device {
  bool has_dc() const { return kind == Kind::kMlx5 || kind == Kind::kMlx5WithoutStreams; }

  World* world = nullptr;
  Kind kind = Kind::kRoce;
  std::vector<Ip> addresses;
  ibv_mtu mtu = IBV_MTU_4096;
  Mac mac = 0;
  bool plugged = true;
  bool port_up = true;
  std::map<Ip, Mac> neighbours;
  uint32_t gid_holes = 0;  // Before those of the addresses.
  int interface = 1;
  bool ignores_probes = false;
  std::vector<verbs::HostObserver*> observers;
  std::map<std::string, std::pair<int, int>> failing_verbs;  // The error, and how many more times.

  std::vector<Context*> contexts;
  std::map<uint32_t, Mr*> mrs;  // By local key.
  std::map<uint32_t, Qp*> qps;
  std::set<const ibv_ah*> ahs;
  Census census;

  // Streams with something to send take turns on the wire, a packet at a time.
  std::deque<std::pair<uint32_t, uint16_t>> turns;
  bool transmitting = false;
  TimePoint egress_free_at;
  TimePoint ingress_free_at;
};

inline Nic& NicOf(const ibv_context* context) { return *static_cast<Nic*>(context->device); }
inline Qp& QpOf(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }

// A remote key differs from its local one, so that confusing them fails.
inline constexpr uint32_t kRemoteKeyBit = 1U << 31;

// The MR of `pd` with this local key, if it covers the range and permits `access`.
Mr* FindMr(const ibv_pd* pd, uint32_t key, uint64_t address, size_t length, unsigned access);
std::span<std::byte> RangeOf(const Mr& mr, uint64_t address, size_t length);
// Looks up the MAC as the kernel does. Returns an errno.
int ResolveRoute(Nic& nic, const ibv_ah_attr& attributes, Route& route);
verbs::NextHop NextHopOf(const Nic& nic, Ip destination);
void RaiseAsyncEvent(ibv_context* context, const ibv_async_event& event);
void AddCompletion(ibv_cq* cq, Completion completion);
int PostReceives(const ibv_pd* pd, ReceiveQueue& queue, ibv_recv_wr* chain, ibv_recv_wr** refused);

// Sets errno if it returns null.
Qp* CreateQp(ibv_pd* pd, const ibv_qp_init_attr& attributes, Service service);
int PostSend(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused);
int PostReceive(ibv_qp* qp, ibv_recv_wr* chain, ibv_recv_wr** refused);
// Returns an errno.
int PostWork(Qp& qp, const Work& work);

// The requester: sends what the stream has, when the wire is free.
void Schedule(Qp& qp, uint16_t stream);
void OnResponse(Qp& qp, const Packet& packet);
// Moves to the error state, and flushes all work.
void EnterError(Qp& qp);
// The responder.
void OnPacket(Nic& nic, const Packet& packet);

template <typename Object>
Object* FailWith(int error) {
  errno = error;
  return nullptr;
}

}  // namespace wharf::softnic

#endif  // WHARF_TESTS_SOFTNIC_OBJECTS_H_
