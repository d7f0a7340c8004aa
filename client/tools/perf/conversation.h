#ifndef WHARF_CLIENT_TOOLS_PERF_CONVERSATION_H_
#define WHARF_CLIENT_TOOLS_PERF_CONVERSATION_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <utility>

#include "client/tools/perf/plan.h"
#include "wharf/wharf.hpp"

namespace wharf::tools {

// The context of every operation. It must stay put until it is no longer pending.
struct Operation {
  bool pending = false;
  // Of a receive.
  uint64_t tag = 0;
  uint64_t length = 0;
};

// Thrown from any wait once another thread has woken the worker.
struct Interrupted : std::exception {};

// A worker that talks to one other, in straight-line code. Any failure throws.
class Conversation {
 public:
  // `failure` starts each error message.
  Conversation(Worker worker, std::string failure)
      : worker_(std::move(worker)), failure_(std::move(failure)) {}

  Worker& worker() { return worker_; }
  // The first endpoint that opened. All stay open for as long as the worker lives.
  EndpointRef peer() const { return peer_; }

  void AwaitEndpoints(uint64_t count) {
    while (open_endpoints_ < count) {
      Poll();
    }
  }

  void Await(const Operation& operation) {
    while (operation.pending) {
      Poll();
    }
  }

  void StartSend(EndpointRef to, uint64_t tag, Bytes data, Operation& operation) {
    while (!Started(to.Send(tag, data, &operation), operation)) {
      Poll();
    }
  }

  void StartReceive(uint64_t tag, MutableBytes buffer, Operation& operation) {
    Started(worker_.Receive(Tag(tag), buffer, &operation), operation);
  }

  void Send(uint64_t tag, Bytes data);
  void Receive(uint64_t tag, MutableBytes buffer);
  void Signal() { Send(kSignalTag, {}); }
  void AwaitSignal() { Receive(kSignalTag, {}); }

  // Keeps up to `window` operations in flight. `start(index, Operation*)` returns the library's
  // answer; `finish(index, const Operation&)` is called for each in order, once it is done.
  template <typename Start, typename Finish>
  void Pipeline(Phase phase, uint64_t window, Start start, Finish finish) {
    uint64_t started = phase.begin;
    for (uint64_t finished = phase.begin; finished < phase.end;) {
      for (const uint64_t limit = std::min(finished + window, phase.end); started < limit;
           ++started) {
        Operation& operation = InFlight(started);
        if (!Started(start(started, &operation), operation)) {
          break;
        }
      }
      position.store(started, std::memory_order_relaxed);
      if (finished == started || InFlight(finished).pending) {
        Poll();
      }
      for (; finished < started && !InFlight(finished).pending; ++finished) {
        finish(finished, InFlight(finished));
      }
    }
  }

  // Waits for a batch of events.
  void Poll() {
    const std::span<Event> events = worker_.Wait(events_);
    if (events.empty()) [[unlikely]] {
      throw Interrupted();
    }
    for (const Event& event : events) {
      if (event.context != nullptr && event.status == WHARF_OK) [[likely]] {
        *static_cast<Operation*>(event.context) = {.tag = event.tag, .length = event.length};
      } else {
        NoteNews(event);
      }
    }
  }

  // The number of the operation that the run has come to, for another thread to show.
  std::atomic<uint64_t> position = 0;

 private:
  Operation& InFlight(uint64_t index) { return in_flight_[index % kMaxWindow]; }

  // False if the operation would block.
  bool Started(Status status, Operation& operation) {
    if (status < 0) [[unlikely]] {
      Fail(worker_, peer_.id(), status, failure_);
    }
    operation.pending = status == WHARF_PENDING;
    return status != WHARF_WOULD_BLOCK;
  }

  void NoteNews(const Event& event);

  Worker worker_;
  EndpointRef peer_;
  uint64_t open_endpoints_ = 0;
  std::string failure_;
  std::array<Event, 64> events_ = {};
  std::array<Operation, kMaxWindow> in_flight_ = {};
};

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_CONVERSATION_H_
