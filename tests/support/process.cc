#include "tests/support/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <utility>

#include "tests/support/files.h"
#include "tests/support/system_call.h"

namespace wharf::test {
namespace {

Fd MakeCapture() {
  Fd capture(CheckCall(memfd_create("capture", MFD_CLOEXEC), "memfd_create"));
  CheckCall(fcntl(capture.get(), F_SETFL, O_APPEND), "fcntl");
  return capture;
}

std::string ReadCapture(const Fd& capture) {
  return ReadFile("/proc/self/fd/" + std::to_string(capture.get()));
}

void Redirect(int descriptor, const std::string& path, int flags) {
  const Fd file(CheckCall(open(path.c_str(), flags | O_CLOEXEC, 0644), path.c_str()));
  CheckCall(dup2(file.get(), descriptor), "dup2");
}

[[noreturn]] void Exit(int status) {
  std::fflush(nullptr);
  _exit(status);
}

}  // namespace

Process Process::Fork(const std::function<void()>& body) {
  Process process;
  process.output_ = MakeCapture();
  process.errors_ = MakeCapture();
  const pid_t parent = getpid();
  std::fflush(nullptr);
  process.pid_ = CheckCall(fork(), "fork");
  if (process.pid_ != 0) {
    return process;
  }

  try {
    CheckCall(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
    CheckCall(dup2(process.output_.get(), STDOUT_FILENO), "dup2");
    CheckCall(dup2(process.errors_.get(), STDERR_FILENO), "dup2");
    // Zero: the parent is outside this PID namespace.
    if (getppid() == parent || getppid() == 0) {
      body();
      ExitForked();
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  Exit(EXIT_FAILURE);
}

Process Process::Spawn(const std::vector<std::string>& argv, const SpawnOptions& options) {
  return Fork([&] {
    Redirect(STDIN_FILENO, options.input_file, O_RDONLY);
    if (!options.output_file.empty()) {
      Redirect(STDOUT_FILENO, options.output_file, O_WRONLY | O_CREAT | O_TRUNC);
    }
    for (const auto& [name, value] : options.environment) {
      CheckCall(setenv(name.c_str(), value.c_str(), 1), "setenv");
    }
    if (options.before_exec) {
      options.before_exec();
    }
    std::vector<char*> arguments;
    arguments.reserve(argv.size() + 1);
    for (const std::string& argument : argv) {
      arguments.push_back(const_cast<char*>(argument.c_str()));
    }
    arguments.push_back(nullptr);
    CheckCall(execvp(arguments[0], arguments.data()), arguments[0]);
  });
}

void Process::ExitForked() { Exit(testing::Test::HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS); }

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)),
      status_(other.status_),
      output_(std::move(other.output_)),
      errors_(std::move(other.errors_)) {}

Process& Process::operator=(Process other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(status_, other.status_);
  std::swap(output_, other.output_);
  std::swap(errors_, other.errors_);
  return *this;
}

Process::~Process() { Kill(); }

void Process::Signal(int signal) const {
  if (pid_ != 0 && !status_) {
    kill(pid_, signal);
  }
}

void Process::Pause() const {
  Signal(SIGSTOP);
  siginfo_t info{};
  CheckCall(waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT), "waitid");
}

void Process::Resume() const { Signal(SIGCONT); }

void Process::Kill() {
  if (pid_ != 0 && !status_) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    status_ = 128 + SIGKILL;
  }
}

std::optional<int> Process::TryWait(Duration timeout) {
  int status = 0;
  const auto ended = [&] { return CheckCall(waitpid(pid_, &status, WNOHANG), "waitpid") != 0; };
  if (!status_ && Eventually(ended, timeout)) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_;
}

int Process::Wait(Duration timeout) {
  if (!TryWait(timeout)) {
    throw std::runtime_error("a child process did not end in time. It wrote:\n" + errors());
  }
  return *status_;
}

std::string Process::output() const { return ReadCapture(output_); }

std::string Process::errors() const { return ReadCapture(errors_); }

Outcome RunProgram(const std::vector<std::string>& argv, const SpawnOptions& options) {
  return Process::Spawn(argv, options).Finish();
}

std::string ProgramPath(const std::string& path_in_tree) {
  if (const char* prefix = std::getenv("WHARF_TEST_PREFIX"); prefix != nullptr) {
    return std::filesystem::path(prefix) / "bin" / std::filesystem::path(path_in_tree).filename();
  }
  return RunfilePath(path_in_tree);
}

std::string RunfilePath(const std::string& path_in_tree) {
  const char* from_bazel = std::getenv("TEST_SRCDIR");
  const std::string runfiles =
      from_bazel != nullptr
          ? from_bazel
          : std::filesystem::read_symlink("/proc/self/exe").string() + ".runfiles";
  return runfiles + "/wharf/" + path_in_tree;
}

}  // namespace wharf::test
