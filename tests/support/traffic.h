#ifndef WHARF_TESTS_SUPPORT_TRAFFIC_H_
#define WHARF_TESTS_SUPPORT_TRAFFIC_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "tests/support/driver.h"
#include "tests/support/test_endpoint.h"

namespace wharf::test {

// Keeps messages, puts, gets and atomics under way on a connection, all at once. Its methods throw
// if one fails, or if anything is lost, repeated, reordered or changed.
class Traffic {
 public:
  Traffic(Connection connection, TestClient& sender, TestClient& receiver, size_t large_bytes,
          uint64_t seed = 1);
  Traffic(const Traffic&) = delete;
  Traffic& operator=(const Traffic&) = delete;

  // Checks what has ended, and starts more. Never waits for a result.
  void Step();
  // Whether Step() has something to do.
  bool is_due() const;
  void RunUntil(const std::function<bool()>& condition, Caller caller = Caller::current());
  // Runs until each kind has had a whole round more.
  void RunRound(Caller caller = Caller::current());
  // Awaits and checks what is under way.
  void Finish();

  // Of the kind that has had the fewest.
  uint64_t rounds() const;

 private:
  struct Kind {
    void (Traffic::*start)(Kind&);
    std::vector<Operation> operations{};
    std::function<void()> check{};
    uint64_t rounds = 0;

    bool has_ended() const;
    void Check();
  };

  Bytes Sample(Bytes pattern, size_t length);
  void StartMessages(Kind& kind);
  void StartPut(Kind& kind);
  void StartGet(Kind& kind);
  void StartAtomics(Kind& kind);

  const Connection connection_;
  const size_t large_bytes_;
  std::mt19937_64 random_;

  std::array<Bytes, 2> sent_patterns_;   // On the heap, and in a region.
  std::array<MutableBytes, 2> inboxes_;  // The same.
  MutableBytes put_target_;
  MutableBytes get_source_;
  MutableBytes get_target_;
  Handle put_handle_;
  Handle get_handle_;
  Handle counter_handle_;
  MutableBytes previous_;  // What the atomics found.

  uint64_t messages_ = 0;
  uint64_t additions_ = 0;
  std::array<Kind, 4> kinds_{{{&Traffic::StartMessages},
                              {&Traffic::StartPut},
                              {&Traffic::StartGet},
                              {&Traffic::StartAtomics}}};
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_TRAFFIC_H_
