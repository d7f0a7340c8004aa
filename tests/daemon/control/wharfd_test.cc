// wharfd and wharfctl as an operator runs them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/node.h"
#include "tests/support/patience.h"
#include "tests/support/process.h"

namespace wharf::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

std::vector<std::string> Wharfd(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), ProgramPath("daemon/wharfd"));
  return arguments;
}

Outcome Wharfctl(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), ProgramPath("client/tools/wharfctl/wharfctl"));
  return RunProgram(arguments);
}

void ExpectFailure(const Outcome& outcome, const std::string& cause) {
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.output, "");
  EXPECT_THAT(outcome.errors, HasSubstr(cause));
}

std::string PolicyOf(const Node& node) { return node.Control({"policy", "show"}).output; }

TEST(WharfdTest, CheckConfigNamesTheFileAndLine) {
  const TempDir directory;
  const std::string file = directory / "a.toml";
  const auto check = [&] {
    return RunProgram(
        Wharfd({"--config", file, "--runtime-dir", directory / "run", "--check-config"}));
  };
  ExpectFailure(check(), "No such file");
  WriteFile(file, "[policy.peer]\ntimeout = 5\n");
  ExpectFailure(check(), file + ":2: policy.peer.timeout");
  WriteFile(file, "[policy.peer]\ntimeout = '5s'\n");
  EXPECT_EQ(check().status, 0);
}

TEST(WharfdTest, StartFailsWithItsCause) {
  const TempDir directory;
  const auto start = [&](const std::string& toml, const std::string& runtime_dir = "run") {
    WriteFile(directory / "a.toml", toml);
    return RunProgram(
        Wharfd({"--config", directory / "a.toml", "--runtime-dir", directory / runtime_dir}));
  };
  ExpectFailure(start("", std::string(100, 'x')), "is too long");
  ExpectFailure(start("", "a.toml/run"), "Not a directory");
  ExpectFailure(start("node.admin_group = 'no-such-group'"), "no group \"no-such-group\"");
  ExpectFailure(start("policy.tenants.a.users = ['no-such-user']"), "no user \"no-such-user\"");
  ExpectFailure(start("[node]\nlisten = 'lo'\ncredentials = 'beside'"),
                directory / "beside/ca.pem");
}

TEST(WharfdTest, SecondDaemonExitsAndHarmsNothing) {
  const Node node;
  const TempDir other;
  const auto second = [&](const std::string& runtime_dir, const std::string& state_dir) {
    return RunProgram(Wharfd(
        {"--config", node.config_file(), "--runtime-dir", runtime_dir, "--state-dir", state_dir}));
  };
  ExpectFailure(second(node.runtime_dir(), other.path()), "another --runtime-dir");
  ExpectFailure(second(other.path(), node.runtime_dir() + "/../state"), "another --state-dir");
  EXPECT_THAT(node.Control({"status"}).output, ContainsRegex("pid +" + std::to_string(node.pid())));
  EXPECT_TRUE(std::filesystem::exists(node.runtime_dir() + "/attach.sock"));
}

TEST(WharfdTest, TellsSystemdWhenReadyAndLeavesNoSocket) {
  const TempDir directory;
  const std::string notify = directory / "notify";
  const std::string runtime_dir = directory / "run";
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  notify.copy(address.sun_path, notify.size());
  const Fd systemd(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  ASSERT_EQ(bind(systemd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);

  Process daemon = Process::Spawn(
      Wharfd({"--config", "/dev/null"}),
      {.environment = {{"NOTIFY_SOCKET", notify}, {"WHARF_RUNTIME_DIR", runtime_dir}}});
  std::array<char, 64> message{};
  ASSERT_TRUE(Eventually([&] { return recv(systemd.get(), message.data(), 63, 0) > 0; }));
  EXPECT_STREQ(message.data(), "READY=1");
  EXPECT_EQ(Wharfctl({"status", "--runtime-dir", runtime_dir}).status, 0);

  daemon.Signal(SIGINT);
  EXPECT_EQ(daemon.Wait(), 0);
  for (const auto& entry : std::filesystem::directory_iterator(runtime_dir)) {
    EXPECT_FALSE(entry.is_socket()) << entry.path();
  }
  EXPECT_TRUE(std::filesystem::exists(runtime_dir + "/state/policy.json"));
}

TEST(WharfdTest, LiveChangeSurvivesAKill) {
  Node node;
  ASSERT_EQ(node.Control({"policy", "set", "qos.classes.gold.dscp=46"}).status, 0);
  node.Kill();
  ExpectFailure(node.Control({"status"}), "no wharfd is running");
  node.Start();
  EXPECT_THAT(PolicyOf(node), ContainsRegex("gold.dscp +46 +live"));
}

TEST(WharfdTest, SighupRereadsTheFileUnlessItIsBad) {
  const Node node;
  const auto reread = [&](const std::string& toml, const std::string& logged) {
    WriteFile(node.config_file(), toml);
    kill(node.pid(), SIGHUP);
    return Eventually([&] { return node.log().find(logged) != std::string::npos; });
  };
  ASSERT_TRUE(reread("policy.qos.classes.gold.dscp = 64", "keeping the policy in force"));
  EXPECT_THAT(PolicyOf(node), ContainsRegex("gold.dscp +37 +file"));
  ASSERT_TRUE(reread("policy.qos.classes.gold.dscp = 3\nnode.name = 'b'", "need a restart"));
  EXPECT_THAT(PolicyOf(node), ContainsRegex("gold.dscp +3 +file"));
}

TEST(WharfdTest, AChangeWhoseSocketCannotBeMadeIsRefusedWhole) {
  const Node node;
  const std::string directory = node.runtime_dir() + "/tenants/box";
  const std::string change = "tenants.box.own_socket=true";
  EXPECT_EQ(node.Control({"policy", "set", change, "--dry-run"}).errors, "");
  EXPECT_FALSE(std::filesystem::exists(directory));
  std::filesystem::create_directories(directory + "/attach.sock");
  ExpectFailure(node.Control({"policy", "set", change, "peer.timeout=3s"}), "Is a directory");
  EXPECT_THAT(PolicyOf(node), ContainsRegex("peer.timeout +10s"));
}

TEST(WharfctlTest, EachPolicyCommandReachesTheDaemon) {
  const Node node;
  const TempDir directory;
  const std::string file = directory / "new.toml";
  const auto policy = [&](std::vector<std::string> words) {
    words.insert(words.begin(), "policy");
    return node.Control(words);
  };
  EXPECT_THAT(policy({"set", "peer.timeout=1s", "--dry-run"}).output, HasSubstr("Revision 1 "));
  EXPECT_THAT(policy({"set", "peer.timeout=\"3s\"", "log.level=off"}).output,
              ContainsRegex("peer.timeout +10s +3s"));
  EXPECT_THAT(policy({"unset", "log.level"}).output, ContainsRegex("off +info"));
  EXPECT_EQ(policy({"diff"}).output, "KEY           FILE  LIVE\npeer.timeout  10s   3s\n");
  ExpectFailure(policy({"set", "peer.timeout"}), "not KEY=VALUE");
  ExpectFailure(policy({"set", "\xff=1"}), "unknown key \"\\xff\"");
  ExpectFailure(policy({"set", "log.level=off", "--if-revision", "2"}), "at revision 3");

  WriteFile(file, "\npolicy.qos.classes.gold.dscp = 99");
  ExpectFailure(policy({"apply", file}), file + ":2: ");
  WriteFile(file, "policy.qos.classes.gold.dscp = 9");
  EXPECT_THAT(policy({"diff", file}).output, ContainsRegex("37 +9\n.*Revision 3 "));
  EXPECT_THAT(policy({"apply", file, "--json"}).output, HasSubstr("\"revision\": \"4\""));
  EXPECT_THAT(policy({"rollback", "1"}).output, ContainsRegex("gold.dscp +9 +37"));
  EXPECT_THAT(policy({"history"}).output, ContainsRegex("\n4 .* apply .*\n5 .* rollback "));
}

TEST(WharfctlTest, EachViewPrintsTextAndJson) {
  const Node node;
  for (const char* view : {"status", "devices", "clients", "peers", "lanes", "stats"}) {
    EXPECT_THAT(node.Control({view}).output, testing::EndsWith("\n")) << view;
    EXPECT_THAT(node.Control({view, "--json"}).output, testing::StartsWith("{\n \"")) << view;
  }
  EXPECT_FALSE(node.Counters().empty());
}

TEST(WharfctlTest, CredentialsArePrivateAndNeverOverwritten) {
  const TempDir directory;
  const std::string path = MakeCredentials(directory);
  const std::string key = ReadFile(path + "/node.key");
  struct stat file{};
  ASSERT_EQ(stat((path + "/node.key").c_str(), &file), 0);
  EXPECT_EQ(file.st_mode & 0777, 0600);

  ExpectFailure(Wharfctl({"credentials", "create", path}), "already exists");
  EXPECT_EQ(ReadFile(path + "/node.key"), key);
}

}  // namespace
}  // namespace wharf::test
