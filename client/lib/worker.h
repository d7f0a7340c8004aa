#ifndef WHARF_CLIENT_LIB_WORKER_H_
#define WHARF_CLIENT_LIB_WORKER_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "client/lib/channel_table.h"
#include "client/lib/client.h"
#include "client/lib/connector.h"
#include "client/lib/copier.h"
#include "client/lib/endpoint_table.h"
#include "client/lib/event_queue.h"
#include "client/lib/exports.h"
#include "client/lib/inbox.h"
#include "client/lib/locator.h"
#include "client/lib/operation.h"
#include "client/lib/port.h"
#include "client/lib/staging.h"
#include "transport/os/event_loop.h"
#include "transport/os/spinner.h"
#include "transport/os/wakeup.h"

namespace wharf::client {

struct WorkerOptions {
  std::optional<Duration> spin;  // Default: the node's policy.
  size_t max_unexpected_bytes = 0;
};

// One thread's whole state, and the loop that drives it. The parts reach each other through it.
// They are destroyed bottom-up: each may refer to those above it.
struct Worker {
  // Throws Failure.
  Worker(Client& client, WorkerPapers papers, WorkerAttachment attachment,
         const WorkerOptions& options);
  // Returns once nothing can touch the buffers of pending operations.
  ~Worker();

  WorkerSegment& segment() const { return papers.segment.As<WorkerSegment>(); }

  int Progress(std::span<wharf_event_t> output);
  int Wait(std::span<wharf_event_t> output, Duration timeout);
  // Returns false if there is work.
  bool ArmDescriptor();
  void Wake();

  Client& client;
  const std::string address;
  const WorkerPapers papers;
  Connection connection;
  EventLoop loop;
  DuplexSet duplexes{loop};
  DaemonPort daemon;
  EventQueue events;
  Locator locator{client.gpu_driver(), client.ranges(), segment().memory_cache_is_off};
  Copier copier;
  // Two pools, since sinks wait on senders, which must be able to stage whatever happens.
  StagingPool outgoing_staging{connection};
  StagingPool sink_staging{connection};
  CreditPool credit_pool;
  List<Channel, Stalled> stalled_channels;
  ChannelTable channels{*this};
  EndpointTable endpoints{segment().endpoints};
  Connector connector{*this};
  Exports exports{*this};
  Inbox inbox;
  Operations operations{*this};
  uint64_t bulk_bytes_copied = 0;
  std::string why_staged;  // Of the last wharf_memory_query().

 private:
  // Keeps a descriptor of the worker's own from staying readable.
  struct Drainer final : Watcher {
    void OnReady(uint32_t epoll_events) override;
    int fd = -1;
  };

  int Poll(std::span<wharf_event_t> output, TimePoint now);
  void CheckDescriptors(TimePoint now);
  Duration registration_idle() const;
  bool PumpStalled();
  std::optional<TimePoint> Arm();
  void Sleep(TimePoint deadline);

  const std::optional<Duration> spin_;
  Spinner spinner_;
  bool worked_ = false;
  bool armed_ = false;
  uint32_t polls_ = 0;
  TimePoint last_check_;

  std::atomic<bool> woken_ = false;
  Wakeup wakeup_;
  Fd timer_;  // For an application that sleeps on the descriptor.
  Drainer wakeup_drainer_;
  Drainer timer_drainer_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_WORKER_H_
