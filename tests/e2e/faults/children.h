// Clients in forked processes, which a test can let exit, pause and kill.
#ifndef WHARF_TESTS_E2E_FAULTS_CHILDREN_H_
#define WHARF_TESTS_E2E_FAULTS_CHILDREN_H_

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <functional>

#include "tests/support/driver.h"
#include "tests/support/node.h"
#include "tests/support/process.h"
#include "tests/support/system_call.h"

namespace wharf::test {

// A client with one worker.
struct Application {
  Application(Driver& driver, const Node& node) : client(node), worker(driver, client) {}

  TestClient client;
  TestWorker worker;
};

// Forks a child that attaches, runs the body, and exits without detaching.
inline Process ForkApplication(const Node& node, const std::function<void(Application&)>& body) {
  return Process::Fork([&] {
    Driver driver;
    Application application(driver, node);
    body(application);
    Process::ExitForked();
  });
}

inline void BecomeNobody() {
  constexpr uid_t kNobody = 65534;
  CheckCall(setresuid(kNobody, kNobody, kNobody), "setresuid");
  // A change of user clears it.
  CheckCall(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
}

inline bool IsAllowed(void (*action)()) { return Process::Fork(action).Wait() == 0; }

[[noreturn]] inline void IdleUntilKilled() {
  for (;;) {
    pause();
  }
}

// Keeps the driver's workers going until the child has ended.
inline testing::AssertionResult Succeeds(Driver& driver, Process& child,
                                         Caller caller = Caller::current()) {
  driver.Until([&] { return child.TryWait().has_value(); }, caller);
  return testing::AssertionResult(child.Wait() == 0) << "status " << child.Wait() << "\n"
                                                     << child.output() << child.errors();
}

}  // namespace wharf::test

#endif  // WHARF_TESTS_E2E_FAULTS_CHILDREN_H_
