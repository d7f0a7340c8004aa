// A strict model of RDMA NICs and the network between them. It links in place of libibverbs,
// libmlx5 and libefa. docs/softnic.md says what it models.
#ifndef WHARF_TESTS_SOFTNIC_SOFTNIC_H_
#define WHARF_TESTS_SOFTNIC_SOFTNIC_H_

#include <infiniband/verbs.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "transport/os/clock.h"

namespace wharf::softnic {

enum class Kind {
  kRoce,                // RC and UD.
  kMlx5,                // Also DC, with streams.
  kMlx5WithoutStreams,  // Also DC.
  kEfa,                 // SRD and UD. No shared receive queue and no RDMA read.
};

struct NicOptions {
  Kind kind = Kind::kRoce;
  // IPv4 literals, each of which gets a GID.
  std::vector<std::string> addresses{};
  ibv_mtu mtu = IBV_MTU_4096;
};

struct NetworkOptions {
  uint64_t seed = 1;
  // If set, a thread runs the network by the system's clock, with no delays. If not, time moves
  // only in Advance(), and the same calls always have the same results.
  bool real_time = false;
  // With `real_time`: a directory through which the networks of several processes are one.
  std::string directory{};
  Duration latency = std::chrono::microseconds(1);
  uint64_t gigabits_per_second = 100;
  // Told of each misuse of a verb, and of each leak. The default prints it and aborts.
  std::function<void(const std::string&)> on_violation{};
};

// What befalls packets, each by itself.
struct Faults {
  double loss = 0;
  // These two affect UD alone. SRD is always reordered.
  double duplication = 0;
  double reordering = 0;
};

// A NIC's objects, and what it has sent.
struct Census {
  size_t rc_qps = 0;
  size_t datagram_qps = 0;  // UD and SRD.
  size_t dcis = 0;
  size_t dcts = 0;
  size_t ahs = 0;
  size_t mrs = 0;
  size_t most_rc_qps = 0;  // At one time.
  size_t most_dcis = 0;
  uint64_t ahs_created = 0;
  uint64_t probes = 0;  // That distrust a neighbour entry.
  uint64_t packets_sent = 0;
  uint64_t packets_to_wrong_mac = 0;
  uint64_t dscps_sent = 0;  // A bit for each.
};

class World;

// ibv_get_device_list() shows the NICs of the newest of these. Any thread may use it and the verbs.
// A NIC is named by its device, "soft0".
class Network {
 public:
  explicit Network(NetworkOptions options = {});
  // Whatever is still open has leaked.
  ~Network();

  std::string AddNic(const NicOptions& options);

  TimePoint now() const;
  // When something next happens by itself, or TimePoint::max().
  TimePoint next_event() const;
  // Also runs, at its start, all work that devices have offloaded.
  void Advance(Duration duration);

  void SetFaults(const Faults& faults);
  // An unplugged NIC neither sends nor receives, and nobody is told.
  void SetPlugged(const std::string& nic, bool plugged);
  // AHs and QPs keep the MAC that they were made with. If the change is announced, as by gratuitous
  // ARP, the other hosts learn of it; if not, only once they probe.
  void ChangeMac(const std::string& nic, bool announce);
  // Tells the NIC's host that its routes have changed. With `reroute`, so has every next hop.
  void ChangeRoutes(const std::string& nic, bool reroute);
  // From now on its host keeps its neighbour entries, however it is asked to check them.
  void IgnoreProbes(const std::string& nic);
  // For events of the port or the device. A port that reports an error is down until it is active.
  void RaiseEvent(const std::string& nic, ibv_event_type event);
  // As when its addresses are removed and added again: they get other indices.
  void MoveGids(const std::string& nic);
  void FailQp(const std::string& nic, uint32_t qp_number);
  // The next `times` calls of a verb that creates or modifies, such as "ibv_create_ah", fail.
  void FailVerb(const std::string& nic, const std::string& verb, int error, int times = 1);

  Census census(const std::string& nic) const;

 private:
  std::unique_ptr<World> world_;
};

}  // namespace wharf::softnic

#endif  // WHARF_TESTS_SOFTNIC_SOFTNIC_H_
