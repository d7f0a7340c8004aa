#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "proto/address.h"
#include "tests/support/ports.h"
#include "tests/transport/contract/lane_contract.h"
#include "transport/tcp/lane_port.h"
#include "transport/tcp/socket.h"
#include "transport/tcp/stream_parser.h"
#include "transport/tcp/tcp_lane.h"

namespace wharf::test {
namespace {

using tcp::BytesOf;
using tcp::ItemKind;
using tcp::LanePort;

TimePoint Deadline() { return Clock::now() + kPatience; }

bool AwaitReadable(const Fd& socket) {
  pollfd readable{.fd = socket.get(), .events = POLLIN, .revents = 0};
  return poll(&readable, 1, tcp::MillisecondsUntil(Deadline())) == 1;
}

std::pair<Fd, Fd> ConnectedSockets(const std::string& host = "127.0.0.1") {
  const Fd listener = tcp::Listen(host, 0).value();
  const uint16_t port = NodeAddress::Parse(tcp::LocalAddress(listener))->port;
  Fd near = tcp::Connect(host, port, 0, Deadline(), {}).value();
  EXPECT_TRUE(AwaitReadable(listener));
  return {std::move(near), Fd(accept(listener.get(), nullptr, nullptr))};
}

void Write(const Fd& socket, std::span<const std::byte> bytes) {
  ASSERT_EQ(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

struct TcpBed : LaneBed {
  void Connect(LaneEnd& a, LaneEnd& b) override {
    auto [near, far] = ConnectedSockets();
    a.lane = tcp::CreateLane(std::move(near), 0).value();
    b.lane = tcp::CreateLane(std::move(far), 0).value();
  }
};

INSTANTIATE_TEST_SUITE_P(Tcp, LaneContract, testing::Values(&MakeBed<TcpBed>));

// The ToS byte or traffic class of a socket in a lane with DSCP 37.
int MarkOn(const std::string& host, int level, int option) {
  auto [near, far] = ConnectedSockets(host);
  const int socket = near.get();
  const std::unique_ptr<Lane> lane = tcp::CreateLane(std::move(near), 37).value();
  int mark = 0;
  socklen_t size = sizeof mark;
  getsockopt(socket, level, option, &mark, &size);
  return mark;
}

TEST(TcpLaneTest, MarksIpv4) { EXPECT_EQ(MarkOn("127.0.0.1", IPPROTO_IP, IP_TOS), 0x94); }

TEST(TcpLaneTest, MarksIpv6) {
  if (!tcp::Listen("::1", 0).ok()) {
    GTEST_SKIP() << "no IPv6 loopback";
  }
  EXPECT_EQ(MarkOn("::1", IPPROTO_IPV6, IPV6_TCLASS), 0x94);
}

TEST(TcpLaneTest, ABadKindOrLengthIsDataLoss) {
  for (const tcp::Prefix prefix :
       {tcp::Prefix{ItemKind{7}, 0}, tcp::Prefix{ItemKind::kFrame, kMaxFrameBytes + 1},
        tcp::Prefix{ItemKind::kChunk, kMaxChunkBytes + 1}}) {
    auto [near, far] = ConnectedSockets();
    EventLoop loop;
    LaneEnd end;
    end.lane = tcp::CreateLane(std::move(near), 0).value();
    end.Start(loop);
    Write(far, BytesOf(prefix));
    ASSERT_TRUE(RunUntil(loop, [&] { return end.error.has_value(); }));
    EXPECT_EQ(end.error->code(), absl::StatusCode::kDataLoss);
  }
}

TEST(TcpLaneTest, WhatAPeerSentBeforeClosingArrivesBeforeTheError) {
  EventLoop loop;
  LaneEnd a;
  LaneEnd b;
  TcpBed().Connect(a, b);
  a.Start(loop);
  b.Start(loop);
  b.Send(RandomBytes(100, 0));
  b.Destroy();
  a.Send(RandomBytes(1, 0));
  a.Send(RandomBytes(1, 0));
  ASSERT_TRUE(RunUntil(loop, [&] { return a.error.has_value(); }));
  EXPECT_EQ(a.frames, std::vector(1, RandomBytes(100, 0)));
}

TEST(StreamParserTest, TheStreamCanBeCutAnywhere) {
  const Bytes body = RandomBytes(21, 0);
  Bytes stream;
  const auto append = [&](const auto& header) {
    std::ranges::copy(BytesOf(header), std::back_inserter(stream));
    std::ranges::copy(body, std::back_inserter(stream));
  };
  append(tcp::Prefix{ItemKind::kFrame, 21});
  append(tcp::ChunkHeader{{ItemKind::kChunk, 21}, 5});
  append(tcp::ChunkHeader{{ItemKind::kChunk, 21}, 6});  // Discarded.
  append(tcp::Prefix{ItemKind::kFrame, 21});

  for (size_t step = 1; step <= stream.size(); ++step) {
    Bytes landed(body.size());
    LaneEnd end;
    end.destinations[5] = landed;
    tcp::StreamParser parser;
    parser.set_receiver(&end);
    for (size_t at = 0; at < stream.size(); at += step) {
      const auto part = std::span(stream).subspan(at, std::min(step, stream.size() - at));
      ASSERT_EQ(parser.Parse(part), absl::OkStatus());
      parser.Trim();
    }
    EXPECT_EQ(end.frames, std::vector(2, body)) << step;
    EXPECT_EQ(end.chunks, (std::vector<uint64_t>{5, 6})) << step;
    EXPECT_EQ(landed, body) << step;
  }
}

class LanePortTest : public testing::Test {
 protected:
  static constexpr uint64_t kSecret = 0x1234;

  void Open(Duration proof_timeout) {
    port_ = LanePort::Open(address_.host, address_.port, proof_timeout).value();
  }
  Fd ConnectSilently() const {
    return tcp::Connect(address_.host, address_.port, 0, Deadline(), {}).value();
  }
  Fd Prove(uint64_t secret) const {
    return tcp::ConnectToLanePort(address_.host, address_.port, secret, 0, Deadline(), {}).value();
  }
  static bool IsDropped(const Fd& socket) {
    char byte = 0;
    return AwaitReadable(socket) && recv(socket.get(), &byte, 1, 0) <= 0;
  }

  PortPair ports_;
  NodeAddress address_ = *NodeAddress::Parse(ports_.address());
  std::unique_ptr<LanePort> port_;
};

TEST_F(LanePortTest, AWrongSecretIsDroppedAndTheRightOneKeepsWhatFollowsIt) {
  Open(Duration::max());
  LanePort::Expectation expectation(*port_, kSecret);
  EXPECT_TRUE(IsDropped(Prove(kSecret + 1)));

  const Fd near = Prove(kSecret);
  Write(near, BytesOf('x'));
  const Fd far = expectation.Await(Deadline(), {}).value();
  char byte = 0;
  ASSERT_TRUE(AwaitReadable(far));
  ASSERT_EQ(recv(far.get(), &byte, 1, 0), 1);
  EXPECT_EQ(byte, 'x');
}

TEST_F(LanePortTest, ASecretIsUselessAfterItsHandshake) {
  Open(Duration::max());
  EXPECT_FALSE(LanePort::Expectation(*port_, kSecret).Await(Clock::now(), {}).ok());
  EXPECT_TRUE(IsDropped(Prove(kSecret)));
}

TEST_F(LanePortTest, ASilentConnectionTimesOut) {
  Open(std::chrono::milliseconds(20));
  EXPECT_TRUE(IsDropped(ConnectSilently()));
}

TEST_F(LanePortTest, SilentConnectionsAreBoundedAndKeepNobodyOut) {
  Open(Duration::max());
  std::vector<Fd> silent(LanePort::kMaxStrangers + 1);
  std::ranges::generate(silent, [&] { return ConnectSilently(); });
  EXPECT_TRUE(IsDropped(silent.front()));

  LanePort::Expectation expectation(*port_, kSecret);
  const Fd near = Prove(kSecret);
  EXPECT_EQ(expectation.Await(Deadline(), {}).status(), absl::OkStatus());
}

}  // namespace
}  // namespace wharf::test
