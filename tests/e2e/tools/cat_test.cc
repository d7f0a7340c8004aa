#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <string_view>
#include <vector>

#include "tests/e2e/tools/tool_bed.h"
#include "tests/support/bytes.h"
#include "tests/support/system_call.h"
#include "transport/os/fd.h"
#include "wharf/wharf.hpp"

namespace wharf::test {
namespace {

class CatTest : public ToolTest {
 protected:
  Listening Listen(const std::string& output_file = {}) {
    return StartListening(server_node(), {CatPath(), "listen", "sink"}, output_file);
  }

  std::string MakeInput(size_t length) {
    const std::vector<std::byte> data = Pattern(length, length);
    WriteFile(scratch_ / "input", {reinterpret_cast<const char*>(data.data()), data.size()});
    return scratch_ / "input";
  }

  // Holds both ends of a new named pipe.
  Fd OpenPipe() {
    CheckCall(mkfifo(pipe_path_.c_str(), 0600), "mkfifo");
    return Fd(CheckCall(open(pipe_path_.c_str(), O_RDWR | O_CLOEXEC), "open"));
  }

  // Starts a sender, and returns once the listener has written its first words.
  Process StartOpenStream(Listening& listener) {
    input_ = OpenPipe();
    Process sender = StartClient({CatPath(), "send", listener.address}, pipe_path_);
    Type("first ");
    EXPECT_TRUE(Eventually([&] { return listener.process.output() == "first "; }));
    return sender;
  }

  void Type(std::string_view text) {
    CheckCall(write(input_.get(), text.data(), text.size()), "write");
  }

  const std::string pipe_path_ = scratch_ / "pipe";
  Fd input_;
};

TEST_P(CatTest, DeliversEachLengthByteForByte) {
  for (const size_t length : {size_t{0}, size_t{1}, size_t{4099}, 16 * kKiB + 1, 512 * kKiB,
                              512 * kKiB + 7, 4 * kMiB, 21 * kMiB + 13}) {
    SCOPED_TRACE(length);
    const std::string input = MakeInput(length);
    Listening listener = Listen();
    ASSERT_TRUE(
        Succeeded(RunClient({CatPath(), "send", listener.address, "--class", "gold"}, input)));
    // The sender's success alone vouches for the output.
    EXPECT_TRUE(SameBytes(AsBytes(listener.process.output()), AsBytes(ReadFile(input))));
    ASSERT_TRUE(Succeeded(listener.process));
  }
}

TEST_P(CatTest, ForwardsATrickleAtOnce) {
  Listening listener = Listen();
  Process sender = StartOpenStream(listener);
  Type("second");
  EXPECT_TRUE(Eventually([&] { return listener.process.output() == "first second"; }));
  input_ = {};
  EXPECT_TRUE(Succeeded(sender));
  EXPECT_TRUE(Succeeded(listener.process));
}

TEST_P(CatTest, SenderFailsIfTheListenerDiesWithDataUnwritten) {
  const Fd unread = OpenPipe();
  const int capacity = fcntl(unread.get(), F_GETPIPE_SZ);
  Listening listener = Listen(pipe_path_);
  Process sender = StartClient({CatPath(), "send", listener.address},
                               MakeInput(static_cast<size_t>(capacity) + 1));
  ASSERT_TRUE(Eventually([&] {
    int held = 0;
    return ioctl(unread.get(), FIONREAD, &held) == 0 && held == capacity;
  }));
  listener.process.Kill();
  EXPECT_TRUE(FailedWith(sender, "cannot send to " + listener.address));
}

TEST_P(CatTest, ListenerFailsIfTheSenderDies) {
  Listening listener = Listen();
  StartOpenStream(listener).Kill();
  EXPECT_TRUE(FailedWith(listener.process, "the stream was cut short"));
  EXPECT_EQ(listener.process.output(), "first ");
}

TEST_P(CatTest, IdleSenderFailsIfTheListenerDies) {
  Listening listener = Listen();
  Process sender = StartOpenStream(listener);
  listener.process.Kill();
  EXPECT_TRUE(FailedWith(sender, "cannot send to " + listener.address));
}

TEST_P(CatTest, BothFailOnAFullDisk) {
  Listening listener = Listen("/dev/full");
  EXPECT_TRUE(FailedWith(RunClient({CatPath(), "send", listener.address}, MakeInput(8 * kMiB)),
                         "cannot write the output: No space left on device"));
  EXPECT_TRUE(FailedWith(listener.process, "cannot write the output: No space left on device"));
}

TEST_P(CatTest, BothFailOnUnreadableInput) {
  Listening listener = Listen();
  EXPECT_TRUE(FailedWith(RunClient({CatPath(), "send", listener.address}, scratch_.path()),
                         "cannot read the input: Is a directory"));
  EXPECT_TRUE(FailedWith(listener.process, "cannot read the input: Is a directory"));
}

TEST_P(CatTest, SecondSenderIsRejectedAndTheFirstLosesNothing) {
  Listening listener = Listen();
  Process first = StartOpenStream(listener);
  EXPECT_TRUE(
      FailedWith(RunClient({CatPath(), "send", listener.address}, MakeInput(100)), "reject"));
  Type("only");
  input_ = {};
  EXPECT_TRUE(Succeeded(first));
  EXPECT_TRUE(Succeeded(listener.process));
  EXPECT_EQ(listener.process.output(), "first only");
}

TEST_P(CatTest, WaitingListenerFailsIfItsDaemonDies) {
  Listening listener = Listen();
  server_node().Kill();
  EXPECT_TRUE(FailedWith(listener.process, wharf_status_string(WHARF_ERR_DAEMON_LOST)));
}

WHARF_INSTANTIATE_TOOL_TEST(CatTest);

}  // namespace
}  // namespace wharf::test
