#include "tests/support/driver.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <stdexcept>
#include <string>

#include "tests/support/bytes.h"
#include "tests/support/gpu.h"

void PrintTo(wharf_status_t status, std::ostream* out) {
  *out << wharf_status_string(status) << " (" << static_cast<int>(status) << ")";
}

namespace wharf::test {
namespace {

// Polling first and sleeping later takes the workers through both ways of finding work.
constexpr int kIdleTurnsBeforeSleep = 64;
// A condition can also turn true without waking any worker.
constexpr int kSleepMilliseconds = 1;

}  // namespace

void Driver::Until(const std::function<bool()>& condition, Caller caller) {
  const TimePoint deadline = After(Clock::now(), patience_);
  int idle_turns = 0;
  while (!condition()) {
    if (CoarseNow() >= deadline) {
      throw std::runtime_error(std::string("timed out at ") + caller.file_name() + ":" +
                               std::to_string(caller.line()));
    }
    if (++idle_turns > kIdleTurnsBeforeSleep) {
      SleepUntilWork();
    }
    idle_turns = Turn() ? 0 : idle_turns;
  }
}

bool Driver::Turn() {
  bool any = false;
  for (TestWorker* worker : workers_) {
    any |= !worker->away_ && worker->Turn();
  }
  return any;
}

void Driver::AwaitAllResults(Caller caller) {
  const auto idle = [](const TestWorker* worker) { return worker->pending_.empty(); };
  Until([&] { return std::ranges::all_of(workers_, idle); }, caller);
}

void Driver::SleepUntilWork() const {
  std::vector<pollfd> descriptors;
  for (TestWorker* worker : workers_) {
    if (worker->away_) {
      continue;
    }
    if (worker->worker_.Arm() != WHARF_OK) {
      return;
    }
    descriptors.push_back({.fd = worker->worker_.fd(), .events = POLLIN, .revents = 0});
  }
  poll(descriptors.data(), descriptors.size(), kSleepMilliseconds);
}

const Event& Operation::Await(Caller caller) const {
  driver_->Until([this] { return done(); }, caller);
  return *record_->event;
}

Memory OwnMemory() { return UsesGpu() ? Memory::kDevice : Memory::kHeap; }

std::ostream& operator<<(std::ostream& out, Memory memory) {
  constexpr const char* kNames[] = {"heap", "region", "device", "managed", "pinned"};
  return out << kNames[static_cast<size_t>(memory)];
}

MutableBytes TestClient::Zeroed(size_t length, Memory memory) {
  if (memory == Memory::kHeap) {
    return heap_.emplace_back(length);
  }
  const size_t allocated = std::max<size_t>(length, 1);
  if (memory == Memory::kRegion) {
    return regions_.emplace_back(AllocateRegion(allocated)).bytes().first(length);
  }
  const CudaDevice& gpu = CudaDevice::First();
  if (memory == Memory::kManaged) {
    from_gpu_.push_back(AllocateManaged(allocated));
  } else {
    from_gpu_.push_back(memory == Memory::kPinned ? gpu.AllocatePinned(allocated)
                                                  : gpu.Allocate(allocated));
  }
  const MutableBytes bytes(from_gpu_.back().get(), length);
  Erase(bytes);
  return bytes;
}

MutableBytes TestClient::Filled(size_t length, Memory memory) {
  static std::atomic<uint64_t> next_seed = 0;
  const MutableBytes bytes = Zeroed(length, memory);
  FillPattern(bytes, next_seed++);
  return bytes;
}

TestWorker::TestWorker(Driver& driver, const Client& client, const WorkerOptions& options)
    : driver_(driver), worker_(client.CreateWorker(options)) {
  driver_.workers_.push_back(this);
}

TestWorker::~TestWorker() { std::erase(driver_.workers_, this); }

Operation TestWorker::Try(const Call& call) {
  Operation::Record& record = records_.emplace_back();
  record.returned = call(&record);
  if (record.returned == WHARF_PENDING) {
    pending_.insert(&record);
  } else {
    record.event = Event{};
    record.event->status = record.returned;
  }
  return {driver_, record};
}

Operation TestWorker::Start(const Call& call, Caller caller) {
  for (;;) {
    const Operation operation = Try(call);
    if (operation.returned() != WHARF_WOULD_BLOCK) {
      return operation;
    }
    const uint64_t seen = invitations_to_retry_;
    driver_.Until([&] { return invitations_to_retry_ != seen; }, caller);
  }
}

Operation TestWorker::Receive(Match match, MutableBytes buffer) {
  return Try([&](void* context) { return worker_.Receive(match, buffer, context); });
}

Operation TestWorker::ReceiveParts(Match match, Parts parts) {
  return Try([&](void* context) { return worker_.ReceiveParts(match, parts, context); });
}

Operation TestWorker::ReceiveClaimed(Message& message, MutableBytes buffer) {
  return Try([&](void* context) { return message.Receive(buffer, context); });
}

Operation TestWorker::Borrow(Match match) {
  return Try([&](void* context) { return worker_.Borrow(match, context); });
}

Handle TestWorker::Export(MutableBytes range, uint32_t rights) {
  Handle handle = {};
  Check(wharf_export(get(), range.data(), range.size(), rights, &handle));
  return handle;
}

Operation TestWorker::Revoke(const Handle& handle) {
  return Start([&](void* context) { return wharf_revoke(get(), &handle, context); });
}

Event TestWorker::AwaitMessage(Match match, Caller caller) {
  std::optional<Event> found;
  driver_.Until([&] { return (found = worker_.Probe(match)).has_value(); }, caller);
  return *found;
}

std::optional<Event> TestWorker::TakeNews(wharf_event_type_t type, wharf_endpoint_t endpoint) {
  const auto found = std::ranges::find_if(news_, [&](const Event& event) {
    return event.type == type && (endpoint == WHARF_ANY_ENDPOINT || event.endpoint == endpoint);
  });
  if (found == news_.end()) {
    return std::nullopt;
  }
  const Event event = *found;
  news_.erase(found);
  return event;
}

Event TestWorker::AwaitNews(wharf_event_type_t type, wharf_endpoint_t endpoint, Caller caller) {
  std::optional<Event> news;
  driver_.Until([&] { return (news = TakeNews(type, endpoint)).has_value(); }, caller);
  return *news;
}

bool TestWorker::Turn() {
  std::array<Event, 16> storage;
  const std::span<Event> events = worker_.Progress(storage);
  for (const Event& event : events) {
    if (event.type < WHARF_EVENT_CONNECT_REQUEST) {
      RecordResult(event);
      continue;
    }
    news_.push_back(event);
    if (event.type == WHARF_EVENT_WRITABLE || event.type == WHARF_EVENT_CONNECTED ||
        event.type == WHARF_EVENT_ENDED) {
      ++invitations_to_retry_;
    }
  }
  return !events.empty();
}

void TestWorker::RecordResult(const Event& event) {
  const bool of_wrapper_destructor = event.context == nullptr && (event.type == WHARF_EVENT_CLOSE ||
                                                                  event.type == WHARF_EVENT_REVOKE);
  if (pending_.erase(event.context) == 1) {
    static_cast<Operation::Record*>(event.context)->event = event;
  } else if (!of_wrapper_destructor) {
    ADD_FAILURE() << "a result of type " << event.type
                  << " for no pending operation: " << testing::PrintToString(event.status);
  }
}

}  // namespace wharf::test
