// What the data plane does when a lane breaks, or a client or a peer writes nonsense.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "daemon/data_plane/report_pacer.h"
#include "proto/attach_records.h"
#include "proto/peer_records.h"
#include "proto/runtime_dir.h"
#include "proto/segments.h"
#include "spdlog/spdlog.h"
#include "tests/daemon/data_plane/cluster.h"
#include "tests/support/bytes.h"
#include "tests/support/test_endpoint.h"
#include "transport/os/unix_socket.h"

namespace wharf::test {
namespace {

using testing::HasSubstr;

// Where this process maps the memfds of this name, by inode.
std::map<uint64_t, uintptr_t> Segments(const std::string& name) {
  std::map<uint64_t, uintptr_t> segments;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:" + name) != std::string::npos) {
      uintptr_t start = 0;
      uint64_t inode = 0;
      std::string skipped;
      std::istringstream(line) >> std::hex >> start >> skipped >> skipped >> skipped >> skipped >>
          std::dec >> inode;
      segments[inode] = start;
    }
  }
  return segments;
}

// Publishes records behind the library's back, in a ring that has not wrapped yet.
class Scribbler {
 public:
  explicit Scribbler(std::byte* ring) : next_(ring) {
    for (RecordHeader header; (header = CopyOut<RecordHeader>({next_, sizeof header})).length != 0;
         next_ += Footprint(header.length)) {
      channel_ = header.channel;
    }
  }

  ChannelId channel() const { return channel_; }
  void Publish(const OutgoingRecord& record) {
    record.WriteContents(next_);
    std::atomic_ref(*reinterpret_cast<uint64_t*>(next_)) = std::bit_cast<uint64_t>(record.header);
    next_ += Footprint(sizeof record.header + record.body.size() + record.payload.size());
  }

 private:
  std::byte* next_;
  ChannelId channel_ = 0;
};

class DataPlaneTest : public testing::Test {
 protected:
  DataPlaneTest() { spdlog::set_level(spdlog::level::err); }

  // Connects a worker of its own to `victim`, lets `scribble` at the ring that leads there, and
  // ends it. Returns how the victim's endpoint ended.
  wharf_endpoint_info_t Misbehave(TestWorker& victim,
                                  const std::function<void(Scribbler&)>& scribble) {
    const bool direct = &victim == &near_;
    const std::string name = direct ? "wharf-direct" : "wharf-worker";
    const auto others = Segments(name);
    std::optional<TestWorker> rogue(std::in_place, driver_, near_client_);
    const TestEndpoint in = Connect(*rogue, victim).in;
    auto own = Segments(name);
    std::erase_if(own, [&](const auto& segment) { return others.contains(segment.first); });
    const uintptr_t segment = own.begin()->second;
    Scribbler scribbler(direct
                            ? reinterpret_cast<DirectSegment*>(segment)->sides[0].ring.data.data()
                            : reinterpret_cast<WorkerSegment*>(segment)->to_daemon.data.data());
    scribble(scribbler);
    rogue.reset();
    in.AwaitEnd();
    return in.ref().Query();
  }

  void ExpectOthersUnharmed() {
    EXPECT_TRUE(CarriesMessages(bystanders_));
    EXPECT_EQ(cluster_.Counter(0, "lanes_started"), 1U);
    EXPECT_TRUE(Eventually([&] { return cluster_.Counter(0, "workers") == 1; }));
    EXPECT_TRUE(Eventually([&] { return cluster_.Counter(1, "channels") == 1; }));
  }

  Cluster cluster_;
  Driver driver_;
  Client near_client_{{.runtime_dir = cluster_.runtime_dir(0)}};
  Client far_client_{{.runtime_dir = cluster_.runtime_dir(1)}};
  TestWorker near_{driver_, near_client_};
  TestWorker far_{driver_, far_client_};
  const Connection bystanders_ = Connect(near_, far_);
};

TEST_F(DataPlaneTest, LosesAndRepeatsNothingWhenLanesAreCutUnderTraffic) {
  constexpr uint64_t kRounds = 25;
  const Region target = far_client_.AllocateRegion(6 * kMiB);
  const Handle handle = far_.Export(target.bytes());
  std::mt19937 random(1);
  for (uint64_t round = 0; round < kRounds; ++round) {
    const std::vector<std::byte> data = Pattern(1 + random() % (5 * kMiB), round);
    std::vector<std::byte> large(data.size());
    std::vector<std::byte> small(std::min<size_t>(data.size(), 9000));
    uint64_t previous = UINT64_MAX;
    const std::vector<Operation> operations = {
        bystanders_.in.Receive(1, large),
        bystanders_.in.Receive(1, small),
        bystanders_.out.Send(1, data),
        bystanders_.out.Send(1, Bytes(data).first(small.size())),
        bystanders_.out.Put(data, handle, 8),
        bystanders_.out.FetchAdd(handle, 0, 1, &previous),
    };
    const TimePoint cut_at = Clock::now() + std::chrono::microseconds(random() % 2000);
    driver_.Until([&] { return Clock::now() >= cut_at; });
    cluster_.CutLane();
    for (const Operation& operation : operations) {
      ASSERT_EQ(operation.Result(), WHARF_OK) << "round " << round;
    }
    ASSERT_TRUE(SameBytes(large, data));
    ASSERT_TRUE(SameBytes(small, Bytes(data).first(small.size())));
    ASSERT_TRUE(SameBytes(target.bytes().subspan(8, data.size()), data));
    ASSERT_EQ(previous, round);
  }
  EXPECT_GT(cluster_.Counter(0, "lanes_started"), kRounds / 2);
}

TEST_F(DataPlaneTest, ACorruptFrameEndsItsLinkByNameAndTheNextConnectWorks) {
  ASSERT_TRUE(cluster_.WriteIntoLane("these bytes are no frame"));
  EXPECT_EQ(bystanders_.in.AwaitEnd(), WHARF_ERR_PROTOCOL);
  EXPECT_THAT(bystanders_.in.ref().Query().error, HasSubstr("corrupt frame"));
  cluster_.CutLane();  // The cluster's own copy of the socket must not keep it open.
  EXPECT_LT(bystanders_.out.AwaitEnd(), WHARF_OK);
  EXPECT_TRUE(CarriesMessages(Connect(near_, far_)));
}

TEST_F(DataPlaneTest, AWrongLengthInItsRingEvictsOnlyThatWorker) {
  const auto info = Misbehave(far_, [](Scribbler& ring) {
    ring.Publish({{UINT16_MAX, RecordType::kMessage, 0, ring.channel()}, {}, {}});
  });
  EXPECT_EQ(info.status, WHARF_ERR_PROTOCOL);
  EXPECT_EQ(cluster_.Counter(0, "workers_evicted"), 1U);
  ExpectOthersUnharmed();
}

TEST_F(DataPlaneTest, TheEngineChecksCreditAgain) {
  const auto info = Misbehave(far_, [](Scribbler& ring) {
    const std::vector<std::byte> payload(kMaxPayloadBytes);
    for (int i = 0; i < 5; ++i) {
      ring.Publish(MakeRecord(ring.channel(), wire::Chunk{}, payload));
    }
  });
  EXPECT_EQ(info.status, WHARF_ERR_PROTOCOL);
  ExpectOthersUnharmed();
}

TEST_F(DataPlaneTest, AWorkerCannotPoseAsADaemon) {
  const auto info = Misbehave(
      far_, [](Scribbler& ring) { ring.Publish(MakeRecord(ring.channel(), wire::Credit{1})); });
  EXPECT_EQ(info.status, WHARF_ERR_PROTOCOL);
  ExpectOthersUnharmed();
}

TEST_F(DataPlaneTest, AWorkerCannotSendOnAnotherWorkersChannel) {
  Misbehave(far_, [](Scribbler& ring) {
    for (ChannelId other = 1; other < ring.channel(); ++other) {
      ring.Publish(MakeRecord(other, wire::Message{1, 0, 99}));
    }
  });
  ExpectOthersUnharmed();
  EXPECT_FALSE(far_->Probe({}).has_value());
}

// Each new channel brings credit of its own, and what it sent outlives it.
TEST_F(DataPlaneTest, SendersThatComeAndGoCannotFillAReceiverWithoutEnd) {
  const std::vector<std::byte> byte(1);
  Status status = WHARF_OK;
  int senders = 0;
  for (; status == WHARF_OK && senders < 1000; ++senders) {
    TestWorker sender(driver_, near_client_);
    const TestEndpoint out = StartConnect(sender, near_->address());
    status = out.AwaitConnected();
    while (out.ref().Send(1, byte) == WHARF_OK) {
    }
  }
  EXPECT_EQ(status, WHARF_ERR_LIMIT);
  EXPECT_LT(near_->Query().unexpected_bytes, 82 * kMiB);
}

TEST_F(DataPlaneTest, ACorruptDirectRingEndsOnlyItsChannelAndNamesTheCause) {
  const auto info = Misbehave(near_, [](Scribbler& ring) {
    ring.Publish(MakeRecord(0, wire::Message{/*endpoint=*/1, 0, 99}));  // The bystander's.
  });
  EXPECT_EQ(info.status, WHARF_ERR_PROTOCOL);
  EXPECT_THAT(info.error, HasSubstr("corrupt: it sends on an endpoint that is not open"));
  ExpectOthersUnharmed();
  EXPECT_FALSE(near_->Probe({}).has_value());
}

TEST_F(DataPlaneTest, RandomRecordsHarmNobodyElse) {
  std::mt19937 random(2);
  uint32_t round = 0;
  const auto scribble = [&](Scribbler& ring) {
    for (int i = 0; i < 6; ++i) {
      // Mostly values that could be real: small numbers, and the victim's next endpoint.
      std::vector<uint32_t> body(random() % 8 == 0 ? random() % 20 : 20);
      for (uint32_t& word : body) {
        word = std::array<uint32_t, 6>{0, 0, 1, 1, round / 2 + 2, UINT32_MAX}[random() % 6];
      }
      const Bytes bytes = std::as_bytes(std::span(body));
      const auto type =
          static_cast<RecordType>(random() % 3 == 0 ? 64 + random() % 9 : random() % 19);
      ring.Publish(MakeRecord(ring.channel(), wire::Done{}, bytes, type));
    }
  };
  for (; round < 300; ++round) {
    ASSERT_LT(Misbehave(round % 2 == 0 ? near_ : far_, scribble).status, WHARF_OK);
  }
  // Some of those records were proper messages.
  for (TestWorker* victim : {&near_, &far_}) {
    while ((*victim)->Claim({})) {
    }
  }
  ExpectOthersUnharmed();
}

// Sends one packet to attach.sock, and returns the refusal's text.
std::string Refusal(const std::string& runtime_dir, Bytes packet, wharf_status_t expected) {
  const Fd socket = ConnectForPackets(runtime_dir + "/" + kAttachSocket);
  EXPECT_TRUE(SendPacket(socket.get(), packet, {}));
  EXPECT_TRUE(Await(socket.get(), POLLIN, Clock::now() + kPatience));
  std::array<std::byte, 2048> buffer{};
  std::vector<Fd> fds;
  EXPECT_GT(ReceivePacket(socket.get(), buffer, fds), 0);
  const Record reply = Record::First(buffer);
  EXPECT_EQ(reply.type(), RecordType::kRefusal);
  EXPECT_EQ(reply.As<wire::Refusal>().status, expected);
  return reply.TextAfter(wire::Refusal{});
}

TEST_F(DataPlaneTest, RefusesALibraryOfAnotherVersionAndNamesBothRanges) {
  std::array<std::byte, sizeof(RecordHeader) + sizeof(wire::Hello)> packet{};
  MakeRecord(0, wire::Hello{{7, 9}, 0}).WriteTo(packet.data());
  EXPECT_THAT(Refusal(cluster_.runtime_dir(0), packet, WHARF_ERR_VERSION),
              HasSubstr("versions 7 to 9, and wharfd " + kAttachVersions.ToString()));
}

TEST(BuffersTest, AWorkerThatLeavesTooMuchInTheDaemonIsDroppedAndNoOther) {
  Cluster cluster(/*buffer_bytes=*/256 * kKiB);
  Driver driver;
  Client near_client({.runtime_dir = cluster.runtime_dir(0)});
  Client far_client({.runtime_dir = cluster.runtime_dir(1)});
  TestWorker near(driver, near_client);
  TestWorker far(driver, far_client);
  TestWorker absent(driver, far_client);
  const Connection bystanders = Connect(near, far);
  std::deque<TestWorker> senders;
  constexpr size_t kSenders = 32;
  std::vector<TestEndpoint> outs;
  outs.reserve(kSenders);
  for (size_t i = 0; i < kSenders; ++i) {
    outs.push_back(Connect(senders.emplace_back(driver, near_client), absent).out);
  }
  absent.set_away(true);
  const std::vector<std::byte> data = Pattern(8 * kKiB, 1);
  for (const TestEndpoint& out : outs) {
    for (uint64_t tag = 0; tag < 6; ++tag) {
      out.Send(tag, data).Await();
    }
  }
  EXPECT_EQ(outs.front().AwaitEnd(), WHARF_ERR_EVICTED);
  EXPECT_EQ(cluster.Counter(1, "workers_evicted"), 1);
  EXPECT_EQ(cluster.Counter(1, "buffered_bytes"), 0);
  EXPECT_TRUE(CarriesMessages(bystanders));
  absent.set_away(false);
}

TEST(ReportPacerTest, RestsAfterEachReportAndHandsOutNoOldOne) {
  daemon::ReportPacer pacer;
  uint64_t made = 0;
  const auto make = [&] {
    daemon::Report report;
    report.counters["made"] = ++made;
    return std::pair(report, Duration(std::chrono::milliseconds(1)));
  };
  const TimePoint start = Clock::now();
  for (uint64_t asked = 1; asked <= 3; ++asked) {
    EXPECT_EQ(pacer.Get(make).counters.at("made"), asked);
  }
  EXPECT_GE(Clock::now() - start, std::chrono::milliseconds(38));
}

TEST_F(DataPlaneTest, RefusesNonsenseOnTheAttachSocket) {
  EXPECT_THAT(Refusal(cluster_.runtime_dir(0), BytesOf(std::string_view("GET / HTTP/1.0")),
                      WHARF_ERR_PROTOCOL),
              HasSubstr("impossible length"));
  ExpectOthersUnharmed();
}

}  // namespace
}  // namespace wharf::test
