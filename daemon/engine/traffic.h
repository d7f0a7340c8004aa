// Clients' traffic through the daemon, added up in four ways.
#ifndef WHARF_DAEMON_ENGINE_TRAFFIC_H_
#define WHARF_DAEMON_ENGINE_TRAFFIC_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

namespace wharf::daemon {

enum Axis : uint8_t { kByClass, kByTenant, kByClient, kByPeer };
template <typename T>
using PerAxis = std::array<T, kByPeer + 1>;

enum Wait : uint8_t { kCredit, kRateLimit, kScheduler, kRetransmission };
inline constexpr std::array kWaitNames = {"credit", "rate_limit", "scheduler", "retransmission"};

struct Tally {
  Tally& operator+=(const Tally& other) {
    bytes_sent += other.bytes_sent;
    bytes_received += other.bytes_received;
    queued_byte_seconds += other.queued_byte_seconds;
    queued_bytes += other.queued_bytes;
    for (size_t i = 0; i < waiting.size(); ++i) {
      waiting[i] += other.waiting[i];
    }
    return *this;
  }

  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  // The integral of `queued_bytes`. Over `bytes_sent`, it is the mean delay, by Little's law.
  double queued_byte_seconds = 0;
  // These two are as of now. The second counts pairs of a client and a link.
  uint64_t queued_bytes = 0;
  std::array<uint32_t, kWaitNames.size()> waiting{};
};

// Since the daemon started. A client is listed while it has a channel.
using TrafficReport = PerAxis<std::map<std::string, Tally>>;

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_TRAFFIC_H_
