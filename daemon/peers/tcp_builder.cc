#include "daemon/peers/tcp_builder.h"

#include <utility>

#include "transport/tcp/lane_port.h"
#include "transport/tcp/tcp_lane.h"

namespace wharf::daemon {
namespace {

LaneOrError LaneOver(absl::StatusOr<Fd> socket, const LaneTerms& terms) {
  if (!socket.ok()) {
    return socket.status();
  }
  return tcp::CreateLane(*std::move(socket), terms.traffic_class.dscp);
}

class TcpBuilder final : public LaneBuilder {
 public:
  explicit TcpBuilder(NodeAddress address) : address_(std::move(address)) {}

  std::vector<std::string> names() const override { return {"tcp"}; }

  absl::Status Listen() override {
    auto port = tcp::LanePort::Open(address_.host, address_.port, kHandshakeTimeout);
    if (!port.ok()) {
      return port.status();
    }
    port_ = *std::move(port);
    return absl::OkStatus();
  }

  void StopListening() override { port_.reset(); }

  std::shared_ptr<void> Advertise(peer::Hello&, const std::string&) const override {
    return nullptr;
  }

  LaneOrError Dial(const peer::Welcome& welcome, const LaneTerms& terms, OutgoingCall&) override {
    return LaneOver(tcp::ConnectToLanePort(
                        welcome.node().host(), static_cast<uint16_t>(welcome.tcp_port()),
                        welcome.secret(), terms.traffic_class.dscp, terms.deadline, terms.stop),
                    terms);
  }

  LaneOrError Accept(const peer::Hello&, peer::AcceptorStep& step, const LaneTerms& terms,
                     IncomingCall& call) override {
    tcp::LanePort::Expectation expectation(*port_, step.welcome().secret());
    step.mutable_welcome()->set_tcp_port(address_.port);
    if (!call.Send(step)) {
      return DialerLeft();
    }
    return LaneOver(expectation.Await(terms.deadline, terms.stop), terms);
  }

 private:
  const NodeAddress address_;
  std::unique_ptr<tcp::LanePort> port_;
};

}  // namespace

std::unique_ptr<LaneBuilder> CreateTcpBuilder(NodeAddress lane_address) {
  return std::make_unique<TcpBuilder>(std::move(lane_address));
}

}  // namespace wharf::daemon
