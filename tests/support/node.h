// Real wharfd processes for tests.
#ifndef WHARF_TESTS_SUPPORT_NODE_H_
#define WHARF_TESTS_SUPPORT_NODE_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/ports.h"
#include "tests/support/process.h"

namespace wharf::test {

struct NodeOptions {
  // From MakeCredentials(). Without them the node has no port, and ignores the next two.
  std::string credentials{};
  std::string host = "127.0.0.1";
  std::string transport = "tcp";  // Empty: the daemon chooses.
  // TOML to follow the [node] table.
  std::string policy =
      "[policy.qos.classes.gold]\ndscp = 37\n"
      "[policy.qos.classes.bulk]\ndscp = 10\n";
  bool start = true;
  // If set, the daemon runs on a software NIC of this kind, such as "roce" or "mlx5", which reaches
  // those of the nodes with the same credentials.
  std::string softnic{};
};

// Creates a cluster's credentials in the directory, and returns their path.
std::string MakeCredentials(const TempDir& directory);

// One daemon with its directories and ports. The test fails if the daemon ends other than by Kill()
// or cleanly on request, or if a sanitizer reports in it. A failed test prints the daemon's log.
class Node {
 public:
  explicit Node(const NodeOptions& options = {});
  ~Node();

  // Returns once the daemon serves. It keeps its address and state from one start to the next.
  void Start(const SpawnOptions& options = {});
  void Stop();
  void Kill();
  // Starts `wharfd --take-over` beside the daemon.
  Process StartSuccessor() const;
  // Returns once the old daemon has left.
  void AwaitTakeOver(Process successor);
  void TakeOver() { AwaitTakeOver(StartSuccessor()); }
  bool has_exited() { return daemon_->TryWait().has_value(); }
  // For a daemon that ends cleanly without being told to stop.
  void AwaitExit();
  void Pause() const { daemon_->Pause(); }
  void Resume() const { daemon_->Resume(); }

  pid_t pid() const { return daemon_->pid(); }
  std::string log() const { return daemon_->errors(); }
  std::string runtime_dir() const { return directory_ / "run"; }
  std::string config_file() const { return directory_ / "wharf.toml"; }
  // HOST:PORT.
  const std::string& address() const { return ports_.value().address(); }
  // Makes a program this node's client.
  SpawnOptions client_options() const;

  // Runs wharfctl.
  Outcome Control(const std::vector<std::string>& arguments) const;
  Process StartControl(const std::vector<std::string>& arguments) const;
  std::map<std::string, uint64_t> Counters() const;
  // Throws if there is no such counter.
  uint64_t Counter(const std::string& name) const;

 private:
  Process Spawn(std::vector<std::string> flags, SpawnOptions options) const;
  void CheckLog() const;

  TempDir directory_;
  std::optional<PortPair> ports_;
  std::map<std::string, std::string> softnic_environment_;
  std::optional<Process> daemon_;
};

// Two nodes that trust each other.
class NodePair {
 public:
  explicit NodePair(NodeOptions options = {});

  Node& first() { return *first_; }
  Node& second() { return *second_; }

 private:
  TempDir directory_;
  std::optional<Node> first_;
  std::optional<Node> second_;
};

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_NODE_H_
