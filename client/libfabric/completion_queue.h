#ifndef WHARF_CLIENT_LIBFABRIC_COMPLETION_QUEUE_H_
#define WHARF_CLIENT_LIBFABRIC_COMPLETION_QUEUE_H_

#include <rdma/fi_eq.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <thread>
#include <vector>

#include "client/libfabric/domain.h"
#include "transport/os/clock.h"
#include "transport/os/fd.h"
#include "transport/os/wakeup.h"
#include "wharf/wharf.h"

namespace wharf::libfabric {

class Endpoint;

struct Completion {
  fi_cq_tagged_entry entry{};  // Every other format is a prefix of this one.
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  wharf_status_t status = WHARF_OK;
  size_t truncated_bytes = 0;
};

// For a call that answers -FI_EAGAIN, and so will be repeated. Yields now and then, and every time
// if the thread shares its core. The first after some work `restarts` the wait.
void Pace(bool restarts);

// Successes and errors, in one order. It grows as needed, and reading it empty makes progress.
class CompletionQueue final : public fid_cq {
 public:
  using Base = fid_cq;

  static int Open(fid_domain* domain, fi_cq_attr* attributes, fid_cq** out, void* context);
  int Close();
  int Control(int command, void* argument);

  // `sources` may be null.
  ssize_t Read(void* entries, size_t count, fi_addr_t* sources);
  ssize_t ReadError(fi_cq_err_entry& error);
  // Waits for ever if the timeout is negative.
  ssize_t Await(void* entries, size_t count, fi_addr_t* sources, int timeout_ms);
  int TryWait();
  int Signal();

  // ---- Inside Domain::Enter().

  // During a read, successes go straight into the caller's array. The rest wait here.
  [[gnu::always_inline]] void Add(const Completion& completion) {
    if (output_.room != 0 && completion.status == WHARF_OK) {
      Emit(completion);
    } else {
      Keep(completion);
    }
  }
  // Both may be repeated. Attach() returns false if the worker's descriptor cannot be watched.
  bool Attach(Endpoint& endpoint);
  void Detach(Endpoint& endpoint);
  void ArmOrWake();

  Domain& domain;

 private:
  struct Waiting {
    Fd epoll;  // Of `wakeup` and the workers.
    Wakeup wakeup;
  };

  struct Output {
    std::byte* entries = nullptr;
    fi_addr_t* sources = nullptr;
    size_t room = 0;
    ssize_t stored = 0;
  };

  CompletionQueue(Domain& domain, size_t entry_bytes, void* context);
  bool empty() const { return next_ == completions_.size(); }
  bool Watch(int fd);
  void Emit(const Completion& completion);
  void Keep(Completion completion);
  bool ShouldLinger() const;
  ssize_t Take(void* entries, size_t count, fi_addr_t* sources, bool lingers);
  int ProgressAll(bool lingers);
  ssize_t TakeKept();
  void DropTaken();
  bool Arm();
  int BeginSleep();
  int EndSleep();
  void EndOwnSleep();

  const size_t entry_bytes_;
  const size_t batch_limit_;
  Output output_;  // It has room only inside Take().
  std::vector<Completion> completions_;
  size_t next_ = 0;
  uint32_t busy_reads_ = 0;   // That found something without polling.
  uint64_t idle_reads_ = 0;   // That polled in vain, since the last that found something.
  bool just_polled_ = false;  // With success, and no read has found the queue empty since.
  std::vector<Endpoint*> endpoints_;

  std::optional<Waiting> waiting_;
  std::vector<std::thread::id> sleepers_;  // Each from its TryWait() to its own next read.
  // A signal ends the waits that are under way, or else the next.
  std::atomic<uint64_t> signals_ = 0;
  std::atomic<uint64_t> signals_answered_ = 0;
};

// Copies of a constant size, so that the entry need not be built in memory first.
[[gnu::always_inline]] inline void CompletionQueue::Emit(const Completion& completion) {
  std::byte* entry = output_.entries;
  if (entry_bytes_ == sizeof(fi_cq_tagged_entry)) {
    std::memcpy(entry, &completion.entry, sizeof(fi_cq_tagged_entry));
  } else if (entry_bytes_ == sizeof(fi_cq_entry)) {
    std::memcpy(entry, &completion.entry, sizeof(fi_cq_entry));
  } else if (entry_bytes_ == sizeof(fi_cq_msg_entry)) {
    std::memcpy(entry, &completion.entry, sizeof(fi_cq_msg_entry));
  } else {
    std::memcpy(entry, &completion.entry, sizeof(fi_cq_data_entry));
  }
  output_.entries = entry + entry_bytes_;
  if (output_.sources != nullptr) {
    *output_.sources++ = completion.source;
  }
  --output_.room;
  ++output_.stored;
}

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_COMPLETION_QUEUE_H_
