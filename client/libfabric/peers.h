#ifndef WHARF_CLIENT_LIBFABRIC_PEERS_H_
#define WHARF_CLIENT_LIBFABRIC_PEERS_H_

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "client/libfabric/address_vector.h"
#include "wharf/wharf.h"

namespace wharf::libfabric {

// Between the addresses of a vector and one worker's paired endpoints, which are made on first use.
// Each side sends in its own class, so a peer in another class has an endpoint for each direction.
// An endpoint that has ended stays, and fails what uses it, until its address is removed
// or the peer is heard from again.
class Peers {
 public:
  enum class Direction : uint8_t { kTo, kFrom };

  Peers(AddressVector& addresses, wharf_worker_t* worker, std::string traffic_class);
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  // Zero until Pair() has succeeded.
  wharf_endpoint_t Find(Direction direction, fi_addr_t address) const {
    return address < routes_.size() ? routes_[address][static_cast<size_t>(direction)] : 0;
  }
  // With WHARF_OK, the endpoint may still be opening, or have ended.
  wharf_status_t Pair(Direction direction, fi_addr_t address);
  bool IsOpening(wharf_endpoint_t endpoint) const {
    return Query(worker_, endpoint).status == WHARF_PENDING;
  }
  // FI_ADDR_NOTAVAIL unless the peer is in the vector.
  fi_addr_t AddressOf(wharf_endpoint_t endpoint);

  void Forget(fi_addr_t address);
  // The next use of the address pairs afresh, in each direction that has ended.
  void ForgetEnded(fi_addr_t address);
  void OnPaired(wharf_endpoint_t endpoint);
  void OnEnded(wharf_endpoint_t endpoint);

 private:
  void Release(wharf_endpoint_t endpoint);
  void CloseIfDrained(wharf_endpoint_t endpoint);

  AddressVector& addresses_;
  wharf_worker_t* const worker_;
  const std::string traffic_class_;
  // By address and Direction. An endpoint that is in here has a context.
  std::vector<std::array<wharf_endpoint_t, 2>> routes_;
  std::unordered_map<wharf_endpoint_t, fi_addr_t> sources_;  // A cache.
  std::deque<wharf_endpoint_t> unused_;  // They have ended, and no address leads to them.
};

}  // namespace wharf::libfabric

#endif  // WHARF_CLIENT_LIBFABRIC_PEERS_H_
