// The verbs of devices, ports and asynchronous events.
#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "tests/softnic/queues.h"
#include "tests/softnic/world.h"

#undef ibv_query_port

namespace wharf::softnic {
namespace {

// As on mlx5, each address has a RoCE v1 GID and then a v2 one, and link-local ones come first.
constexpr uint32_t kFirstAddressIndex = 2;

bool ConcernsQp(const ibv_async_event& event) {
  return event.event_type == IBV_EVENT_QP_FATAL || event.event_type == IBV_EVENT_QP_ACCESS_ERR;
}

std::optional<Ip> AddressAt(const Nic& nic, uint32_t index) {
  if (nic.kind == Kind::kEfa) {
    return index == 0 ? std::optional(nic.addresses[0]) : std::nullopt;
  }
  const size_t position = (index - kFirstAddressIndex - nic.gid_holes) / 2;
  return position < nic.addresses.size() ? std::optional(nic.addresses[position]) : std::nullopt;
}

}  // namespace

int ResolveRoute(Nic& nic, const ibv_ah_attr& attributes, Route& route) {
  const bool efa = nic.kind == Kind::kEfa;
  const std::optional<Ip> source = AddressAt(nic, attributes.grh.sgid_index);
  if (attributes.port_num != 1 || attributes.is_global == 0 || !source ||
      (!efa && attributes.grh.sgid_index % 2 == 0)) {
    return EINVAL;
  }
  Ip destination = 0;
  std::memcpy(&destination, &attributes.grh.dgid.raw[12], sizeof destination);
  route = {.source = *source,
           .destination = ntohl(destination),
           .traffic_class = efa ? uint8_t{0} : attributes.grh.traffic_class};
  // Like the kernel, this takes an entry that it has without checking it.
  if (!nic.neighbours.contains(route.destination)) {
    const std::optional<Mac> answer = nic.world->Ask(nic, route.destination);
    if (!answer) {
      return efa ? EINVAL : ETIMEDOUT;
    }
    nic.neighbours[route.destination] = *answer;
  }
  route.mac = nic.neighbours[route.destination];
  return 0;
}

void RaiseAsyncEvent(ibv_context* context, const ibv_async_event& event) {
  static_cast<Context*>(context)->events.Push(event);
}

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  std::vector<ibv_device*> devices;
  if (World* world = World::newest()) {
    const std::lock_guard lock(world->mutex);
    for (const auto& nic : world->nics()) {
      devices.push_back(nic.get());
    }
  }
  if (num_devices != nullptr) {
    *num_devices = static_cast<int>(devices.size());
  }
  auto** list = new ibv_device*[devices.size() + 1]();
  std::ranges::copy(devices, list);
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

ibv_context* ibv_open_device(ibv_device* device) {
  Nic& nic = *static_cast<Nic*>(device);
  const std::lock_guard lock(nic.world->mutex);
  if (const int error = World::InjectedError(nic, __func__)) {
    return FailWith<ibv_context>(error);
  }
  Context* context = nic.contexts.emplace_back(new Context());
  context->device = device;
  context->async_fd = context->events.ready.fd();
  context->num_comp_vectors = 1;
  context->ops.poll_cq = PollCq;
  context->ops.req_notify_cq = ArmCq;
  context->ops.post_srq_recv = PostSharedReceive;
  context->ops.post_send = PostSend;
  context->ops.post_recv = PostReceive;
  return context;
}

int ibv_close_device(ibv_context* context) {
  const auto lock = Lock(context);
  Nic& nic = NicOf(context);
  if (static_cast<Context*>(context)->users == 0) {
    std::erase(nic.contexts, context);
  }
  return Destroy(nic, static_cast<Context*>(context), "a device");
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const bool efa = NicOf(context).kind == Kind::kEfa;
  *device_attr = {};
  device_attr->max_qp = 1 << 18;
  device_attr->max_qp_wr = kMaxQueueEntries;
  device_attr->max_sge = 1;
  device_attr->max_cqe = kMaxCqEntries;
  device_attr->max_srq = efa ? 0 : 1 << 16;
  device_attr->max_qp_rd_atom = device_attr->max_qp_init_rd_atom = efa ? 0 : kMaxReads;
  device_attr->phys_port_cnt = 1;
  return 0;
}

int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  const auto lock = Lock(context);
  const Nic& nic = NicOf(context);
  const bool efa = nic.kind == Kind::kEfa;
  auto& port = *reinterpret_cast<ibv_port_attr*>(port_attr);
  port.state = nic.port_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  port.max_mtu = port.active_mtu = nic.mtu;
  port.gid_tbl_len = efa ? 1 : 256;
  port.link_layer = efa ? IBV_LINK_LAYER_UNSPECIFIED : IBV_LINK_LAYER_ETHERNET;
  return port_num == 1 ? 0 : EINVAL;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port_num, uint32_t gid_index,
                      ibv_gid_entry* entry, uint32_t /*flags*/, size_t /*entry_size*/) {
  const Nic& nic = NicOf(context);
  const bool efa = nic.kind == Kind::kEfa;
  const std::optional<Ip> address = AddressAt(nic, gid_index);
  if (port_num != 1 || (!address && (efa || gid_index >= kFirstAddressIndex))) {
    return ENODATA;
  }
  *entry = {};
  entry->gid_index = gid_index;
  entry->port_num = port_num;
  if (!efa) {
    entry->gid_type = gid_index % 2 == 0 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
    entry->ndev_ifindex = 1;
  }
  const Ip wire_order = htonl(address.value_or(nic.addresses[0]));
  std::memcpy(&entry->gid.raw[12], &wire_order, sizeof wire_order);
  if (efa || !address) {
    entry->gid.raw[0] = 0xfe;
    entry->gid.raw[1] = 0x80;
  } else {
    entry->gid.raw[10] = entry->gid.raw[11] = 0xff;
  }
  return 0;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const auto lock = Lock(context);
  const int result = static_cast<Context*>(context)->events.Pop(*event);
  if (result == 0 && ConcernsQp(*event)) {
    ++QpOf(event->element.qp).unacknowledged_events;
  }
  return result;
}

void ibv_ack_async_event(ibv_async_event* event) {
  if (ConcernsQp(*event)) {
    const auto lock = Lock(event->element.qp->context);
    --QpOf(event->element.qp).unacknowledged_events;
    WorldOf(event->element.qp->context).event_acknowledged.notify_all();
  }
}

const char* ibv_port_state_str(ibv_port_state port_state) {
  return port_state == IBV_PORT_ACTIVE ? "active" : "down";
}

const char* ibv_event_type_str(ibv_event_type event) {
  static const std::map<ibv_event_type, const char*> names = {
      {IBV_EVENT_CQ_ERR, "CQ error"},          {IBV_EVENT_QP_FATAL, "QP failure"},
      {IBV_EVENT_QP_ACCESS_ERR, "bad access"}, {IBV_EVENT_DEVICE_FATAL, "device failure"},
      {IBV_EVENT_PORT_ACTIVE, "port active"},  {IBV_EVENT_PORT_ERR, "port error"},
      {IBV_EVENT_LID_CHANGE, "LID change"},    {IBV_EVENT_GID_CHANGE, "GID change"}};
  return names.contains(event) ? names.at(event) : "an event";
}

const char* ibv_wc_status_str(ibv_wc_status status) {
  static const std::map<ibv_wc_status, const char*> names = {
      {IBV_WC_SUCCESS, "success"},
      {IBV_WC_LOC_LEN_ERR, "local length error"},
      {IBV_WC_LOC_PROT_ERR, "local protection error"},
      {IBV_WC_WR_FLUSH_ERR, "flushed"},
      {IBV_WC_REM_INV_REQ_ERR, "invalid request"},
      {IBV_WC_REM_ACCESS_ERR, "remote access error"},
      {IBV_WC_RETRY_EXC_ERR, "retries exhausted"},
      {IBV_WC_RNR_RETRY_EXC_ERR, "RNR retries exhausted"}};
  return names.contains(status) ? names.at(status) : "an error";
}

}  // extern "C"
}  // namespace wharf::softnic
