// libwharf_control and wharfctl against the real control server, with a made-up node behind it.
#include "wharf/control.h"

#include <gmock/gmock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <gtest/gtest.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/control/control_server.h"
#include "daemon/control/live_policy.h"
#include "tests/support/files.h"
#include "tests/support/process.h"

namespace wharf {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

daemon::Report MakeReport() {
  daemon::Report report;
  report.counters = {{"frames_sent", UINT64_MAX}, {"dials", 0}};

  daemon::ClientReport& client = report.clients.emplace_back();
  client.pid = 42;
  client.command = "a\xff\x1b[2J\n\"";
  client.region_bytes = uint64_t{3} << 29;
  client.listeners = {"kv", "log"};

  daemon::LinkReport link;
  link.peer = {.node_id = 0xb, .name = "b", .address = "192.0.2.2:7420"};
  link.traffic_class = "silver";
  link.bytes_sent = 1024;
  link.last_error = "timed out";
  report.links.push_back(link);
  link.traffic_class = "gold";
  link.up = true;
  link.lane = {.transport = "rc",
               .device = "rxe0:1",
               .local = "",
               .remote = "",
               .mtu_bytes = 1024,
               .dscp = 37};
  link.peer_dscp = 46;
  link.epoch = 5;
  link.last_error = "";
  report.links.push_back(link);
  return report;
}

std::vector<verbs::DeviceReport> MakeDevices() {
  verbs::DeviceReport device;
  device.device = "rxe0";
  device.port = 1;
  device.gids = {{.index = 1, .gid = "::ffff:192.0.2.1", .type = "RoCE v2"}};
  device.traffic_class_override = 106;
  return {device};
}

// Calls a method as a client without Wharf's code would. Returns the first reply, or the error.
std::string RawCall(const std::string& socket, const std::string& method,
                    const std::string& bytes) {
  grpc::GenericStub stub(grpc::CreateChannel("unix:" + socket, grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  grpc::CompletionQueue queue;
  const auto finished = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  const grpc::Slice request(bytes);
  grpc::ByteBuffer reply;
  grpc::Status status;
  const auto call = stub.PrepareCall(&context, method, &queue);
  call->StartCall(&queue);
  finished();
  call->WriteLast(grpc::ByteBuffer(&request, 1), {}, &queue);
  finished();
  call->Read(&reply, &queue);
  finished();
  call->Finish(&status, &queue);
  finished();
  grpc::Slice whole;
  if (!status.ok() || !reply.DumpToSingleSlice(&whole).ok()) {
    return "error " + std::to_string(status.error_code());
  }
  return {whole.begin(), whole.end()};
}

class ControlTest : public testing::Test {
 protected:
  ControlTest() { Serve(directory_.path()); }

  void Serve(const std::string& runtime_dir, std::optional<gid_t> admin_group = std::nullopt) {
    server_.reset();
    server_ = daemon::ControlServer::Start({.runtime_dir = runtime_dir,
                                            .admin_group = admin_group,
                                            .node_id = 0xa,
                                            .node_name = "a",
                                            .address = "192.0.2.1:7420",
                                            .config_file = "",
                                            .policy = policy_.get(),
                                            .report = MakeReport,
                                            .devices = MakeDevices})
                  .value();
  }

  std::string Wharfctl(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {test::ProgramPath("client/tools/wharfctl/wharfctl"),
                                         "--runtime-dir", directory_.path()});
    return test::RunProgram(arguments).output;
  }

  mode_t ModeOf(const char* socket) const {
    return static_cast<mode_t>(std::filesystem::status(directory_ / socket).permissions());
  }

  const test::TempDir directory_;
  const ControlClient client_{directory_.path()};
  const std::unique_ptr<daemon::LivePolicy> policy_ =
      daemon::LivePolicy::Open(directory_.path(), {}, {}).value();
  std::unique_ptr<daemon::ControlServer> server_;
};

TEST_F(ControlTest, StatusAndPeersSumUpTheLinks) {
  const v1::NodeStatus status = client_.GetStatus().value();
  EXPECT_EQ(status.node_id(), "000000000000000a");
  EXPECT_EQ(status.clients(), 1);
  EXPECT_EQ(status.peers(), 1);
  EXPECT_EQ(status.lanes(), 1);
  EXPECT_THAT(Wharfctl({"peers"}),
              ContainsRegex("\nb +192.0.2.2:7420 +0+b +1/2 +0 +2.0KiB +0B +timed out\n$"));
}

TEST_F(ControlTest, LanesShowBothEndsMarks) {
  const std::string lanes = Wharfctl({"lanes"});
  EXPECT_THAT(lanes, ContainsRegex("gold +up +rc +rxe0:1 +37 +46 +1024 +5 +0 +1.0KiB +0B +-\n"));
  EXPECT_THAT(lanes, ContainsRegex("silver +down +- +- +- +- +- .* timed out\n$"));
}

TEST_F(ControlTest, DevicesReportADriverWideMark) {
  EXPECT_THAT(Wharfctl({"devices"}),
              ContainsRegex("RoCE v2 +::ffff:192.0.2.1\nrxe0:1: the driver puts DSCP 26"));
}

TEST_F(ControlTest, WhatAClientChoseStaysText) {
  const std::string escaped = R"(a\xff\x1b[2J\x0a")";
  EXPECT_EQ(client_.ListClients().value().clients(0).command(), escaped);
  EXPECT_THAT(Wharfctl({"clients"}), HasSubstr(escaped));
  EXPECT_THAT(Wharfctl({"clients"}), ContainsRegex("1.5GiB +kv,log\n$"));
  EXPECT_THAT(Wharfctl({"clients", "--json"}), HasSubstr(R"("a\\xff\\x1b[2J\\x0a\"")"));
}

TEST_F(ControlTest, StatsAreAFlatObjectOfExactNumbers) {
  EXPECT_EQ(Wharfctl({"stats", "--json"}),
            "{\n \"dials\": 0,\n \"frames_sent\": 18446744073709551615\n}\n");
}

TEST_F(ControlTest, RefusedChangeKeepsItsCode) {
  v1::ChangePolicyRequest request;
  request.mutable_apply()->set_toml("policy.peer.timeout = '3s'");
  request.set_expected_revision(1);
  EXPECT_EQ(client_.ChangePolicy(request).value().revision(), 2);
  EXPECT_EQ(client_.GetPolicy().value().policy().peer().timeout().seconds(), 3);
  EXPECT_TRUE(absl::IsAborted(client_.ChangePolicy(request).status()));
}

TEST_F(ControlTest, OnlyTheAdminSocketNamesClientsOrChangesAnything) {
  const std::string unimplemented = "error " + std::to_string(grpc::StatusCode::UNIMPLEMENTED);
  for (const char* method : {"/wharf.v1.Admin/ListClients", "/wharf.v1.Admin/ChangePolicy"}) {
    EXPECT_EQ(RawCall(directory_ / "control.sock", method, ""), unimplemented);
    EXPECT_NE(RawCall(directory_ / "admin.sock", method, ""), unimplemented);
  }
  EXPECT_EQ(ModeOf("control.sock"), 0666);
  EXPECT_EQ(ModeOf("admin.sock"), 0600);
  Serve(directory_.path(), getegid());
  EXPECT_EQ(ModeOf("admin.sock"), 0660);
}

TEST_F(ControlTest, StockClientsFindHealthAndReflection) {
  const auto list_services = [&](const char* socket) {
    return RawCall(directory_ / socket,
                   "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", "\x3a\x01*");
  };
  EXPECT_THAT(list_services("admin.sock"), HasSubstr("wharf.v1.Admin"));
  EXPECT_THAT(list_services("control.sock"), HasSubstr("wharf.v1.Control"));
  EXPECT_THAT(list_services("control.sock"), Not(HasSubstr("wharf.v1.Admin")));
  constexpr const char* kServing = "\x08\x01";
  EXPECT_EQ(RawCall(directory_ / "control.sock", "/grpc.health.v1.Health/Check", ""), kServing);
}

TEST_F(ControlTest, DirectoryIsNotTakenForAUri) {
  const std::string odd = directory_ / "a %41?#";
  std::filesystem::create_directory(odd);
  Serve(odd);
  EXPECT_EQ(ControlClient(odd).GetStatus().value().name(), "a");
}

TEST_F(ControlTest, ClientOutlivesARestart) {
  server_.reset();
  EXPECT_THAT(client_.GetStatus().status().ToString(), HasSubstr("UNAVAILABLE: no wharfd"));
  Serve(directory_.path());
  EXPECT_TRUE(client_.GetStatus().ok());
}

TEST_F(ControlTest, ForbiddenSocketNamesWhoMayUseIt) {
  ASSERT_EQ(chmod((directory_ / "admin.sock").c_str(), 0), 0);
  ASSERT_EQ(chmod(directory_.path().c_str(), 0755), 0);
  // Root ignores the mode. The file system uid is this thread's alone, and is the one that counts.
  constexpr uid_t kNobody = 65534;
  setfsuid(kNobody);
  const absl::Status clients = client_.ListClients().status();
  const absl::Status status = client_.GetStatus().status();
  setfsuid(geteuid());
  if (clients.ok()) {
    GTEST_SKIP() << "this process is root, and cannot become another user";
  }
  EXPECT_THAT(clients.ToString(), ContainsRegex("PERMISSION_DENIED.*node.admin_group"));
  EXPECT_TRUE(status.ok()) << status;
}

TEST_F(ControlTest, SilentDaemonTimesOut) {
  server_.reset();
  const std::string path = directory_ / "control.sock";
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, path.size());
  const Fd silent(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(bind(silent.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(silent.get(), 0), 0);

  // The first call fills the backlog, so the second cannot even connect.
  const ControlClient hasty(directory_.path(), std::chrono::milliseconds(50));
  EXPECT_THAT(hasty.GetStatus().status().ToString(), HasSubstr("did not answer within 50ms"));
  EXPECT_THAT(hasty.GetStatus().status().ToString(), HasSubstr("accepts no connections"));
}

}  // namespace
}  // namespace wharf
