#include "tests/contract/contract.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <future>
#include <set>

#include "client/lib/thresholds.h"
#include "proto/access_records.h"
#include "tests/support/gpu.h"
#include "tests/support/sanitizers.h"
#include "tests/support/system_call.h"

namespace wharf::test {
namespace {

std::string Variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

NodeOptions OptionsOf(Bed bed) {
  NodeOptions options;
  if (bed == Bed::kRdma) {
    options.host = Variable("WHARF_TEST_RDMA_HOST");
  } else if (bed == Bed::kSoftnic) {
    options.softnic = Variable("WHARF_TEST_SOFTNIC", "roce");
  } else {
    return options;
  }
  options.transport = Variable("WHARF_TEST_TRANSPORT", "rc");
  options.policy += Variable("WHARF_TEST_POLICY");
  return options;
}

// Starts a bed's daemons when its first test needs them.
class Daemons : public testing::Environment {
 public:
  Node& Near(Bed bed) { return IsPair(bed) ? Pair(bed).first() : Single(bed); }
  Node& Far(Bed bed) { return IsPair(bed) ? Pair(bed).second() : Single(bed); }

  void TearDown() override {
    singles_.clear();
    pairs_.clear();
  }

 private:
  static bool IsPair(Bed bed) { return bed != Bed::kShared && bed != Bed::kIsolated; }

  Node& Single(Bed bed) { return singles_[bed]; }

  NodePair& Pair(Bed bed) { return pairs_.try_emplace(bed, OptionsOf(bed)).first->second; }

  std::map<Bed, Node> singles_;
  std::map<Bed, NodePair> pairs_;
};

Daemons* const daemons = static_cast<Daemons*>(testing::AddGlobalTestEnvironment(new Daemons));

// From here on, no file exists for the calling thread.
void HideFiles() {
  sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOENT),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program = {.len = std::size(filter), .filter = filter};
  CheckCall(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  CheckCall(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

// A client without /proc cannot show its PID namespace, so it shares memory with no other. That
// gives one process two such clients, which real namespaces could not.
TestClient Attach(Bed bed, const Node& node) {
  if (bed != Bed::kIsolated) {
    return TestClient(node);
  }
  const auto attach_without_proc = [&] {
    HideFiles();
    return TestClient(node);
  };
  return std::async(std::launch::async, attach_without_proc).get();
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Bed bed) {
  constexpr const char* kNames[] = {"Shared", "Isolated", "Tcp", "Rdma", "Softnic"};
  return out << kNames[static_cast<size_t>(bed)];
}

std::vector<Bed> Beds() {
  if (!Variable("WHARF_TEST_RDMA_HOST").empty()) {
    return {Bed::kRdma};
  }
  if (!Variable("WHARF_TEST_SOFTNIC").empty()) {
    return {Bed::kSoftnic};
  }
  return {Bed::kShared, Bed::kIsolated, Bed::kTcp, Bed::kSoftnic};
}

std::vector<size_t> SizesAroundThresholds() {
  std::set<size_t> sizes = {0, 1, 7, 8, 9, kLargeBytes};
  for (const size_t threshold : {wire::kMaxServedBytes, kMaxPayloadBytes, client::kSplitCopyBytes,
                                 client::kStagedBytes, client::kStagingSlotBytes}) {
    sizes.insert({threshold - 1, threshold, threshold + 1});
  }
  return {sizes.begin(), sizes.end()};
}

ContractTest::ContractTest()
    : near_node_(daemons->Near(GetParam())),
      far_node_(daemons->Far(GetParam())),
      near_client_(Attach(GetParam(), near_node_)),
      far_client_(Attach(GetParam(), far_node_)) {}

void ContractTest::TearDown() {
  if (!HasFailure()) {
    driver_.AwaitAllResults();
  }
}

std::string ContractTest::transport() const {
  return on_one_node() ? "shm" : OptionsOf(GetParam()).transport;
}

bool ContractTest::slow() const {
  return kSanitized || OnFakeGpu() || GetParam() == Bed::kRdma || GetParam() == Bed::kSoftnic;
}

size_t ContractTest::Scaled(size_t count) const {
  return slow() ? std::max<size_t>(count / 10, 1) : count;
}

std::map<std::string, uint64_t> ContractTest::Counters() const {
  std::map<std::string, uint64_t> counters = near_node_.Counters();
  if (!on_one_node()) {
    for (const auto& [name, value] : far_node_.Counters()) {
      counters[name] += value;
    }
  }
  return counters;
}

std::string ContractTest::FarAddress(const std::string& name) const {
  return on_one_node() ? name : far_node_.address() + "/" + name;
}

}  // namespace wharf::test
