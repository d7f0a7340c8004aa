#include "client/libfabric/info.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <memory>

#include "client/libfabric/name.h"
#include "client/libfabric/provider.h"

namespace wharf::libfabric {
namespace {

constexpr uint64_t kMessageKinds = FI_MSG | FI_TAGGED;
constexpr uint64_t kMessageSides = FI_SEND | FI_RECV;
constexpr uint64_t kMemoryKinds = FI_RMA | FI_ATOMIC;
constexpr uint64_t kMemorySides = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr uint64_t kKinds = kMessageKinds | kMemoryKinds;
constexpr uint64_t kDomainCaps = FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr uint64_t kTransmitCaps = kKinds | FI_SEND | FI_READ | FI_WRITE;
constexpr uint64_t kReceiveCaps =
    kKinds | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_SOURCE;
// FI_REMOTE_CQ_DATA is no capability, but programs ask for it as one.
constexpr uint64_t kCaps = kDomainCaps | kTransmitCaps | kReceiveCaps | FI_REMOTE_CQ_DATA;

constexpr uint64_t kTransmitFlags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |
                                    FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
constexpr uint64_t kUnstructuredTag = 0x5555'5555'5555'5555;
constexpr size_t kMaxMessageBytes = PTRDIFF_MAX;
// Only what is reported: queues grow, and a full ring answers -FI_EAGAIN.
constexpr size_t kDefaultQueueSize = 1024;
constexpr size_t kDefaultObjectCount = 1024;
// What libwharf lets be pending to one peer.
constexpr size_t kMaxTransmitQueueSize = 65536;
constexpr size_t kMaxReceiveQueueSize = size_t{1} << 22;
// An endpoint gets its name when it is opened. This one tells programs how long names are.
constexpr Name kAnySource{};

struct Need {
  bool met;
  const char* name;
};

const char* FirstUnmet(std::initializer_list<Need> needs) {
  const auto* unmet = std::ranges::find(needs, false, &Need::met);
  return unmet == needs.end() ? nullptr : unmet->name;
}

bool Within(uint64_t wanted, uint64_t offered) { return (wanted & ~offered) == 0; }
bool IsOurs(const char* name) { return name == nullptr || std::strcmp(name, kName) == 0; }

template <typename T>
T OrEmpty(const T* given) {
  return given != nullptr ? *given : T{};
}

template <typename T>
T Or(T chosen, std::type_identity_t<T> otherwise) {
  return chosen != T{} ? chosen : otherwise;
}

// What was asked for and, where that leaves a choice open, all of it.
uint64_t CapsFor(uint64_t wanted) {
  uint64_t caps = Or(wanted, kCaps & ~FI_REMOTE_CQ_DATA) | kDomainCaps;
  caps |= (caps & kKinds) == 0 ? kKinds : 0;
  caps |= (caps & kMessageKinds) != 0 && (caps & kMessageSides) == 0 ? kMessageSides : 0;
  caps |= (caps & kMemoryKinds) != 0 && (caps & kMemorySides) == 0 ? kMemorySides : 0;
  return caps;
}

// Field by field, since a newer libfabric allocates longer structs.
void DescribeEndpoint(const fi_info& hints, fi_info& info) {
  const auto wanted_tx = OrEmpty(hints.tx_attr);
  fi_tx_attr& tx = *info.tx_attr;
  tx.caps = info.caps & kTransmitCaps;
  tx.op_flags = wanted_tx.op_flags;
  tx.msg_order = FI_ORDER_SAS;
  tx.inject_size = kInjectBytes;
  tx.size = std::max(wanted_tx.size, kDefaultQueueSize);
  tx.iov_limit = kMaxParts;
  tx.rma_iov_limit = 1;
  tx.tclass = wanted_tx.tclass;

  const auto wanted_rx = OrEmpty(hints.rx_attr);
  fi_rx_attr& rx = *info.rx_attr;
  rx.caps = info.caps & kReceiveCaps;
  rx.op_flags = wanted_rx.op_flags;
  rx.msg_order = FI_ORDER_SAS;
  rx.total_buffered_recv = Or(wanted_rx.total_buffered_recv, kDefaultUnexpectedBytes);
  rx.size = std::max(wanted_rx.size, kDefaultQueueSize);
  rx.iov_limit = kMaxParts;

  fi_ep_attr& ep = *info.ep_attr;
  ep.type = FI_EP_RDM;
  ep.max_msg_size = kMaxMessageBytes;
  ep.mem_tag_format = Or(OrEmpty(hints.ep_attr).mem_tag_format, kUnstructuredTag);
  ep.tx_ctx_cnt = ep.rx_ctx_cnt = 1;
}

void DescribeDomain(const fi_domain_attr& wanted, fi_domain_attr& domain) {
  domain.name = strdup(kName);
  domain.threading = Or(wanted.threading, FI_THREAD_SAFE);
  domain.control_progress = Or(wanted.control_progress, FI_PROGRESS_AUTO);
  domain.data_progress = FI_PROGRESS_MANUAL;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.av_type = wanted.av_type;
  // Keys are the provider's, and so unguessable, wherever the application allows it.
  domain.mr_mode =
      wanted.mr_mode == FI_MR_SCALABLE ? FI_MR_SCALABLE : wanted.mr_mode & FI_MR_PROV_KEY;
  domain.mr_key_size = domain.cq_data_size = sizeof(uint64_t);
  domain.cq_cnt = std::max(wanted.cq_cnt, kDefaultObjectCount);
  domain.ep_cnt = std::max(wanted.ep_cnt, kDefaultObjectCount);
  domain.tx_ctx_cnt = domain.rx_ctx_cnt = domain.ep_cnt;
  domain.max_ep_tx_ctx = domain.max_ep_rx_ctx = domain.mr_iov_limit = 1;
  domain.caps = kDomainCaps;
  domain.mr_cnt = SIZE_MAX;
  domain.tclass = wanted.tclass;
}

// These two return false if there is no memory.
bool CopyName(const void* name, void*& copy, size_t& length) {
  copy = std::malloc(sizeof(Name));
  if (copy != nullptr) {
    length = sizeof(Name);
    std::memcpy(copy, name, length);
  }
  return copy != nullptr;
}

bool Describe(const fi_info& hints, fi_info& info) {
  info.caps = CapsFor(hints.caps | OrEmpty(hints.tx_attr).caps | OrEmpty(hints.rx_attr).caps);
  DescribeEndpoint(hints, info);
  DescribeDomain(OrEmpty(hints.domain_attr), *info.domain_attr);
  info.fabric_attr->name = strdup(kName);
  return info.domain_attr->name != nullptr && info.fabric_attr->name != nullptr &&
         CopyName(&kAnySource, info.src_addr, info.src_addrlen) &&
         (hints.dest_addr == nullptr ||
          CopyName(hints.dest_addr, info.dest_addr, info.dest_addrlen));
}

const char* FindDaemonTrouble() {
  wharf_client_t* client = nullptr;
  if (wharf_attach(nullptr, &client) != WHARF_OK) {
    return wharf_last_error();
  }
  wharf_detach(client);
  return nullptr;
}

}  // namespace

const char* ClassFor(uint32_t tclass) {
  if (const char* configured = ConfiguredClass()) {
    return configured;
  }
  switch (tclass) {
    case FI_TC_UNSPEC:
    case FI_TC_BEST_EFFORT:
      return "";
    case FI_TC_LOW_LATENCY:
      return "latency";
    case FI_TC_BULK_DATA:
    case FI_TC_SCAVENGER:
      return "bulk";
    default:
      return nullptr;
  }
}

const char* FindUnmet(const fi_info& wanted) {
  const auto tx = OrEmpty(wanted.tx_attr);
  const auto rx = OrEmpty(wanted.rx_attr);
  const auto ep = OrEmpty(wanted.ep_attr);
  const auto domain = OrEmpty(wanted.domain_attr);
  return FirstUnmet({
      {ep.type == FI_EP_UNSPEC || ep.type == FI_EP_RDM, "the endpoint type"},
      {Within(wanted.caps | tx.caps | rx.caps | domain.caps, kCaps), "a capability"},
      {IsOurs(OrEmpty(wanted.fabric_attr).name) && IsOurs(domain.name), "the fabric or domain"},
      {wanted.addr_format == FI_FORMAT_UNSPEC, "the address format"},
      {wanted.src_addr == nullptr || (wanted.src_addrlen == sizeof(Name) &&
                                      std::memcmp(wanted.src_addr, &kAnySource, sizeof(Name)) == 0),
       "a source address"},
      {wanted.dest_addr == nullptr || wanted.dest_addrlen == sizeof(Name), "the destination"},
      {Within(tx.op_flags, kTransmitFlags) && Within(rx.op_flags, FI_COMPLETION), "op_flags"},
      {Within(tx.msg_order | rx.msg_order, FI_ORDER_SAS), "msg_order"},
      {(tx.comp_order | rx.comp_order) == 0, "comp_order"},
      {(ep.max_order_raw_size | ep.max_order_war_size | ep.max_order_waw_size) == 0, "data order"},
      {tx.inject_size <= kInjectBytes, "inject_size"},
      {ep.max_msg_size <= kMaxMessageBytes, "max_msg_size"},
      {tx.size <= kMaxTransmitQueueSize && rx.size <= kMaxReceiveQueueSize, "a queue's size"},
      {std::max(tx.iov_limit, rx.iov_limit) <= kMaxParts, "iov_limit"},
      {std::max(tx.rma_iov_limit, domain.mr_iov_limit) <= 1, "rma_iov_limit or mr_iov_limit"},
      {ClassFor(tx.tclass) != nullptr && ClassFor(domain.tclass) != nullptr, "tclass"},
      {ep.protocol == FI_PROTO_UNSPEC, "the protocol"},
      {(ep.mem_tag_format & kUntagged) == 0, "a tag of 64 bits"},
      {std::max({ep.tx_ctx_cnt, ep.rx_ctx_cnt, domain.max_ep_tx_ctx, domain.max_ep_rx_ctx}) <= 1 &&
           (domain.max_ep_stx_ctx | domain.max_ep_srx_ctx) == 0,
       "scalable or shared contexts"},
      {(ep.auth_key_size | domain.auth_key_size) == 0, "an authorization key"},
      {domain.data_progress != FI_PROGRESS_AUTO, "automatic progress"},
      {domain.mr_mode != FI_MR_BASIC, "FI_MR_BASIC"},
      {domain.cq_data_size <= sizeof(uint64_t), "cq_data_size"},
      {domain.cntr_cnt == 0, "counters"},
  });
}

int GetInfo(uint32_t version, const char* node, const char* service, uint64_t flags,
            const fi_info* hints, fi_info** info) {
  const fi_info wanted = OrEmpty(hints);
  // Names come only from fi_getname(). A program that asks for this provider by name is taken to
  // exchange them, though it may give a service of its own out of habit.
  const bool ignores_service =
      (flags & FI_SOURCE) != 0 && OrEmpty(wanted.fabric_attr).prov_name != nullptr;
  const char* trouble = FirstUnmet({
      {version >= FI_VERSION(1, 5), "an interface older than 1.5"},
      {node == nullptr && (service == nullptr || ignores_service), "a node or service"},
  });
  if (trouble = Or(trouble, FindUnmet(wanted)); trouble != nullptr) {
    LogInfo("not offered", trouble);
    return -FI_ENODATA;
  }
  if (trouble = FindDaemonTrouble(); trouble != nullptr) {
    LogInfo("not available", trouble);
    return -FI_ENODATA;
  }
  std::unique_ptr<fi_info, decltype(&fi_freeinfo)> made(fi_allocinfo(), fi_freeinfo);
  if (!made || !Describe(wanted, *made)) {
    return -FI_ENOMEM;
  }
  *info = made.release();
  return 0;
}

}  // namespace wharf::libfabric
