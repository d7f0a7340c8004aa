#ifndef WHARF_TESTS_SOFTNIC_PACKET_H_
#define WHARF_TESTS_SOFTNIC_PACKET_H_

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace wharf::softnic {

using Ip = uint32_t;  // In host order.
using Mac = uint64_t;

// A send is one packet, and a read or write is one for each piece of this size.
inline constexpr size_t kMaxPacketBytes = size_t{32} << 10;

// Where packets go. It is fixed when its AH is made or its QP connected.
struct Route {
  Ip source = 0;
  Ip destination = 0;
  Mac mac = 0;
  uint8_t traffic_class = 0;

  bool operator==(const Route&) const = default;
};

enum class Service : uint8_t { kRc, kUd, kSrd, kDci, kDct };

enum class Opcode : uint8_t { kSend, kWrite, kRead, kAcknowledge, kReadResponse, kNotReady, kNak };

struct Header {
  Route route;
  Mac source_mac = 0;
  Service service = Service::kRc;  // Of the QP that sent it.
  Opcode opcode = Opcode::kSend;
  uint32_t source_qp = 0;
  uint32_t destination_qp = 0;
  uint64_t key = 0;  // The Q_Key or DC key.
  uint16_t stream = 0;
  uint64_t connection = 0;  // A DCI's. Later ones have higher numbers.
  uint64_t psn = 0;
  uint64_t remote_address = 0;
  uint32_t remote_key = 0;
  uint32_t length = 0;
  ibv_wc_status status = IBV_WC_SUCCESS;  // A NAK's.
};

struct Packet {
  Header header;
  std::vector<std::byte> payload{};
};

}  // namespace wharf::softnic

#endif  // WHARF_TESTS_SOFTNIC_PACKET_H_
