#ifndef WHARF_CLIENT_TOOLS_WHARFCTL_SCREEN_H_
#define WHARF_CLIENT_TOOLS_WHARFCTL_SCREEN_H_

#include <termios.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "transport/os/fd.h"

namespace wharf::ctl {

// The whole terminal, until this is destroyed. It takes the signals that would end or stop the
// program, so no other thread may exist yet.
class Screen {
 public:
  enum class Input : uint8_t { kNone, kRedraw, kQuit };

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  static size_t rows();
  static size_t columns();

  // Cuts off what does not fit.
  static void Draw(const std::string& text);
  Input Await(std::chrono::steady_clock::time_point deadline);

 private:
  void Enter();
  void Leave();

  Fd signals_;
  std::optional<termios> keyboard_;  // As it was, if the input is one.
};

}  // namespace wharf::ctl

#endif  // WHARF_CLIENT_TOOLS_WHARFCTL_SCREEN_H_
