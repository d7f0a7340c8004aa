#include "client/libfabric/completion_queue.h"

#include <sched.h>
#include <sys/epoll.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <utility>

#include "client/libfabric/endpoint.h"
#include "transport/os/spinner.h"

namespace wharf::libfabric {
namespace {

constexpr uint32_t kBusyReadsPerProgress = 16;

// How long a blocking read polls before it sleeps.
constexpr Duration kSpin = std::chrono::microseconds(50);

// Of the queues that this thread has read empty, the last that had something before. Only compared.
thread_local const CompletionQueue* last_active = nullptr;

CompletionQueue& Self(fid_cq* self) { return static_cast<CompletionQueue&>(*self); }

// Zero for an unknown format.
size_t EntryBytes(fi_cq_format format) {
  switch (format) {
    case FI_CQ_FORMAT_CONTEXT:
      return sizeof(fi_cq_entry);
    case FI_CQ_FORMAT_MSG:
      return sizeof(fi_cq_msg_entry);
    case FI_CQ_FORMAT_DATA:
      return sizeof(fi_cq_data_entry);
    case FI_CQ_FORMAT_TAGGED:
      return sizeof(fi_cq_tagged_entry);
    default:
      return 0;
  }
}

// A threshold, the one kind of condition, is a hint.
fi_ops_cq queue_table = {
    .size = sizeof queue_table,
    .read = [](fid_cq* self, auto... rest) { return Self(self).Read(rest..., nullptr); },
    .readfrom = [](fid_cq* self, auto... rest) { return Self(self).Read(rest...); },
    .readerr = [](fid_cq* self, fi_cq_err_entry* error,
                  uint64_t /*flags*/) { return Self(self).ReadError(*error); },
    .sread = [](fid_cq* self, void* entries, size_t count, const void* /*condition*/,
                int timeout_ms) { return Self(self).Await(entries, count, nullptr, timeout_ms); },
    .sreadfrom =
        [](fid_cq* self, void* entries, size_t count, fi_addr_t* sources, const void* /*condition*/,
           int timeout_ms) { return Self(self).Await(entries, count, sources, timeout_ms); },
    .signal = [](fid_cq* self) { return Self(self).Signal(); },
    .strerror = [](fid_cq* /*self*/, int status, const void* /*data*/, char* buffer,
                   size_t capacity) { return DescribeError(status, buffer, capacity); },
};

}  // namespace

[[gnu::noinline]] void Pace(bool restarts) {
  thread_local Spinner spinner;
  if (restarts) {
    spinner.Reset();
  }
  // It advises sleep on a crowded core, but these calls must not block.
  if (!spinner.Spin(Duration::max())) {
    sched_yield();
  }
}

int CompletionQueue::Open(fid_domain* domain, fi_cq_attr* attributes, fid_cq** out, void* context) {
  if (attributes->format == FI_CQ_FORMAT_UNSPEC) {
    attributes->format = FI_CQ_FORMAT_CONTEXT;
  }
  const size_t entry_bytes = EntryBytes(attributes->format);
  const fi_wait_obj wait = attributes->wait_obj;
  const bool waits = wait == FI_WAIT_UNSPEC || wait == FI_WAIT_FD || wait == FI_WAIT_YIELD;
  if (entry_bytes == 0 || (!waits && wait != FI_WAIT_NONE) ||
      (attributes->flags & ~FI_AFFINITY) != 0) {
    return -FI_ENOSYS;
  }
  auto& owner = static_cast<Domain&>(*domain);
  return owner.Enter([&] {
    std::unique_ptr<CompletionQueue> queue(new CompletionQueue(owner, entry_bytes, context));
    if (waits) {
      queue->waiting_ = {.epoll = Fd(epoll_create1(EPOLL_CLOEXEC)), .wakeup = {}};
      if (!queue->Watch(queue->waiting_->wakeup.fd())) {
        return -FI_EMFILE;
      }
    }
    ++owner.users;
    *out = queue.release();
    return 0;
  });
}

CompletionQueue::CompletionQueue(Domain& domain, size_t entry_bytes, void* context)
    : fid_cq{MakeDescriptor<CompletionQueue>(FI_CLASS_CQ, context), &queue_table},
      domain(domain),
      entry_bytes_(entry_bytes),
      // Open MPI reads tagged entries into one static array, and reads again from within a handler
      // whose send answers -FI_EAGAIN. It would lose the rest of a batch.
      batch_limit_(entry_bytes == sizeof(fi_cq_tagged_entry) ? 1 : SIZE_MAX) {}

int CompletionQueue::Close() {
  return domain.Enter([&] {
    if (!endpoints_.empty()) {
      return -FI_EBUSY;
    }
    std::erase(domain.awaited, this);
    --domain.users;
    return 0;
  });
}

int CompletionQueue::Control(int command, void* argument) {
  if (command == FI_GETWAITOBJ) {
    *static_cast<fi_wait_obj*>(argument) = waiting_ ? FI_WAIT_FD : FI_WAIT_NONE;
    return 0;
  }
  if (command == FI_GETWAIT && waiting_) {
    *static_cast<int*>(argument) = waiting_->epoll.get();
    return 0;
  }
  return command == FI_GETWAIT ? -FI_ENODATA : -FI_ENOSYS;
}

bool CompletionQueue::Watch(int fd) {
  epoll_event event{.events = EPOLLIN, .data = {}};
  return epoll_ctl(waiting_->epoll.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

bool CompletionQueue::Attach(Endpoint& endpoint) {
  if (std::ranges::count(endpoints_, &endpoint) != 0) {
    return true;
  }
  endpoints_.reserve(endpoints_.size() + 1);
  if (waiting_ && !Watch(wharf_worker_fd(endpoint.worker()))) {
    return false;
  }
  endpoints_.push_back(&endpoint);
  return true;
}

void CompletionQueue::Detach(Endpoint& endpoint) {
  if (std::erase(endpoints_, &endpoint) != 0 && waiting_) {
    epoll_ctl(waiting_->epoll.get(), EPOLL_CTL_DEL, wharf_worker_fd(endpoint.worker()), nullptr);
  }
}

ssize_t CompletionQueue::Read(void* entries, size_t count, fi_addr_t* sources) {
  std::optional<bool> idle_after_work;
  const ssize_t result = domain.Enter([&]() -> ssize_t {
    // Open MPI reads until there is no more, and only then acts on what it got. To look at the
    // rings again so soon would put a cache miss before each reply.
    if (just_polled_ && empty() && count != 0) {
      just_polled_ = false;
      return -FI_EAGAIN;
    }
    const ssize_t taken = Take(entries, count, sources, ShouldLinger());
    if (taken != -FI_EAGAIN) {
      idle_reads_ = 0;
    } else {
      idle_after_work = idle_reads_++ == 0;
    }
    return taken;
  });
  if (idle_after_work) {
    last_active = *idle_after_work ? this : last_active;
    Pace(/*restarts=*/*idle_after_work);
  }
  return result;
}

// A thread that comes back to the queue that it has just emptied, and has found nothing elsewhere,
// is probably waiting for a reply. It sees that a fifth sooner in libwharf's loop than in its own.
inline bool CompletionQueue::ShouldLinger() const {
  return idle_reads_ == 1 && last_active == this && endpoints_.size() == 1 && !domain.locks();
}

[[gnu::always_inline]] inline ssize_t CompletionQueue::Take(void* entries, size_t count,
                                                            fi_addr_t* sources, bool lingers) {
  if (!sleepers_.empty()) [[unlikely]] {
    EndOwnSleep();
  }
  int error = 0;
  // A queue may never be found empty.
  if (!empty() && ++busy_reads_ % kBusyReadsPerProgress == 0) {
    error = ProgressAll(/*lingers=*/false);
  }
  output_ = {static_cast<std::byte*>(entries), sources, std::min(count, batch_limit_), 0};
  if (empty() || count == 0) {
    error = ProgressAll(lingers);
    just_polled_ = output_.stored != 0 && count > batch_limit_;
  }
  const ssize_t result = output_.stored != 0 ? output_.stored
                         : !empty()          ? TakeKept()
                         : error != 0        ? error
                                             : -FI_EAGAIN;
  output_.room = 0;
  return result;
}

inline int CompletionQueue::ProgressAll(bool lingers) {
  for (Endpoint* endpoint : endpoints_) {
    if (const int error = Guarded([&] { return endpoint->Progress(lingers); }); error != 0) {
      return error;
    }
  }
  return 0;
}

[[gnu::noinline]] void CompletionQueue::Keep(Completion completion) {
  output_.room = 0;  // Nothing overtakes it.
  completions_.push_back(completion);
}

[[gnu::noinline]] ssize_t CompletionQueue::TakeKept() {
  if (completions_[next_].status != WHARF_OK) {
    return -FI_EAVAIL;
  }
  while (output_.room != 0 && !empty() && completions_[next_].status == WHARF_OK) {
    Emit(completions_[next_++]);
  }
  DropTaken();
  return output_.stored;
}

// Only once they are half of all, so that each completion is moved once at most on average.
inline void CompletionQueue::DropTaken() {
  if (empty()) {
    next_ = 0;
    completions_.clear();
  } else if (2 * next_ >= completions_.size()) {
    const auto taken = static_cast<ptrdiff_t>(std::exchange(next_, 0));
    completions_.erase(completions_.begin(), completions_.begin() + taken);
  }
}

ssize_t CompletionQueue::ReadError(fi_cq_err_entry& error) {
  return domain.Enter([&]() -> ssize_t {
    if (empty() || completions_[next_].status == WHARF_OK) {
      return -FI_EAGAIN;
    }
    const Completion& failed = completions_[next_++];
    std::memcpy(&error, &failed.entry, sizeof failed.entry);
    error.olen = failed.truncated_bytes;
    error.err = ErrorOf(failed.status);
    error.prov_errno = failed.status;
    // A buffer that the caller offers stays its own.
    if (std::exchange(error.err_data_size, 0) == 0) {
      error.err_data = nullptr;
    }
    DropTaken();
    return 1;
  });
}

ssize_t CompletionQueue::Await(void* entries, size_t count, fi_addr_t* sources, int timeout_ms) {
  if (!waiting_) {
    return -FI_ENOSYS;
  }
  const TimePoint deadline =
      timeout_ms < 0 ? TimePoint::max() : Clock::now() + std::chrono::milliseconds(timeout_ms);
  const uint64_t answered = signals_answered_;
  for (Spinner spinner;;) {
    const ssize_t result =
        domain.Enter([&] { return Take(entries, count, sources, /*lingers=*/false); });
    if (result != -FI_EAGAIN || (timeout_ms >= 0 && Clock::now() >= deadline)) {
      return result;
    }
    if (const uint64_t signals = signals_; signals != answered) {
      signals_answered_ = signals;
      return result;
    }
    if (spinner.Spin(kSpin)) {
      continue;
    }
    if (domain.Enter([&] { return BeginSleep(); }) == 0) {
      // BeginSleep() may have cleared the wake-up of a signal that came since the check above.
      if (signals_ == answered) {
        wharf::Await(waiting_->epoll.get(), POLLIN, deadline);
      }
      domain.Enter([&] { return EndSleep(); });
    }
    spinner.Reset();
  }
}

int CompletionQueue::TryWait() {
  if (!waiting_) {
    return -FI_EINVAL;
  }
  return domain.Enter([&] {
    EndOwnSleep();
    sleepers_.reserve(sleepers_.size() + 1);
    just_polled_ = false;
    const int result = BeginSleep();
    if (result == 0) {
      sleepers_.push_back(std::this_thread::get_id());
    }
    return result;
  });
}

int CompletionQueue::Signal() {
  if (!waiting_) {
    return -FI_ENOSYS;
  }
  ++signals_;
  waiting_->wakeup.Signal();
  return 0;
}

bool CompletionQueue::Arm() {
  return empty() && std::ranges::all_of(endpoints_, [](const Endpoint* endpoint) {
           return wharf_arm(endpoint->worker()) == WHARF_OK;
         });
}

void CompletionQueue::ArmOrWake() {
  if (!Arm()) {
    waiting_->wakeup.Signal();
  }
}

int CompletionQueue::BeginSleep() {
  // Another sleeper may not have seen its wake-up yet.
  if (std::ranges::count(domain.awaited, this) == 0) {
    waiting_->wakeup.Clear();
  }
  if (!Arm()) {
    return -FI_EAGAIN;
  }
  domain.awaited.push_back(this);
  return 0;
}

[[gnu::noinline]] void CompletionQueue::EndOwnSleep() {
  if (std::erase(sleepers_, std::this_thread::get_id()) != 0) {
    EndSleep();
  }
}

[[gnu::noinline]] int CompletionQueue::EndSleep() {
  domain.awaited.erase(std::ranges::find(domain.awaited, this));
  return 0;
}

}  // namespace wharf::libfabric
