#include "tests/support/node.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "proto/runtime_dir.h"
#include "tests/support/system_call.h"

namespace wharf::test {
namespace {

constexpr const char* kWharfd = "daemon/wharfd";
constexpr const char* kSoftnicWharfd = "tests/softnic/wharfd";
constexpr const char* kWharfctl = "client/tools/wharfctl/wharfctl";

// Starts wharfd or wharfctl. Only these link gRPC, so only they get its suppressions.
Process SpawnProgram(const char* program, std::vector<std::string> arguments,
                     SpawnOptions options = {}) {
  arguments.insert(arguments.begin(), ProgramPath(program));
  options.environment["TSAN_OPTIONS"] =
      "halt_on_error=1:suppressions=" + RunfilePath("tests/support/tsan_suppressions.txt");
  return Process::Spawn(arguments, options);
}

std::string OutputOf(const Outcome& outcome) {
  if (outcome.status != 0) {
    throw std::runtime_error("wharfctl failed: " + outcome.errors);
  }
  return outcome.output;
}

std::map<std::string, uint64_t> ParseFlatJson(const std::string& json) {
  std::map<std::string, uint64_t> values;
  std::istringstream text(json);
  char separator = 0;
  text >> separator;
  while (separator != '}') {
    std::string name;
    char colon = 0;
    uint64_t value = 0;
    if (!(text >> std::quoted(name) >> colon >> value >> separator)) {
      throw std::runtime_error("not a flat object of counters: " + json);
    }
    values[name] = value;
  }
  return values;
}

}  // namespace

std::string MakeCredentials(const TempDir& directory) {
  std::string path = directory / "credentials";
  OutputOf(SpawnProgram(kWharfctl, {"credentials", "create", path}).Finish());
  return path;
}

Node::Node(const NodeOptions& options) {
  // Clients of other users need a way to the attach socket.
  CheckCall(chmod(directory_.path().c_str(), 0755), "chmod");
  std::ostringstream config;
  if (!options.credentials.empty()) {
    ports_.emplace(options.host);
    config << "[node]\nlisten = " << std::quoted(address())
           << "\ncredentials = " << std::quoted(options.credentials) << "\n";
    if (!options.transport.empty()) {
      config << "transports = [" << std::quoted(options.transport) << "]\n";
    }
  }
  if (!options.softnic.empty()) {
    static int nics = 0;
    softnic_environment_ = {
        {"WHARF_SOFTNIC_KIND", options.softnic},
        {"WHARF_SOFTNIC_ADDRESS", "192.0.2." + std::to_string(1 + nics++ % 254)},
        {"WHARF_SOFTNIC_DIRECTORY", std::filesystem::path(options.credentials).parent_path()}};
  }
  WriteFile(config_file(), config.str() + options.policy);
  if (options.start) {
    Start();
  }
}

Node::~Node() {
  try {
    Stop();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

Process Node::Spawn(std::vector<std::string> flags, SpawnOptions options) const {
  flags.insert(flags.end(), {"--config", config_file(), "--runtime-dir", runtime_dir(),
                             "--state-dir", directory_ / "state"});
  options.environment.insert(softnic_environment_.begin(), softnic_environment_.end());
  return SpawnProgram(softnic_environment_.empty() ? kWharfd : kSoftnicWharfd, flags, options);
}

Process Node::StartSuccessor() const { return Spawn({"--take-over"}, {}); }

void Node::AwaitTakeOver(Process successor) {
  if (!Eventually([&] { return daemon_->TryWait() || successor.TryWait(); }) ||
      daemon_->TryWait() != 0) {
    throw std::runtime_error("the take-over failed:\n" + log() + successor.errors());
  }
  AwaitExit();
  daemon_ = std::move(successor);
}

void Node::Start(const SpawnOptions& options) {
  daemon_ = Spawn({}, options);
  const std::string attach_socket = runtime_dir() + "/" + kAttachSocket;
  const bool settled = Eventually([&] {
    return daemon_->TryWait().has_value() ||
           (access(attach_socket.c_str(), F_OK) == 0 && Control({"status"}).status == 0);
  });
  if (!settled || daemon_->TryWait()) {
    throw std::runtime_error("wharfd did not start:\n" + log());
  }
}

void Node::Stop() {
  if (!daemon_) {
    return;
  }
  daemon_->Resume();
  daemon_->Signal(SIGTERM);
  AwaitExit();
}

void Node::AwaitExit() {
  EXPECT_EQ(daemon_->Wait(), 0) << "wharfd did not end cleanly";
  CheckLog();
  daemon_.reset();
}

void Node::Kill() {
  EXPECT_EQ(daemon_->TryWait(), std::nullopt) << "wharfd had ended by itself";
  daemon_->Kill();
  CheckLog();
  daemon_.reset();
}

void Node::CheckLog() const {
  const std::string text = log();
  for (const char* mark : {"Sanitizer:", "runtime error:"}) {
    EXPECT_EQ(text.find(mark), std::string::npos) << "a sanitizer reported in wharfd";
  }
  // A node that many tests share ends outside all of them.
  if (testing::Test::HasFailure() || testing::UnitTest::GetInstance()->Failed()) {
    std::cerr << "The log of the wharfd in " << directory_.path() << ":\n" << text;
  }
}

SpawnOptions Node::client_options() const {
  return {.environment = {{"WHARF_RUNTIME_DIR", runtime_dir()}}};
}

Outcome Node::Control(const std::vector<std::string>& arguments) const {
  return StartControl(arguments).Finish();
}

Process Node::StartControl(const std::vector<std::string>& arguments) const {
  return SpawnProgram(kWharfctl, arguments, client_options());
}

std::map<std::string, uint64_t> Node::Counters() const {
  return ParseFlatJson(OutputOf(Control({"stats", "--json"})));
}

uint64_t Node::Counter(const std::string& name) const {
  const std::map<std::string, uint64_t> counters = Counters();
  if (!counters.contains(name)) {
    throw std::runtime_error("wharfd has no counter named " + name);
  }
  return counters.at(name);
}

NodePair::NodePair(NodeOptions options) {
  options.credentials = MakeCredentials(directory_);
  first_.emplace(options);
  second_.emplace(options);
}

}  // namespace wharf::test
