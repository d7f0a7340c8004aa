// The verbs of completion queues and receive queues.
#include "tests/softnic/queues.h"

namespace wharf::softnic {

void AddCompletion(ibv_cq* cq, Completion completion) {
  Cq& queue = *static_cast<Cq*>(cq);
  if (queue.completions.size() >= static_cast<size_t>(cq->cqe)) {
    WorldOf(cq->context).Violation("a CQ overflows");
    RaiseAsyncEvent(cq->context, {.element = {.cq = cq}, .event_type = IBV_EVENT_CQ_ERR});
    return;
  }
  queue.completions.push_back(std::move(completion));
  if (std::exchange(queue.armed, false) && cq->channel != nullptr) {
    static_cast<Channel*>(cq->channel)->events.Push(cq);
  }
}

int PollCq(ibv_cq* cq, int capacity, ibv_wc* entries) {
  const auto lock = Lock(cq->context);
  std::deque<Completion>& completions = static_cast<Cq*>(cq)->completions;
  int count = 0;
  for (; count < capacity && !completions.empty(); ++count, completions.pop_front()) {
    entries[count] = completions.front().entry;
    NicOf(cq->context).qps.at(entries[count].qp_num)->slots_used -= completions.front().held.slots;
  }
  return count;
}

int ArmCq(ibv_cq* cq, int /*solicited_only*/) {
  const auto lock = Lock(cq->context);
  static_cast<Cq*>(cq)->armed = true;
  return 0;
}

int PostReceives(const ibv_pd* pd, ReceiveQueue& queue, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  for (; chain != nullptr; chain = chain->next) {
    if (chain->num_sge != 1 || queue.posted.size() == queue.capacity) {
      *refused = chain;
      return chain->num_sge != 1 ? EINVAL : ENOMEM;
    }
    const ibv_sge& piece = *chain->sg_list;
    Mr* mr = FindMr(pd, piece.lkey, piece.addr, piece.length, IBV_ACCESS_LOCAL_WRITE);
    queue.posted.push_back(
        {.id = chain->wr_id,
         .memory = mr != nullptr ? RangeOf(*mr, piece.addr, piece.length) : std::span<std::byte>(),
         .of_mr = Use(mr)});
  }
  return 0;
}

int PostSharedReceive(ibv_srq* srq, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  const auto lock = Lock(srq->context);
  return PostReceives(srq->pd, static_cast<Srq*>(srq)->queue, chain, refused);
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const auto lock = Lock(context);
  auto* channel = new Channel();
  channel->context = context;
  channel->fd = channel->events.ready.fd();
  channel->of_context = Use(static_cast<Context*>(context));
  return channel;
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  const auto lock = Lock(channel->context);
  return Destroy(NicOf(channel->context), static_cast<Channel*>(channel), "a completion channel");
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int /*comp_vector*/) {
  const auto lock = Lock(context);
  const int error = World::InjectedError(NicOf(context), __func__);
  if (error != 0 || cqe < 1 || cqe > kMaxCqEntries) {
    return FailWith<ibv_cq>(error != 0 ? error : EINVAL);
  }
  auto* cq = new Cq();
  cq->context = context;
  cq->channel = channel;
  cq->cq_context = cq_context;
  cq->cqe = cqe;
  cq->of_context = Use(static_cast<Context*>(context));
  cq->of_channel = Use(static_cast<Channel*>(channel));
  return cq;
}

int ibv_destroy_cq(ibv_cq* cq) {
  const auto lock = Lock(cq->context);
  if (static_cast<Cq*>(cq)->unacknowledged_events != 0) {
    WorldOf(cq->context).Violation("destroying a CQ waits for ever for an unacknowledged event");
  }
  if (cq->channel != nullptr) {
    static_cast<Channel*>(cq->channel)->events.EraseIf([&](ibv_cq* other) { return other == cq; });
  }
  return Destroy(NicOf(cq->context), static_cast<Cq*>(cq), "a CQ");
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  const auto lock = Lock(channel->context);
  const int result = static_cast<Channel*>(channel)->events.Pop(*cq);
  if (result == 0) {
    *cq_context = (*cq)->cq_context;
    ++static_cast<Cq*>(*cq)->unacknowledged_events;
  }
  return result;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  const auto lock = Lock(cq->context);
  static_cast<Cq*>(cq)->unacknowledged_events -= nevents;
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  const auto lock = Lock(pd->context);
  if (NicOf(pd->context).kind == Kind::kEfa) {
    return FailWith<ibv_srq>(EOPNOTSUPP);
  }
  if (srq_init_attr->attr.max_wr > kMaxQueueEntries || srq_init_attr->attr.max_sge > 1) {
    return FailWith<ibv_srq>(EINVAL);
  }
  auto* srq = new Srq();
  srq->context = pd->context;
  srq->pd = pd;
  srq->of_pd = Use(static_cast<Pd*>(pd));
  srq->queue.capacity = srq_init_attr->attr.max_wr;
  return srq;
}

int ibv_destroy_srq(ibv_srq* srq) {
  const auto lock = Lock(srq->context);
  return Destroy(NicOf(srq->context), static_cast<Srq*>(srq), "an SRQ");
}

}  // extern "C"
}  // namespace wharf::softnic
