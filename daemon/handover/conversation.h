// What a running daemon and its successor say on handover.sock. The successor asks for each step,
// and the old daemon answers with the same one, or refuses.
#ifndef WHARF_DAEMON_HANDOVER_CONVERSATION_H_
#define WHARF_DAEMON_HANDOVER_CONVERSATION_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>

#include "transport/os/clock.h"
#include "transport/os/fd.h"

namespace wharf::daemon {

// Methods throw Failure.
class Conversation {
 public:
  // These, and the layout of a packet, are the same in every version.
  enum class Step : uint32_t {
    kRefusal = 0,     // From either side. Text: why.
    kPreview = 1,     // Answer: a parcel of saved::Preview.
    kClosePorts = 2,  // Answer: the last epoch.
    kFreeze = 3,      // Answer: a parcel of saved::State.
    // The successor can no longer fail. Once it has the answer, and only then, the node is its own.
    kCommit = 4,
  };
  struct Message {
    uint32_t number = 0;
    Fd parcel{};
  };

  // Only the daemon's own user, and root, can connect.
  static Fd Listen(const std::filesystem::path& runtime_dir);
  static void StopListening(const std::filesystem::path& runtime_dir);
  static Conversation Connect(const std::filesystem::path& runtime_dir);

  // Waiting is cut short once `interrupt` is readable.
  explicit Conversation(Fd socket, int interrupt = -1)
      : socket_(std::move(socket)), interrupt_(interrupt) {}

  int socket() const { return socket_.get(); }

  void Say(Step step, const Message& message) const;
  Message Hear(Step step, Duration patience) const;
  Message Ask(Step step) const;
  // Says why, and hangs up. Never fails.
  void Refuse(const std::string& cause) const;

 private:
  Fd socket_;
  int interrupt_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_HANDOVER_CONVERSATION_H_
