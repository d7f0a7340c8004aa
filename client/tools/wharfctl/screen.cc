#include "client/tools/wharfctl/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iostream>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace wharf::ctl {
namespace {

winsize WindowSize() {
  winsize size{};
  const bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row != 0;
  return known ? size : winsize{.ws_row = 24, .ws_col = 80, .ws_xpixel = 0, .ws_ypixel = 0};
}

}  // namespace

Screen::Screen() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH}) {
    sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = Fd(signalfd(-1, &signals, SFD_CLOEXEC));
  Enter();
}

Screen::~Screen() { Leave(); }

size_t Screen::rows() { return WindowSize().ws_row; }
size_t Screen::columns() { return WindowSize().ws_col; }

void Screen::Enter() {
  if (termios mode{}; tcgetattr(STDIN_FILENO, &mode) == 0) {
    keyboard_ = mode;
    mode.c_lflag &= ~tcflag_t{ICANON | ECHO};
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  // The alternate screen, with no cursor and no wrapping.
  std::cout << "\033[?1049h\033[?25l\033[?7l" << std::flush;
}

void Screen::Leave() {
  std::cout << "\033[?7h\033[?25h\033[?1049l" << std::flush;
  if (keyboard_) {
    tcsetattr(STDIN_FILENO, TCSANOW, &*keyboard_);
  }
}

void Screen::Draw(const std::string& text) {
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  lines.resize(rows());
  std::cout << "\033[H\033[K" << absl::StrJoin(lines, "\n\033[K") << std::flush;
}

Screen::Input Screen::Await(std::chrono::steady_clock::time_point deadline) {
  const auto left =
      std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  std::array<pollfd, 2> sources = {
      {{signals_.get(), POLLIN, 0}, {keyboard_ ? STDIN_FILENO : -1, POLLIN, 0}}};
  if (poll(sources.data(), sources.size(), std::max(static_cast<int>(left.count()), 0)) == 0) {
    return Input::kNone;
  }
  if (char key = 0; sources[1].revents != 0) {
    return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' ? Input::kQuit : Input::kRedraw;
  }
  signalfd_siginfo signal{};
  if (sources[0].revents == 0 || read(signals_.get(), &signal, sizeof signal) <= 0 ||
      signal.ssi_signo == SIGWINCH) {
    return Input::kRedraw;
  }
  if (signal.ssi_signo != SIGTSTP) {
    return Input::kQuit;
  }
  Leave();
  raise(SIGSTOP);
  Enter();
  return Input::kRedraw;
}

}  // namespace wharf::ctl
