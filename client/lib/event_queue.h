#ifndef WHARF_CLIENT_LIB_EVENT_QUEUE_H_
#define WHARF_CLIENT_LIB_EVENT_QUEUE_H_

#include <algorithm>
#include <deque>
#include <span>

#include "wharf/wharf.h"

namespace wharf::client {

inline wharf_event_t MakeEvent(wharf_event_type_t type, wharf_status_t status, void* context,
                               wharf_endpoint_t endpoint) {
  wharf_event_t event{};
  event.type = static_cast<uint16_t>(type);
  event.status = status;
  event.context = context;
  event.endpoint = endpoint;
  return event;
}

// During a progress call, events go straight into the caller's array. The rest wait here.
class EventQueue {
 public:
  void Open(std::span<wharf_event_t> output) {
    begin_ = next_ = output.data();
    end_ = begin_ + output.size();
    for (; !waiting_.empty() && !output_is_full(); waiting_.pop_front()) {
      *next_++ = waiting_.front();
    }
  }
  // Returns how many were stored.
  int Close() {
    end_ = next_;
    return static_cast<int>(next_ - begin_);
  }

  size_t output_room() const { return static_cast<size_t>(end_ - next_); }
  bool output_is_full() const { return next_ == end_; }
  bool has_output() const { return next_ != begin_; }
  bool has_waiting() const { return !waiting_.empty(); }

  // Whether a put on this endpoint has failed, and the application has not been told yet.
  bool HoldsFailedPut(wharf_endpoint_t endpoint) const {
    return may_hold_failure_ &&
           std::ranges::any_of(waiting_, [endpoint](const wharf_event_t& event) {
             return event.type == WHARF_EVENT_PUT && event.status != WHARF_OK &&
                    event.endpoint == endpoint;
           });
  }

  void Push(const wharf_event_t& event) {
    may_hold_failure_ = (may_hold_failure_ && has_waiting()) || event.status != WHARF_OK;
    Add() = event;
  }
  // The next event, for the caller to assign.
  wharf_event_t& Add() { return output_is_full() ? AddWaiting() : *next_++; }

 private:
  [[gnu::noinline]] wharf_event_t& AddWaiting() { return waiting_.emplace_back(); }

  wharf_event_t* begin_ = nullptr;
  wharf_event_t* next_ = nullptr;
  wharf_event_t* end_ = nullptr;
  std::deque<wharf_event_t> waiting_;
  bool may_hold_failure_ = false;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_EVENT_QUEUE_H_
