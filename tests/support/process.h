// Child processes for tests. Throughout tests/support, a helper that cannot do its job throws, and
// GoogleTest reports that as the test's failure.
#ifndef WHARF_TESTS_SUPPORT_PROCESS_H_
#define WHARF_TESTS_SUPPORT_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/patience.h"
#include "transport/os/fd.h"

namespace wharf::test {

struct SpawnOptions {
  std::map<std::string, std::string> environment{};  // Added to the test's own.
  std::string input_file = "/dev/null";
  std::string output_file{};  // Default: kept for Process::output().
  std::function<void()> before_exec{};
};

struct Outcome {
  int status = 0;
  std::string output;
  std::string errors;
};

// Owns a child. It is killed with this object, or when the thread that started it ends.
class Process {
 public:
  // A bare name in argv[0] is looked up on the PATH.
  static Process Spawn(const std::vector<std::string>& argv, const SpawnOptions& options = {});
  // Runs `body` in a copy of this process, which then exits without running any destructor: with
  // 1 if the body threw or failed an expectation, else with 0.
  static Process Fork(const std::function<void()>& body);
  // Ends such a copy in the same way, from inside its body.
  [[noreturn]] static void ExitForked();

  Process(Process&& other) noexcept;
  Process& operator=(Process other) noexcept;
  ~Process();

  pid_t pid() const { return pid_; }
  // Does nothing once the child has been waited for.
  void Signal(int signal) const;
  // Returns once the child has stopped.
  void Pause() const;
  void Resume() const;
  // Returns once the child is gone.
  void Kill();

  // The exit status, or 128 plus the fatal signal. Empty while the child runs.
  std::optional<int> TryWait(Duration timeout = {});
  // Throws if the child is still running after the timeout.
  int Wait(Duration timeout = kPatience);
  Outcome Finish() { return {.status = Wait(), .output = output(), .errors = errors()}; }

  // What it has written so far.
  std::string output() const;
  std::string errors() const;

 private:
  Process() = default;

  pid_t pid_ = 0;
  std::optional<int> status_;
  Fd output_;
  Fd errors_;
};

// Runs a program to its end.
Outcome RunProgram(const std::vector<std::string>& argv, const SpawnOptions& options = {});

// Where one of Wharf's programs is, given its place in the tree, such as "daemon/wharfd": in
// $WHARF_TEST_PREFIX/bin if that variable is set, else among the test's runfiles.
std::string ProgramPath(const std::string& path_in_tree);
std::string RunfilePath(const std::string& path_in_tree);

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_PROCESS_H_
