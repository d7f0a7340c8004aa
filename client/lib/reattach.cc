// A worker's way back to a daemon that was started after the last was lost.
#include <algorithm>
#include <chrono>
#include <utility>

#include "client/lib/port.h"
#include "client/lib/worker.h"
#include "proto/status.h"

namespace wharf::client {
namespace {

constexpr Duration kReturnPause = std::chrono::milliseconds(100);

}  // namespace

void DaemonPort::ReturnIfDue() {
  if (Clock::now() < next_try_) {
    return;
  }
  next_try_ = Clock::now() + kReturnPause;
  if (!worker_.outgoing_staging.Forget() || !worker_.sink_staging.Forget()) {
    return;
  }
  WorkerSegment& segment = worker_.segment();
  segment.to_daemon.Reset();
  segment.to_worker.Reset();
  segment.released = 0;
  ChannelId highest = 0;
  for (const Channel* channel : worker_.channels.all()) {
    highest = std::max(highest, channel->id());
  }
  try {
    WorkerAttachment given = worker_.client.AttachWorker(worker_.papers, highest);
    Restart(RingProducer(segment.to_daemon), RingConsumer(segment.to_worker),
            std::move(given.doorbell));
    worker_.connection.Replace(std::move(given.connection));
  } catch (const Failure&) {
    return;
  }
  lost_ = false;
  next_try_ = TimePoint::max();
  worker_.connector.OnDaemonBack();
  worker_.events.Push(MakeEvent(WHARF_EVENT_DAEMON_BACK, WHARF_OK, nullptr, 0));
}

void Connector::OnDaemonBack() {
  routes_.clear();
  for (auto& [id, listener] : listeners_) {
    try {
      if (!listener.lost) {
        worker_.connection.Call(wire::Listen{id}, {.text = listener.name});
      }
    } catch (const Failure& failure) {
      if (failure.status() != WHARF_ERR_DAEMON_LOST) {
        listener.lost = true;
        worker_.events.Push(
            MakeEvent(WHARF_EVENT_LISTENER_LOST, failure.status(), listener.context, 0));
      }
    }
  }
}

}  // namespace wharf::client
