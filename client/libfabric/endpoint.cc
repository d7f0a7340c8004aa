#include "client/libfabric/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>

#include <array>
#include <memory>

#include "client/libfabric/transfers.h"

namespace wharf::libfabric {
namespace {

constexpr int kEventsPerProgress = 16;

fi_ops_ep endpoint_table = {
    .size = sizeof endpoint_table,
    .cancel = [](fid* self, void* context) { return As<Endpoint>(self).Cancel(context); },
    .getopt = [](auto...) { return -FI_ENOPROTOOPT; },
    .setopt = [](auto...) { return -FI_ENOPROTOOPT; },
    .tx_ctx = Unsupported,
    .rx_ctx = Unsupported,
    .rx_size_left = Unsupported,
    .tx_size_left = Unsupported,
};

fi_ops_cm connection_table = {
    .size = sizeof connection_table,
    .setname = Unsupported,
    .getname =
        [](fid* self, void* name, size_t* length) {
          return As<Endpoint>(self).name().CopyTo(name, *length) ? 0 : -FI_ETOOSMALL;
        },
    .getpeer = Unsupported,
    .connect = Unsupported,
    .listen = Unsupported,
    .accept = Unsupported,
    .reject = Unsupported,
    .shutdown = Unsupported,
    .join = Unsupported,
};

fi_ops_collective collective_table = {
    .size = sizeof collective_table,
    .barrier = Unsupported,
    .broadcast = Unsupported,
    .alltoall = Unsupported,
    .allreduce = Unsupported,
    .allgather = Unsupported,
    .reduce_scatter = Unsupported,
    .reduce = Unsupported,
    .scatter = Unsupported,
    .gather = Unsupported,
    .msg = Unsupported,
    .barrier2 = Unsupported,
};

// Names a new worker, or returns why it cannot send in this class. The daemon checks the class of
// a connect before it looks for the worker, and in all likelihood none has this id.
int FindName(wharf_worker_t* worker, const char* traffic_class, Name& name) {
  constexpr const char* kWhat = "opening an endpoint";
  const wharf_connect_options_t options = {
      .size = sizeof options, .traffic_class = traffic_class, .context = nullptr};
  wharf_endpoint_t probe = 0;
  wharf_event_t ended{};
  int result = wharf_connect(worker, "@1", &options, &probe);
  if (result == WHARF_PENDING) {
    result = wharf_wait(worker, &ended, 1, WHARF_FOREVER);
  }
  if (result < 0) {
    return Failed(kWhat, static_cast<wharf_status_t>(result));
  }
  const wharf_endpoint_info_t info = Query(worker, probe);
  if (info.status != WHARF_ERR_UNKNOWN_NAME) {
    LogWarning(kWhat, info.error);
    return info.status < 0 ? -ErrorOf(info.status) : -FI_EIO;
  }
  const std::optional<Name> made = Name::Make(wharf_worker_address(worker), info.traffic_class);
  wharf_close(worker, probe, WHARF_CLOSE_FORCE, nullptr);
  if (!made) {
    LogWarning(kWhat, "the node's address and the class exceed 55 bytes");
    return -FI_EINVAL;
  }
  name = *made;
  return 0;
}

}  // namespace

int Endpoint::Open(fid_domain* domain, fi_info* info, fid_ep** out, void* context) {
  if (const char* unmet = FindUnmet(*info)) {
    LogWarning("not offered", unmet);
    return -FI_EINVAL;
  }
  auto& owner = static_cast<Domain&>(*domain);
  const uint32_t tclass = info->tx_attr->tclass;
  const char* traffic_class = ClassFor(tclass != FI_TC_UNSPEC ? tclass : owner.tclass());
  if (traffic_class == nullptr) {
    LogWarning("not offered", "the domain's tclass");
    return -FI_EINVAL;
  }
  const size_t buffered = info->rx_attr->total_buffered_recv;
  return owner.Enter([&] {
    std::unique_ptr<Endpoint> endpoint(new Endpoint(owner, *info, context));
    wharf_worker_t*& worker = endpoint->worker_;
    if (const int error =
            owner.CreateWorker(buffered != 0 ? buffered : kDefaultUnexpectedBytes, worker)) {
      return error;
    }
    if (const int error = FindName(worker, traffic_class, endpoint->name_)) {
      owner.DestroyWorker(worker);
      return error;
    }
    *out = endpoint.release();
    return 0;
  });
}

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : fid_ep{MakeDescriptor<Endpoint>(FI_CLASS_EP, context),
             &endpoint_table,
             &connection_table,
             &message_table,
             &rma_table,
             &tagged_table,
             &atomic_table,
             &collective_table},
      domain_(domain),
      caps_(info.caps),
      tx_{.default_flags = info.tx_attr->op_flags},
      rx_{.default_flags = info.rx_attr->op_flags} {}

int Endpoint::Close() {
  return domain_.Enter([&] {
    for (CompletionQueue* queue : {tx_.queue, rx_.queue}) {
      if (queue != nullptr) {
        queue->Detach(*this);
      }
    }
    peers_.reset();
    domain_.DestroyWorker(worker_);
    return 0;
  });
}

int Endpoint::Bind(::fid* other, uint64_t flags) {
  return domain_.Enter([&] {
    if (tx_.enabled || rx_.enabled) {
      return -FI_EOPBADSTATE;
    }
    switch (other->fclass) {
      case FI_CLASS_CQ:
        return BindQueue(As<CompletionQueue>(other), flags);
      case FI_CLASS_AV:
        if (peers_ || &As<AddressVector>(other).domain != &domain_) {
          return -FI_EINVAL;
        }
        peers_.emplace(As<AddressVector>(other), worker_, name_.traffic_class());
        return 0;
      case FI_CLASS_EQ:
        return 0;  // There is never an event for it.
      default:
        return -FI_EINVAL;
    }
  });
}

int Endpoint::BindQueue(CompletionQueue& queue, uint64_t flags) {
  const bool transmits = (flags & FI_TRANSMIT) != 0;
  const bool receives = (flags & FI_RECV) != 0;
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 ||
      !(transmits || receives)) {
    return -FI_EBADFLAGS;
  }
  if (&queue.domain != &domain_ || (transmits && tx_.queue != nullptr) ||
      (receives && rx_.queue != nullptr)) {
    return -FI_EINVAL;
  }
  if (!queue.Attach(*this)) {
    return -FI_ENOSPC;
  }
  for (Side* side : {transmits ? &tx_ : nullptr, receives ? &rx_ : nullptr}) {
    if (side != nullptr) {
      side->queue = &queue;
      side->forced_flags = (flags & FI_SELECTIVE_COMPLETION) != 0 ? 0 : FI_COMPLETION;
      side->default_flags |= side->forced_flags;
    }
  }
  return 0;
}

int Endpoint::Control(int command, void* /*argument*/) {
  return command == FI_ENABLE ? domain_.Enter([&] { return Enable(); }) : -FI_ENOSYS;
}

int Endpoint::Enable() {
  if (!peers_) {
    return -FI_ENOAV;
  }
  tx_.enabled = tx_.queue != nullptr;
  rx_.enabled = rx_.queue != nullptr;
  return tx_.enabled || rx_.enabled ? 0 : -FI_ENOCQ;
}

ssize_t Endpoint::Cancel(void* context) {
  return domain_.Enter([&]() -> ssize_t {
    for (Request& request : requests_.all()) {
      if ((request.flags & FI_RECV) != 0 && request.context == context &&
          wharf_cancel(worker_, &request) == WHARF_OK) {
        return 0;
      }
    }
    return -FI_ENOENT;
  });
}

// Some programs take -FI_EAGAIN from an idle endpoint for an error. So the first transmission to a
// peer waits a little for the daemons, which usually answer within a round trip.
[[gnu::noinline]] wharf_status_t Endpoint::Meet(Peers::Direction direction, fi_addr_t address) {
  const wharf_status_t status = peers_->Pair(direction, address);
  if (status == WHARF_OK && direction == Peers::Direction::kTo) {
    const TimePoint deadline = Clock::now() + patience_;
    const wharf_endpoint_t peer = peers_->Find(direction, address);
    wharf_event_t event{};
    while (patience_ > Duration::zero() && peers_->IsOpening(peer) &&
           HandleAll(&event, wharf_wait(worker_, &event, 1, patience_.count())) == 0) {
      patience_ = deadline - Clock::now();
    }
  }
  return status;
}

// Progress is what ends a shortage, and not every program reads its queue between two tries.
[[gnu::noinline]] ssize_t Endpoint::Refuse(wharf_status_t status, fi_addr_t address) {
  // Nothing was ever sent, so a later try may as well succeed.
  if (status == WHARF_ERR_UNREACHABLE) {
    peers_->ForgetEnded(address);
  }
  if (status != WHARF_WOULD_BLOCK) {
    LogWarning("starting an operation", wharf_status_string(status));
    return -ErrorOf(status);
  }
  const int error = Progress();
  return error != 0 ? error : -FI_EAGAIN;
}

[[gnu::flatten]] int Endpoint::Progress(bool lingers) {
  std::array<wharf_event_t, kEventsPerProgress> events;
  // The shortest wait ends when libwharf first looks at the clock, and so never sleeps.
  const int count = lingers ? wharf_wait(worker_, events.data(), kEventsPerProgress, 1)
                            : wharf_progress(worker_, events.data(), kEventsPerProgress);
  return HandleAll(events.data(), count);
}

// `count` is what libwharf returned.
int Endpoint::HandleAll(const wharf_event_t* events, int count) {
  if (count < 0) [[unlikely]] {
    return Failed("making progress", static_cast<wharf_status_t>(count));
  }
  for (const wharf_event_t& event : std::span(events, static_cast<size_t>(count))) {
    if (event.type == WHARF_EVENT_RECEIVE) [[likely]] {
      Complete(*static_cast<Request*>(event.context), event);
    } else {
      Handle(event);
    }
  }
  return 0;
}

[[gnu::noinline]] void Endpoint::Handle(const wharf_event_t& event) {
  switch (event.type) {
    case WHARF_EVENT_SEND:
    case WHARF_EVENT_PUT:
    case WHARF_EVENT_GET:
    case WHARF_EVENT_ATOMIC:
      return Complete(*static_cast<Request*>(event.context), event);
    case WHARF_EVENT_NOTIFICATION:
      if (rx_.enabled) {
        rx_.queue->Add(Arrival(event, nullptr, FI_RMA | FI_REMOTE_WRITE));
      }
      return;
    case WHARF_EVENT_PAIRED:
      if (peers_) {
        peers_->OnPaired(event.endpoint);
      }
      return;
    case WHARF_EVENT_ENDED:
      if (peers_) {
        peers_->OnEnded(event.endpoint);
      }
      return;
    default:
      return;
  }
}

void Endpoint::Departed(CompletionQueue& queue, void* context, uint64_t flags,
                        wharf_status_t status) {
  queue.Add({.entry = {context, flags & kKindFlags, 0, nullptr, 0, 0}, .status = status});
}

Completion Endpoint::Arrival(const wharf_event_t& event, void* context, uint64_t flags) {
  flags |= (event.flags & WHARF_EVENT_HAS_IMMEDIATE) != 0 ? FI_REMOTE_CQ_DATA : 0;
  return {
      .entry = {context, flags, event.length, nullptr, event.immediate, event.tag & ~kUntagged},
      .source = (caps_ & FI_SOURCE) != 0 ? peers_->AddressOf(event.endpoint) : FI_ADDR_NOTAVAIL,
      .status = event.status,
  };
}

void Endpoint::Complete(Request& request, const wharf_event_t& event) {
  const uint64_t kind = request.flags & kKindFlags;
  if ((request.flags & FI_COMPLETION) == 0 && event.status == WHARF_OK) {
    // Only an error is reported unasked.
  } else if ((kind & FI_RECV) == 0) {
    Departed(*tx_.queue, request.context, kind, event.status);
  } else if (event.status != WHARF_ERR_TRUNCATED) [[likely]] {
    rx_.queue->Add(Arrival(event, request.context, kind));
  } else {
    Completion truncated = Arrival(event, request.context, kind);
    truncated.entry.len = request.capacity;
    truncated.truncated_bytes = event.length - request.capacity;
    rx_.queue->Add(truncated);
  }
  requests_.Give(request);
}

}  // namespace wharf::libfabric
