// Drives several workers from one thread, and holds each to the rule on results: a pending
// operation gets exactly one event, and any other gets none.
#ifndef WHARF_TESTS_SUPPORT_DRIVER_H_
#define WHARF_TESTS_SUPPORT_DRIVER_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <source_location>
#include <unordered_set>
#include <vector>

#include "tests/support/node.h"
#include "tests/support/patience.h"
#include "wharf/wharf.hpp"

void PrintTo(wharf_status_t status, std::ostream* out);

namespace wharf::test {

// The line that a timeout is blamed on.
using Caller = std::source_location;

class TestWorker;

class Driver {
 public:
  // Makes progress on every worker that is not away, until the condition holds. Throws on timeout.
  void Until(const std::function<bool()>& condition, Caller caller = Caller::current());
  // Makes progress once. Returns whether there was an event.
  bool Turn();
  void AwaitAllResults(Caller caller = Caller::current());
  void set_patience(Duration patience) { patience_ = patience; }

 private:
  friend class TestWorker;

  void SleepUntilWork() const;

  std::vector<TestWorker*> workers_;
  Duration patience_ = kPatience;
};

// The result of one call, whether the call returned it or an event brings it.
class Operation {
 public:
  struct Record {
    Status returned = WHARF_OK;
    std::optional<Event> event;
  };

  Operation(Driver& driver, Record& record) : driver_(&driver), record_(&record) {}

  Status returned() const { return record_->returned; }
  bool done() const { return record_->event.has_value(); }
  void* context() const { return record_; }
  // Where the call returned the result, only `status` is set.
  const Event& Await(Caller caller = Caller::current()) const;
  Status Result(Caller caller = Caller::current()) const { return Await(caller).status; }

 private:
  Driver* driver_;
  Record* record_;
};

enum class Memory { kHeap, kRegion, kDevice, kManaged, kPinned };
// What an application allocates for itself: device memory if UsesGpu(), else the heap.
Memory OwnMemory();
inline constexpr Memory kHostMemories[] = {Memory::kHeap, Memory::kRegion};
inline const Memory kMemories[] = {OwnMemory(), Memory::kRegion};
std::ostream& operator<<(std::ostream& out, Memory memory);

// A client that owns its buffers, so that they outlive the operations of a test that fails.
class TestClient : public Client {
 public:
  explicit TestClient(const std::string& runtime_dir) : Client({.runtime_dir = runtime_dir}) {}
  explicit TestClient(const Node& node, bool announces_all = false)
      : Client({.runtime_dir = node.runtime_dir(), .announces_all = announces_all}) {}

  MutableBytes Zeroed(size_t length, Memory memory = OwnMemory());
  // Each with a pattern of its own.
  MutableBytes Filled(size_t length, Memory memory = OwnMemory());

 private:
  std::vector<std::vector<std::byte>> heap_;
  std::vector<std::shared_ptr<std::byte>> from_gpu_;
  std::vector<Region> regions_;
};

class TestWorker {
 public:
  // Makes one libwharf call with the given context.
  using Call = std::function<Status(void* context)>;

  TestWorker(Driver& driver, const Client& client, const WorkerOptions& options = {});
  TestWorker(const TestWorker&) = delete;
  TestWorker& operator=(const TestWorker&) = delete;
  ~TestWorker();

  Worker* operator->() { return &worker_; }
  wharf_worker_t* get() const { return worker_.get(); }
  Driver& driver() const { return driver_; }
  // A worker that is away makes no progress, like one whose process is busy elsewhere.
  void set_away(bool away) { away_ = away; }

  Operation Try(const Call& call);
  // Answers WHARF_WOULD_BLOCK by trying again, but only after an event that invites it.
  Operation Start(const Call& call, Caller caller = Caller::current());

  Operation Receive(Match match, MutableBytes buffer);
  Operation ReceiveParts(Match match, Parts parts);
  Operation ReceiveClaimed(Message& message, MutableBytes buffer);
  Operation Borrow(Match match);
  // Leaves the export in place until Revoke() or the worker's end.
  Handle Export(MutableBytes range, uint32_t rights = WHARF_READ | WHARF_WRITE | WHARF_ATOMIC);
  Operation Revoke(const Handle& handle);
  // Returns what a probe finds, once it finds anything.
  Event AwaitMessage(Match match, Caller caller = Caller::current());

  // News is any event but a result. These take the oldest of a type out of those seen so far.
  std::optional<Event> TakeNews(wharf_event_type_t type,
                                wharf_endpoint_t endpoint = WHARF_ANY_ENDPOINT);
  Event AwaitNews(wharf_event_type_t type, wharf_endpoint_t endpoint = WHARF_ANY_ENDPOINT,
                  Caller caller = Caller::current());

 private:
  friend class Driver;

  // Returns whether there was an event.
  bool Turn();
  void RecordResult(const Event& event);

  Driver& driver_;
  std::deque<Operation::Record> records_;
  std::unordered_set<void*> pending_;
  std::deque<Event> news_;
  uint64_t invitations_to_retry_ = 0;
  bool away_ = false;
  Worker worker_;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_DRIVER_H_
