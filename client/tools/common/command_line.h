#ifndef WHARF_CLIENT_TOOLS_COMMON_COMMAND_LINE_H_
#define WHARF_CLIENT_TOOLS_COMMON_COMMAND_LINE_H_

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>

#include "proto/text/manual.h"
#include "proto/version.h"

namespace wharf::tools {

inline constexpr const char* kAddressHelp = "NAME on this node, or HOST[:PORT]/NAME";

// Lets `define` add subcommands, runs the chosen one's callback, and returns the exit status.
inline int RunCommandLine(const char* name, void (*define)(CLI::App&), int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // A reader that has left is a failed write like any other.
  try {
    CLI::App app("", name);
    app.require_subcommand(1);
    app.set_version_flag("--version", std::string(name) + " " + std::string(kRelease));
    manual::AddOptions(app);
    define(app);
    CLI11_PARSE(app, argc, argv);
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << name << ": " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_COMMON_COMMAND_LINE_H_
