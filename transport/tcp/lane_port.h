// How the two ends of a TCP lane find each other, once a handshake has given both a secret.
#ifndef WHARF_TRANSPORT_TCP_LANE_PORT_H_
#define WHARF_TRANSPORT_TCP_LANE_PORT_H_

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "transport/os/clock.h"
#include "transport/os/fd.h"
#include "transport/tcp/wire.h"

namespace wharf::tcp {

// Connects to a peer's LanePort and proves `secret`. Blocks.
absl::StatusOr<Fd> ConnectToLanePort(const std::string& host, uint16_t port, uint64_t secret,
                                     uint8_t dscp, TimePoint deadline, const std::stop_token& stop);

// Listens, on a thread of its own. Anyone can connect, so a connection is a stranger until it has
// proved a secret that is expected. Strangers are dropped without a word and delay nobody.
class LanePort {
 public:
  // With more strangers than this, the oldest goes.
  static constexpr size_t kMaxStrangers = 64;

  // While this lives, one connection can prove the secret. It must not outlive the port.
  class Expectation {
   public:
    Expectation(LanePort& port, uint64_t secret);
    Expectation(const Expectation&) = delete;
    Expectation& operator=(const Expectation&) = delete;
    ~Expectation();

    // Blocks.
    absl::StatusOr<Fd> Await(TimePoint deadline, const std::stop_token& stop);

   private:
    LanePort& port_;
    const uint64_t secret_;
  };

  // A stranger has `proof_timeout` to send its proof.
  static absl::StatusOr<std::unique_ptr<LanePort>> Open(const std::string& host, uint16_t port,
                                                        Duration proof_timeout);

 private:
  struct Stranger {
    Fd socket;  // Empty once dealt with.
    TimePoint deadline;
    Proof proof;
    size_t proof_bytes = 0;
  };

  LanePort(Fd listener, Duration proof_timeout);

  void Run(const std::stop_token& stop);
  void Accept();
  void ReadProof(Stranger& stranger);

  const Fd listener_;
  const Duration proof_timeout_;
  std::deque<Stranger> strangers_;  // Oldest first. The thread's own.

  std::mutex mutex_;
  std::condition_variable_any proved_;
  std::map<uint64_t, Fd> expected_;  // By secret; empty until proved.

  std::jthread thread_;
};

}  // namespace wharf::tcp

#endif  // WHARF_TRANSPORT_TCP_LANE_PORT_H_
